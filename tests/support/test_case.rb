require "json"
require "minitest"
require "open3"
require "tmpdir"
require_relative "accuracy"
require_relative "backtraces"
require_relative "notify_socket"
require_relative "pprof"
require_relative "rubies"

# Runs the binary that was just built, in a scratch folder, on processes that the test started.
class TestCase < Minitest::Test
  include Accuracy
  include Backtraces

  parallelize_me!

  ROOT = File.expand_path("../..", __dir__)
  RBLOUPE = ENV.fetch("RBLOUPE", "#{ROOT}/build/rbloupe")
  WORKLOADS = "#{ROOT}/tests/workloads".freeze
  PATIENCE_SECONDS = 60
  EXPECTED_SECONDS = 10 # for the order of tests that have not run on this machine
  HIGHEST_RATE_HZ = 10_000

  Run = Struct.new(:stdout, :stderr, :status)

  attr_reader :ruby, :scratch

  # Defines a test for each Ruby. To keep `make test` short, it has two of the usual six: the newest, and one
  # that the title picks. `make test-full` has all.
  def self.on_each_ruby(title, since: "2.7", only: Rubies::ALL, &body)
    builds = only.select { |build| build.since?(since) }
    *older, newest = (builds - Rubies::EXTRA).sort_by { |build| Gem::Version.new(build.version) }
    is_narrowed = only == Rubies::ALL && older.any? && !ENV["TEST_ALL_RUBIES"]
    builds = [older[title.sum % older.size], newest, *Rubies::EXTRA] if is_narrowed
    builds.each do |build|
      define_method("test_#{title} on #{build.name}") do
        skip "Ruby #{build.name} needs micromamba" unless Rubies.available?(build)
        @ruby = build
        instance_exec(&body)
      end
    end
  end

  # Says that these tests, or with no pattern all of the class's, need the machine to themselves.
  def self.measures_time(pattern = //)
    define_singleton_method(:measures_time?) { |name| pattern.match?(name) }
  end

  # The opposite, for tests in tests/full, which otherwise have the machine to themselves.
  def self.measures_no_time(pattern = //)
    define_singleton_method(:measures_time?) { |name| !pattern.match?(name) }
  end

  def self.measures_time?(_name)
    Object.const_source_location(name).first.include?("/tests/full/")
  end

  def setup
    @ruby = Rubies::SYSTEM
    @scratch = Dir.mktmpdir("rbloupe-test")
    @children = []
  end

  def teardown
    @children.each do |child|
      Process.kill("KILL", -child.pid)
    rescue Errno::ESRCH
      nil
    ensure
      child.join
    end
    FileUtils.remove_entry(scratch)
  end

  private

  def path(name)
    File.join(scratch, name)
  end

  def environment
    { "WITNESS_LOG" => path("witness.jsonl"), "SUDO_UID" => nil, "SUDO_GID" => nil, "LANG" => "C.UTF-8",
      "RBLOUPE_SOCKET" => "off" }
  end

  def workload(name, *arguments, flags: [])
    [ruby.path, *flags, "-r#{WORKLOADS}/witness.rb", "#{WORKLOADS}/#{name}.rb", *arguments.map(&:to_s)]
  end

  def run_command(*command, env: {}, seconds: PATIENCE_SECONDS)
    stdout, stderr, status = Open3.capture3(environment.merge(env), "timeout", "--kill-after=5", seconds.to_s,
                                            *command.map(&:to_s), chdir: scratch)
    Run.new(stdout.force_encoding("UTF-8"), stderr.force_encoding("UTF-8"), status.exitstatus)
  end

  def rbloupe(*arguments, **options)
    run_command(RBLOUPE, *arguments, **options)
  end

  def assert_ran(run)
    assert_equal 0, run.status, "#{run.stdout}#{run.stderr}"
    run
  end

  def record(*arguments, rate: 999, under: [], **options)
    @recording = assert_ran run_command(*under, RBLOUPE, "record", "--rate", rate, "-o", "out.pb.gz",
                                        "--stats", "stats.json", *arguments, **options)
    Pprof.new(path("out.pb.gz"))
  end

  def stats
    JSON.parse(File.read(path("stats.json")))
  end

  # Starts a process group that ends with the test. Gives its waiter, which has `pid` and `value`.
  def start(*command, env: {}, **options)
    options = { chdir: scratch, pgroup: true, in: File::NULL, %i[out err] => [path("log"), "a"] }.merge(options)
    Process.detach(spawn(environment.merge(env), *command.map(&:to_s), **options)).tap { |child| @children << child }
  end

  def start_server(*command, **options)
    known = facts("backtrace").size
    start(*(command.empty? ? workload("server") : command), **options).tap do
      wait_until("the server runs") { facts("backtrace").size > known }
    end
  end

  def wait_until(what)
    deadline = Time.now + PATIENCE_SECONDS
    until (result = yield)
      if Time.now > deadline
        flunk "gave up waiting until #{what}\n#{File.exist?(path('log')) && File.read(path('log'))}"
      end
      sleep 0.02
    end
    result
  end

  # Starts `rbloupe record` on a running process, and gives its waiter once it samples.
  def start_recording(pid, *arguments, under: [])
    NotifySocket.open do |socket|
      start(*under, RBLOUPE, "record", "--pid", pid, *arguments, env: socket.environment).tap do |recorder|
        wait_until("rbloupe records") do
          has_ended = !recorder.alive?
          socket.ready? || (has_ended && flunk("rbloupe ended before it recorded\n#{File.read(path('log'))}"))
        end
      end
    end
  end

  # Records a command from its Witness.wait_for_recording to its end. Unlike `record`, this misses none of its
  # work however long rbloupe takes to find it.
  def record_released(command, *options, rate: 999, under: [], env: {})
    target = start(*under, *command, env: env)
    wait_until("it waits for the recording") { facts("waiting").any? }
    recorder = start_recording(target.pid, "--rate", rate, "-o", "out.pb.gz", "--stats", "stats.json", *options,
                               under: under)
    FileUtils.touch(path("go"))
    wait_until("rbloupe ends") { !recorder.alive? }

    assert [target, recorder].all? { |child| child.value.success? }, File.read(path("log"))
    Pprof.new(path("out.pb.gz"))
  end

  # The same for a command that notes `done` and stays, so that even its last frames can be named.
  def record_until_done(command, *options, env: {})
    target = start(*command, env: env)
    wait_until("it waits for the recording") { facts("waiting").any? }
    recorder = start_recording(target.pid, "--rate", 999, "-o", "out.pb.gz", *options)
    FileUtils.touch(path("go"))
    wait_until("it is done") { facts("done").any? }
    Process.kill("INT", recorder.pid)

    assert_predicate recorder.value, :success?, File.read(path("log"))
    Pprof.new(path("out.pb.gz"))
  end

  # Waits until a process has used that much more CPU time, however busy the machine is.
  def let_work(pid, seconds)
    used = -> { File.read("/proc/#{pid}/stat").rpartition(")").last.split.values_at(11, 12).sum(&:to_i) / 100.0 }
    enough = used.call + seconds
    wait_until("process #{pid} has worked") { used.call >= enough }
  end

  # What the workload wrote down under this key.
  def facts(key)
    lines = File.exist?(path("witness.jsonl")) ? File.readlines(path("witness.jsonl"), encoding: "UTF-8") : []
    lines.select { |line| line.end_with?("\n") }.filter_map { |line| JSON.parse(line)[key] }
  end
end
