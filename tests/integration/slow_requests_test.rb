require_relative "../support/slow_requests"

class SlowRequestsTest < TestCase
  include SlowRequests

  measures_time(/lengths/)

  on_each_ruby "lengths on threads and fibers, in forks and through compaction", only: Rubies::CONDA.last(1) do
    assert_only_the_slow_ones_are_kept "threads", "forks", "compaction", "fibers"
  end

  on_each_ruby "requests with no gap are told apart", only: [Rubies::SYSTEM, Rubies::CONDA.last] do
    record_released(workload("successive_requests", flags: ["-I#{ROOT}/gem/lib"]), "--slower-than", THRESHOLD_SECONDS,
                    rate: 99)
    names = requests("out.pb.gz").fetch("slowest").map { _1["endpoint"] || _1["test"] }

    assert_equal ["GET /a", "GET /a", "GET /b", "own"], names.sort
  end

  def test_with_no_output_record_prints_what_requests_does
    recorder = start_recording(start_waiting(workload("slow_requests", "compaction")).pid,
                               "--slower-than", THRESHOLD_SECONDS)
    release
    wait_until("rbloupe ends") { !recorder.alive? }
    tables = assert_ran(rbloupe("requests", *Dir[path("rbloupe-*.pb.gz")], "--limit", 5)).stdout

    assert_includes File.read(path("log")), tables[/\A.*THE SLOWEST.*\n\n/m].to_str.chomp
  end

  def test_one_request_opens_in_the_order_of_time
    record_slow_requests("compaction")
    id = requests("out.pb.gz").dig("slowest", 0, "request")
    text = assert_ran(rbloupe("report", "out.pb.gz", "--label", "request=#{id}")).stdout
    assert_ran rbloupe("report", "out.pb.gz", "--label", "request=#{id}", "-o", "one.speedscope.json")
    speedscope = JSON.parse(File.read(path("one.speedscope.json")))
    names = speedscope.dig("shared", "frames").map { _1["name"] }
    stalls = speedscope["profiles"].flat_map { _1["samples"] }.map { names.values_at(*_1).include?("Object#stall") }

    assert_equal 1, speedscope["profiles"].size
    assert_match(/true.*false.*true/, stalls.join)
    assert_match(/ORDER OF TIME\n.* sleep in Object#stall .* (Ruby|GC|a CPU) in .* sleep in Object#stall /m, text)
  end

  def test_the_agent_keeps_slow_requests_beside_whole_windows
    agent = start_agent("--pid", start_waiting(workload("slow_requests", "long", "endless")).pid, "--mode", "wall")
    release
    stuck = wait_until("the endless job is listed") do
      facts("stuck").any? && Dir[path("windows/*.slow.pb.gz")].any? &&
        requests("windows")["slowest"].find { _1["job"] == "Endless" && _1["running"] }
    end
    stop(agent)
    slow, whole = %w[slow wall].map { |mode| Dir[path("windows/*.#{mode}.pb.gz")].flat_map { Pprof.new(_1).samples } }
    id = numbers_by_id(slow).key("Long 100")
    listed = requests("windows")["slowest"].find { _1["request"] == id }

    assert_length jobs_by_number.fetch("Long 100"), listed
    assert_equal [false, "Object#stall"], [listed["running"], stuck.dig("mostly", "method")]
    assert_equal(*[whole, slow].map { |samples| ticks_of_stall(samples, "Long 100") })
    assert_empty whole.filter_map { _1.labels["request"] }
    assert_match(/sleep in Object#stall/, assert_ran(rbloupe("report", "windows", "--label", "request=#{id}")).stdout)
    assert_match(/ wall, /, assert_ran(rbloupe("report", "windows")).stdout)
    refute_match(/"(count|p50_ms|per_request)"/, JSON.generate(requests("windows")))
  end

  def test_the_gem_counts_each_request_once
    recorder = start_recording(start_waiting(workload("timed_requests", 100)).pid, "--rate", 999, "-o", "out.pb.gz")
    release
    wait_until("all is served") { facts("served").any? }
    stop(recorder)
    endpoints = requests("out.pb.gz").fetch("endpoints").to_h { [_1["route"] || _1["job"], _1] }
    orders = endpoints.fetch("GET /orders/:id")
    bounds = facts("lengths").drop(1).flatten(1).transpose.map(&:sort)

    assert_equal({ "GET /orders/:id" => 200, "FailingJob" => 1 }, endpoints.transform_values { _1["count"] })
    { "p50_ms" => 99, "p99_ms" => 197 }.each do |key, place|
      assert_includes ((bounds.first[place] * 0.99) - 0.01)..((bounds.last[place] * 1.01) + 0.01), orders[key]
    end
    assert_in_delta orders["time_ms"] / 200, orders.dig("per_request", "cpu_ms"), 0.01
    assert_nil requests("out.pb.gz", "--label", "route=GET /orders/:id").dig("endpoints", 0, "count")
  end

  def test_an_n_plus_one_is_named_without_the_gems_counts
    record_until_done(workload("repeated_queries"), "--mode", "queries")
    repeated = requests("out.pb.gz").dig("endpoints", 0, "repeated_queries")
    line = facts("repeats_at").first

    assert_equal [["SELECT ? AS author", 12, line]], repeated.map { _1.values_at("query", "per_request", "line") }
    assert_match(/^  12 × SELECT \? AS author per request, from .*repeated_queries.rb:#{line}$/,
                 assert_ran(rbloupe("requests", "out.pb.gz")).stdout)
  end

  def test_refusals
    { %w[record --slower-than soon -- true] => /takes a time/, %w[requests] => /say what to read/,
      %w[record --slower-than 1 --mode retained -- true] => /try --mode alloc/,
      %w[requests nothing.pb.gz] => /nothing.pb.gz/ }.each do |arguments, message|
      run = rbloupe(*arguments)

      refute_equal 0, run.status
      assert_match message, run.stderr
    end
  end

  private

  def ticks_of_stall(samples, number)
    samples.select { _1.labels["number"] == number && _1.labels["wait"] == "sleep" }.sum(&:weight)
  end
end
