require_relative "../support/collector"
require_relative "../support/greedy_clients"
require_relative "../support/pod_limits"
require_relative "../support/rails_server"
require_relative "../support/web"

# One agent, in every mode and under the chart's limits, takes each load that a busy node has.
class BusyNodeTest < TestCase
  include GreedyClients
  include Web

  MODES = { "cpu" => "cpu/nanoseconds", "wall" => "wall/nanoseconds", "alloc" => "alloc_space/bytes",
            "retained" => "inuse_space/bytes" }.freeze
  CGROUPS = File.dirname(Dir["/sys/fs/cgroup/{,unified/,pids/}cgroup.procs"].first)
  WORKERS = 400
  PROBE = { open_timeout: 5, read_timeout: 5, max_retries: 0 }.freeze # the chart's
  GEM = ["-I#{ROOT}/gem/lib"].freeze

  def setup
    super
    @limits = PodLimits.new(File.basename(scratch))
    @scope = "#{CGROUPS}/#{File.basename(scratch)}-apps"
    Dir.mkdir(@scope)
    @collector = Collector.new
    @rails = RailsServer.new(workers: 6, threads: 16)
  end

  def teardown
    @rails.close
    @collector.close
    super
    @limits.remove
    PodLimits.remove_cgroup(@scope)
  end

  def test_the_agent_ends_alive_with_every_window_delivered
    start_applications
    agent = start_agent(*arguments, under: @limits.prefix, **inherited_descriptors(320))
    with_liveness_probe do
      wait_until("every Ruby is profiled") { metrics['rbloupe_targets{state="profiled"}'] > WORKERS + 6 }
      capture_timeline_of_rails
      assert_equal [true] * 4, pipeline_without_reading(4)
      with_unfinished_headers(300) { sleep 10 }
      flood_labels
      request_allocations
      wait_until("each mode has five windows") { MODES.keys.all? { |mode| windows_of(mode, window_files).size >= 5 } }
      wait_until("the spool is empty") { metrics["rbloupe_spool_files"].zero? }
    end

    assert_nothing_was_dropped
    stop(agent)
    files = Dir[path("windows/*")].sort
    stop(start_agent(*arguments).tap { wait_until("the spool is empty") { metrics["rbloupe_spool_files"].zero? } })
    assert_every_window_arrived files
  end

  private

  def arguments
    ["--cgroup", @scope, "--rate", 19, "--interval", "10s", "--upload", @collector.url,
     *MODES.keys.flat_map { |mode| ["--mode", mode] }]
  end

  def start_applications
    in_scope = ["sh", "-c", "echo $$ > #{@scope}/cgroup.procs && exec \"$@\"", "sh"]
    @rails.start(under: in_scope)
    start(*in_scope, *workload("workers", WORKERS))
    start(*in_scope, *workload("routes", 1000, flags: GEM))
    start(*in_scope, *workload("label_flood", 10, flags: GEM), env: { "RBLOUPE_SOCKET" => path("agent.sock") })
    start_web("timeout: 2", under: in_scope)
    wait_until("the workers run") { File.read(path("log")).include?("the workers run") }
  end

  def with_liveness_probe
    is_done = false
    probe = Thread.new do
      until is_done
        Net::HTTP.start("127.0.0.1", @port, nil, **PROBE) { |http| http.get("/healthz").value }
        sleep 0.5
      end
    end
    yield
  ensure
    is_done = true
    probe.join
  end

  def capture_timeline_of_rails
    load = Thread.new { @rails.drive_load(seconds: 15) }
    response = get("/profile?mode=wall&format=firefox&duration=10").tap(&:value)
    load.join
    pids = JSON.parse(response.body)["threads"].map { |thread| thread["pid"].to_i }

    assert_empty @rails.worker_pids - pids
  end

  def flood_labels
    release

    assert_equal "200", wait_until("the flood has ended") { facts("flood").first }["stopped"].first
  end

  def request_allocations
    responses = Array.new(24) { Thread.new { request("/nap?profile=object") } }.map(&:value)

    assert_equal([nil] * 24, responses.map { |response| response["X-Profile-Error"] })
  end

  def assert_nothing_was_dropped
    assert_equal [0] * 4, metrics.fetch_values("rbloupe_output_dropped_total", "rbloupe_spool_dropped_total",
                                               "rbloupe_uploads_refused_total", 'rbloupe_shed_total{what="window"}')
    assert_equal 0, @limits.out_of_memory_kills
  end

  def stop(agent)
    Process.kill("TERM", agent.pid)

    assert_predicate agent.value, :success?, File.read(path("log"))
  end

  def windows_of(mode, files)
    files.grep(mode == "cpu" ? /Z\.pb/ : /\.#{mode}\./)
  end

  def assert_every_window_arrived(files)
    assert_empty @collector.complaints
    MODES.each do |mode, type|
      kept = windows_of(mode, files).map { |file| Pprof.new(file) }
      arrived = @collector.profiles.select { |profile| profile.types.include?(type) }.group_by(&:start_ns)

      assert_no_gaps kept.map(&:message)
      assert_equal(kept.map { |window| window.samples.sum(&:cpu_ns) },
                   kept.map { |window| arrived.fetch(window.message.time_nanos, []).flat_map(&:samples).sum(&:cpu_ns) })
    end
  end

  def assert_no_gaps(windows)
    assert_operator windows.size, :>=, 5
    windows.each_cons(2) { |one, other| assert_equal one.time_nanos + one.duration_nanos, other.time_nanos }
    assert_operator windows.map(&:duration_nanos).max, :<, 1.5e10
  end
end
