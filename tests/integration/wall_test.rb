require_relative "../support/agent"
require_relative "../support/waits"

class WallTest < TestCase
  include Agent
  include Waits

  measures_time

  ON_CPU = %w[running runnable].freeze
  RIVALS = %w[first second consume].freeze

  on_each_ruby("every thread has its whole time, in its true state") { assert_accounts_for_threads }

  on_each_ruby "so do parked M:N threads", since: "3.3" do
    assert_accounts_for_threads(env: { "RUBY_MN_THREADS" => "1" })
  end

  on_each_ruby "waits of microseconds count like long ones", only: [Rubies::SYSTEM, Rubies::CONDA.last] do
    profile = record_whole(workload("switching", 2), rate: 4999)
    seconds = facts("seconds").first

    assert_matches_clock seconds.delete("volley"), profile.under("Object#volley"), stretches: 2
    assert_matches_clock seconds.values.sum, (seconds.keys.flat_map { |name| profile.under("Object##{name}") })
    seconds.each do |name, own|
      # The two short waits stand in for each other: see "Missed waits" in docs/modes.md.
      assert_seconds own, profile.under("Object##{name}"), name, share: own / seconds.values.sum, biased: name != "long"
    end
    assert_operator stats["complete_samples"], :>, 0.98 * stats["samples"]
  end

  on_each_ruby "a Ractor's threads are listed", since: "3.0", only: Rubies::CONDA.last(1) do
    script = "def rest = sleep; Ractor.new { both = [Thread.current, Thread.new { rest }]; " \
             "Thread.new { Thread.pass until both.all?(&:stop?); File.write('up', '') }; rest }; sleep"
    target = start(ruby.path, "-W0", "-e", script)
    wait_until("it is up") { File.exist?(path("up")) }
    profile = record("--mode", "wall", "--pid", target.pid, "--duration", 1)

    assert_whole profile, labelled(profile.under("Object#rest"), state: "blocked"), threads: 2
  end

  # rbloupe keeps off that CPU, where its own time would count as `running`: see docs/modes.md.
  def test_time_spent_waiting_for_a_cpu_is_runnable
    2.times { start(*on_one_cpu, "sh", "-c", "while :; do :; done") }
    script = "def work = Witness.timed { Witness.spin(0.5) }; Witness.wait_for_recording; " \
             "Witness.note(clock: Benchmark.realtime { Witness.note(cpu: work) })"
    profile = record_whole([*on_one_cpu, ruby.path, "-r#{WORKLOADS}/witness.rb", "-rbenchmark", "-e", script],
                           rate: 4999, under: on_last_cpu)
    cpu, clock = %w[cpu clock].map { |name| facts(name).first }

    assert_operator cpu, :<, clock / 2
    assert_seconds cpu, labelled(profile.under("Object#work"), state: "running"), "running"
    assert_seconds clock - cpu, labelled(profile.under("Object#work"), state: "runnable"), "runnable"
  end

  def test_threads_that_share_a_cpu_with_rbloupe_and_a_rival
    start(*on_one_cpu, "sh", "-c", "while :; do :; done")
    profile = record_whole(workload("timed_threads", 2, "spinning", "dozing", "flickering"), under: on_one_cpu)

    facts("seconds").first.each { |name, seconds| assert_matches_clock seconds, of_thread(profile, name) }
  end

  on_each_ruby "threads that live 20 ms keep their time", only: [Rubies::SYSTEM, Rubies::CONDA.last] do
    profile = record_whole(workload("timed_threads", 1.5, "brief_life"), rate: 499)
    lives = of_thread(profile, nil).select { |sample| (sample.names & ["Object#brief_life", "[missed]"]).any? }
    seconds = facts("seconds").first["brief_life"]

    assert_matches_clock seconds, lives, stretches: seconds / 0.02
  end

  def test_what_a_stopped_rbloupe_did_not_see_is_missed_and_the_rest_is_exact
    recorder = start(RBLOUPE, "record", "--mode", "wall", "--rate", 199, "-o", "out.pb.gz", "--stats", "stats.json",
                     "--", *workload("stalling"))
    assert_predicate recorder.value, :success?
    profile = Pprof.new(path("out.pb.gz"))
    seconds = facts("seconds").first
    missed = of_thread(profile, "staller") & profile.under("[missed]")

    %w[before after].each { |name| assert_matches_clock seconds[name], profile.under("Object##{name}") }
    assert_matches_clock seconds["meanwhile"], missed + profile.under("Object#meanwhile")
    # The kernel itself reads one sleep in 20, and so eight of the 24 once in 70,000 runs.
    assert_operator seconds_of(missed), :>, 0.67 * seconds["meanwhile"]
    assert_equal([%w[blocked stall]], [missed.max_by(&:cpu_ns).labels.values_at("state", "job")])
    assert_equal profile.count("[missed]"), stats["losses"]["missed"]
  end

  def test_a_forked_child_and_a_thread_that_ends_keep_their_time
    script = "def doze = Witness.note(seconds: Benchmark.realtime { sleep 0.6 }); " \
             "Witness.wait_for_recording; Thread.new { doze }.join; Process.wait(fork { doze })"
    profile = record_whole([ruby.path, "-r#{WORKLOADS}/witness.rb", "-rbenchmark", "-e", script], mode: "WALL")
    by_process = profile.under("Benchmark.realtime").group_by { |sample| sample.labels["pid"] }.values

    assert_equal %w[samples/count wall/nanoseconds], profile.sample_types
    assert_equal 2, by_process.size
    by_process.sort_by { |samples| seconds_of(samples) }.zip(facts("seconds").sort) do |samples, seconds|
      assert_matches_clock seconds, samples
    end
  end

  # Up to 3.2, Ruby keeps the native threads of those that have ended, and their structs' addresses come back too.
  def test_threads_that_take_over_native_threads_keep_their_own_time
    profile = record_whole([*on_one_cpu, *workload("successors", 6)])

    facts("seconds").first.each do |name, seconds|
      assert_matches_clock seconds, of_thread(profile, name), stretches: 6
    end
  end

  def test_threads_that_follow_each_other_have_a_track_each
    script = "Witness.wait_for_recording; " \
             "8.times { |job| Thread.new { Thread.current.name = job.to_s; sleep 0.1 }.join; GC.start }"
    record_whole([ruby.path, "-r#{WORKLOADS}/witness.rb", "-e", script], "-o", "out.firefox.json")
    names = JSON.parse(File.read(path("out.firefox.json")))["threads"].map { |thread| thread["name"] }

    assert_empty [*"0".."7"] - names
  end

  def test_a_recording_of_two_ticks_has_the_sleepers
    profile = record("--mode", "wall", "--pid", start_waits.pid, "--duration", "1s", rate: 2)

    assert_operator profile.count("Object#napping"), :>=, 2
  end

  def test_the_agent_ships_a_profile_for_each_mode
    start_agent("--pid", start_waits("busy").pid, "--interval", "1s", "--mode", "cpu", "--mode", "wall")
    wait_for_windows(6)
    wall, cpu = window_files.partition { |file| file.end_with?("Z.wall.pb.gz") }.map { |files| Pprof.new(files[1]) }

    assert_whole wall, labelled(wall.under("Object#reading"), state: "blocked")
    assert_equal [0, "cpu/nanoseconds"], [cpu.count("Object#reading"), cpu.sample_types.last]
    assert_operator cpu.count("Object#competing"), :>, 0
  end

  private

  def record_whole(command, *options, mode: "wall", rate: 199, under: [])
    record_released(command, "--mode", mode, *options, rate: rate, under: under)
  end

  def assert_accounts_for_threads(**options)
    profile = record("--mode", "wall", "--pid", start_waits("busy", **options).pid, "--duration", "1500ms", rate: 1499)
    rivals = labelled(profile.samples, thread: RIVALS)

    assert_exact profile
    SLEEPERS.each { |name| assert_whole profile, labelled(profile.samples, thread: name, state: "blocked") }
    RIVALS.each { |name| assert_whole profile, of_thread(profile, name) }

    # One of the three has the GVL, or is about to get it.
    assert_seconds length_of(profile), labelled(rivals, state: ON_CPU), "on a CPU", share: 1 / 3.0
    assert_seconds 2 * length_of(profile), labelled(rivals, state: "gvl"), "gvl", share: 2 / 3.0
  end
end
