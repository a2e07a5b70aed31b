require_relative "native"
require_relative "tour"

# Takes a tour on one of Debian's kernels, in one boot under QEMU, and holds the results against Ruby's own answers.
module Guest
  include Native
  include Tour

  RIGS = "#{TestCase::ROOT}/tests/rigs".freeze
  FILES = %w[tests/workloads tests/support/notify_socket.rb gem/lib].freeze
  RECORDINGS = {
    cpu: "--mode cpu", alloc: "--mode alloc --rate #{EVERY_PAGE_HZ}",
    retained: "--mode retained --rate #{EVERY_PAGE_HZ}", rss: "--mode rss", usdt: "--usdt ruby:raise",
    native_wall: "--native --mode wall"
  }.freeze
  BASICS = { workload: "tour", recordings: RECORDINGS, commands: { "snapshot.json" => "snapshot --json" } }.freeze
  # With compaction, and each mode both with --native and without.
  THOROUGH_BASICS = BASICS.merge(
    workload: "tour compact",
    recordings: RECORDINGS.merge(wall: "--mode wall", native_cpu: "--native", native_alloc: "--native --mode alloc",
                                 native_usdt: "--native --usdt ruby:raise")
  ).freeze
  WHOLE_WAIT = /\A_start;[^\[]*;(Thread#join|IO#gets|IO#read);[^\[]*;(do_syscall_64|do_el0_svc);/.freeze
  # The guide prints a line at each step.
  LIMITS = { "RBLOUPE_GUEST_TIMEOUT" => "2400", "RBLOUPE_GUEST_SILENCE" => "420" }.freeze

  private

  def assert_tour_in_guest(suite, version, stops)
    @stops = stops
    interpreter = suite.end_with?("-arm64") ? prepare_arm64(suite) : prepare_x86_64
    assert_ran run_command("env", "--chdir", TestCase::ROOT, "cp", "--recursive", "--parents", *FILES, scratch)
    assert_tour(stops) do |file|
      run_command("#{RIGS}/guest", suite, scratch, "sh", "-c", 'uname -r > kernel && exec "$@"', "sh", interpreter,
                  "--disable-gems", "tests/workloads/tour_guide.rb", "rbloupe", interpreter, file,
                  env: LIMITS, seconds: 3000)
    end

    assert_match(/\A#{version}\./, File.read(path("kernel")))
  end

  def assert_basics_stop
    @stops.dig(:basics, :recordings).each_key { |name| send("assert_#{name}", Pprof.new(path("#{name}.pb.gz"))) }
    assert_snapshot JSON.parse(File.read(path("snapshot.json")))
  end

  def prepare_x86_64 # rubocop:disable Naming/VariableNumber
    build_extension
    build_leaky if @stops.key?(:malloc)
    FileUtils.cp(TestCase::RBLOUPE, path("rbloupe"))
    ruby.path
  end

  # The extensions sign their return addresses.
  def prepare_arm64(suite)
    root = assert_ran(run_command("#{RIGS}/debian-ruby", suite, seconds: 900)).stdout.chomp
    build = assert_ran(run_command("#{RIGS}/cross-build", "WARNINGS=-Wall -Wextra -Werror", seconds: 1800))
    FileUtils.cp(build.stdout.chomp, path("rbloupe"))
    %w[extension leaky].each do |name|
      assert_ran run_command("aarch64-linux-gnu-gcc", "-O2", "-g", "-fomit-frame-pointer", "-shared", "-fPIC",
                             "-mbranch-protection=standard", *Dir["#{root}/usr/include/{,*/}ruby-*"].map { "-I#{_1}" },
                             "#{TestCase::WORKLOADS}/#{name}.c", "-o", "#{name}.so")
    end
    "/usr/bin/ruby"
  end

  def backtraces(napping:)
    facts("backtrace").select { |backtrace| backtrace["frames"].first.first.end_with?("napping") == napping }
  end

  # Ruby may wake a sleeping thread for a moment.
  def assert_cpu(profile)
    profile.samples.reject! { |sample| sample.labels["thread"] == "napper" }

    assert_exact profile, backtraces(napping: false)
  end

  def assert_wall(profile)
    assert_exact profile
    assert_states profile
  end

  def assert_states(profile)
    nap = profile.under("Object#napping").max_by(&:weight)

    assert_equal %w[napper blocked sleep], nap.labels.values_at("thread", "state", "wait")
    assert_equal [%w[early 0.0.0.0:3000], %w[late @late]],
                 profile.samples.map { |sample| sample.labels.values_at("thread", "peer") }.select(&:last).uniq.sort
    assert_operator profile.count("Object#count_down") { |sample| sample.labels["state"] == "running" }, :>, 0
  end

  def assert_alloc(profile)
    total = profile.count("Object#retain")

    assert_objects facts("allocated").first, total, "in all", per_sample: per_sample, stretches: 4
    assert_leak profile.count("Object#leaking"), per_sample: per_sample
    assert_operator profile.count("Object#retain") { |sample| sample.labels["class"] == "Order" }, :>, 0.9 * total
  end

  def assert_retained(profile)
    assert_only_the_leak profile, per_sample: per_sample
  end

  def assert_rss(profile)
    { "Object#swell" => "new", "Object#scribble" => "copied" }.each do |name, page|
      bytes = profile.under(name).select { |sample| sample.labels["page"] == page }.sum(&:cpu_ns)

      assert_accurate facts("swollen").first, bytes, name, samples: 100, stretches: 2, biased: true
    end
  end

  # The guest's Ruby may not be this machine's.
  def per_sample
    facts("page_slots").first
  end

  def assert_usdt(profile)
    assert_equal 25, profile.count("Object#selling") { |sample| sample.labels["class"] == "SoldOut" }
  end

  def assert_native_cpu(profile)
    spin = %w[Object#inner Native.spin native_spin]

    assert_merged profile, "callbacks", "Native.yield", "native_yield", "block in Object#callbacks", *spin
    assert_merged profile, "in_fiber", *spin
    assert_merged profile, "odd_frames", "Native.odd_frames", "native_odd_frames", "realigned", "with_alloca"
    assert_merged profile, "signals", "Native.signals", "native_signals", /[^;\[]+/, "[signal SIGUSR2]",
                  "outer_handler", /[^;\[]+/, "[signal SIGRTMIN+1]", "inner_handler"
  end

  def assert_native_wall(profile)
    assert_native_cpu profile
    assert_states profile
    waits = profile.samples.select { _1.labels["state"] == "blocked" }.map { |sample| sample.names.reverse.join(";") }

    refute_empty waits.grep(WHOLE_WAIT), waits.join("\n")
  end

  def assert_native_alloc(profile)
    assert_mostly_whole profile, "Object#littering"
  end

  def assert_native_usdt(profile)
    assert_usdt profile
    assert_mostly_whole profile, "Object#selling"
  end

  def assert_mostly_whole(profile, method)
    whole = profile.count(method) { |sample| sample.names.include?("ruby_run_node") && !sample.names.include?(GAP) }

    assert_operator whole, :>, 0.9 * profile.count(method)
  end

  def assert_snapshot(snapshot)
    threads = snapshot["processes"].flat_map { |process| process["threads"] }
    napper = threads.find { |thread| thread["name"] == "napper" }
    frames = napper["backtrace"].map { |frame| Pprof::Frame.new(*frame.values_at("name", "file", "line")) }

    assert_equal "blocked", napper["state"]
    assert_operator napper["waited_ms"], :>, 0
    assert same_stack?(callers(Pprof::Sample.new(frames)), backtraces(napping: true).first), frames.inspect
  end
end
