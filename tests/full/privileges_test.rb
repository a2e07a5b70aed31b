require_relative "../support/serving"

# The table of docs/security.md: each mode, on another user's Ruby, with only what the unit and the chart grant.
class PrivilegesTest < TestCase
  include Serving

  GRANTED = File.read("#{ROOT}/deploy/rbloupe.service")[/^AmbientCapabilities=(.*)/, 1].downcase.gsub("cap_", "").split
  NOBODY = 65_534

  measures_no_time

  def setup
    super
    FileUtils.cp([RBLOUPE, "#{WORKLOADS}/witness.rb", "#{WORKLOADS}/everything.rb"], scratch)
    FileUtils.cp_r("#{ROOT}/gem/lib", scratch)
    FileUtils.chmod(0o777, scratch)
    @target = start("setpriv", "--reuid=#{NOBODY}", "--regid=#{NOBODY}", "--clear-groups", ruby.path, "-r./witness.rb",
                    "-Ilib", "everything.rb", "app")
    wait_until("it runs") { facts("ready").any? }
  end

  { %w[--mode cpu] => "Object#working", %w[--mode rss] => "Object#keeping",
    %w[--mode contention] => "Object#listening",
    %w[--slower-than 20ms] => "Object#querying" }.each do |options, name|
    define_method("test_#{options.join(' ')} needs nothing more") { assert_finds name, record_with([], *options) }
  end

  def test_wall_and_snapshot_need_nothing_more_for_a_peer
    assert_finds "Object#waiting", record_with([], "--mode", "wall")
    assert_includes Pprof.new(path("out.pb.gz")).samples.map { _1.labels["peer"] }, "listening.sock"
    assert_match(/network.*listening\.sock/, assert_ran(run_with([], "snapshot")).stdout)
  end

  def test_heap_needs_only_to_read_the_process
    let_work(@target.pid, 0.2)

    assert_finds "KEPT", run_with([], "heap", "-o", "out.pb.gz", granted: %w[sys_ptrace dac_read_search])
    assert_match(%r{/mem cannot be opened.*CAP_DAC_READ_SEARCH}, run_with([], "heap", granted: %w[sys_ptrace]).stderr)
  end

  { %w[--mode alloc] => "Object#littering", %w[--mode retained] => "Object#keeping",
    %w[--malloc] => "Object#keeping", %w[--mode queries] => "Object#querying",
    %w[--calls Process.clock_gettime] => "Object#working",
    %w[--usdt ruby:gc__mark__begin] => "GC.start" }.each do |options, name|
    define_method("test_#{options.join(' ')} works or asks for CAP_SYS_ADMIN, which is enough") do
      run = record_with([], *options)
      run = record_with(["sys_admin"], *options) if run.stderr.include?("grant CAP_SYS_ADMIN")

      assert_finds name, run
    end
  end

  def test_native_needs_syslog_for_the_kernels_names_alone
    run = record_with([], "--native")

    assert_finds "Object#working", run
    assert_finds "__libc_start_main", run
    assert_match(/grant CAP_SYSLOG/, run.stderr) if Pprof.new(path("out.pb.gz")).count("do_syscall_64").zero?
    assert_finds "do_syscall_64", record_with(["syslog"], "--native")
  end

  def test_the_agents_history_needs_nothing_more_and_link_and_serve_nothing_at_all
    program = path(File.basename(RBLOUPE))
    start_agent("--pid", @target.pid, under: as_user_with(*GRANTED, *for_timers), program: program)
    sign_in assert_ran(run_command(*as_user_with, program, "link", "--output-dir", "windows", "--listen", @port)).stdout
    wait_until("the agent's history has it") { ask("/history", format: "folded").body.include?("Object#working") }
    start_serving("windows", under: as_user_with, program: program)

    assert_includes history(format: "folded"), "Object#working"
  end

  private

  def record_with(more, *options)
    run_with(more, "record", *options, "--rate", 999, "--duration", 3, "-o", "out.pb.gz")
  end

  def run_with(more, *arguments, granted: GRANTED)
    FileUtils.rm_f(path("out.pb.gz"))
    run_command(*as_user_with(*granted, *more, *for_timers), "./#{File.basename(RBLOUPE)}", *arguments,
                "--pid", @target.pid)
  end

  def for_timers
    File.read("/proc/sys/kernel/perf_event_paranoid").to_i > 2 ? ["sys_admin"] : []
  end

  def as_user_with(*capabilities)
    only = ["-all", *capabilities].join(",+")
    ["setpriv", "--no-new-privs", "--reuid=#{NOBODY - 1}", "--regid=#{NOBODY - 1}", "--clear-groups",
     *%w[bounding-set inh-caps ambient-caps].map { |set| "--#{set}=#{only}" }]
  end

  def assert_finds(name, run)
    assert_ran run
    assert_operator Pprof.new(path("out.pb.gz")).count(name), :>, 0, run.stderr
  end
end
