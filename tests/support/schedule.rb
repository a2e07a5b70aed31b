require "etc"
require "json"
require "minitest"
require_relative "accuracy"
require_relative "stall_watch"
require_relative "toolbox"

# Runs the tests that measure no time side by side in worker processes, and then the others one by one.
class Schedule
  # Most tests wait for part of their time.
  WORKERS = Integer(ENV.fetch("TEST_WORKERS") { Etc.nprocessors + 1 })
  MEASUREMENTS = 3

  def initialize
    @jobs = []
    @seconds_file = File.join(Toolbox.cache("schedule"), "seconds.json")
    @seconds = File.exist?(@seconds_file) ? JSON.parse(File.read(@seconds_file)) : {}
  end

  def start; end

  def <<((test_class, name, reporter))
    @reporter = reporter
    @jobs << [test_class, name]
  end

  # Minitest calls this once it has handed over every test.
  def shutdown
    alone, side_by_side = @jobs.partition { |test_class, name| test_class.measures_time?(name) }
    # By the last run's times, so that no long test begins at the end.
    side_by_side.sort_by! { |job| -@seconds.fetch(job.join("#"), job.first::EXPECTED_SECONDS) }
    run_all(side_by_side, WORKERS) { |worker, job| run_one(worker, job) }
    wait_for_other_work
    StallWatch.open { |watch| run_all(alone, 1) { |worker, job| measure(worker, job, watch) } } if alone.any?
    File.write("#{@seconds_file}.#{Process.pid}", JSON.generate(@seconds))
    File.rename("#{@seconds_file}.#{Process.pid}", @seconds_file)
  end

  private

  # .ci/run holds this lock while it lints.
  def wait_for_other_work
    File.open(ENV["TEST_BUSY_LOCK"]) { |lock| lock.flock(File::LOCK_EX) } if ENV["TEST_BUSY_LOCK"]
  end

  def run_all(jobs, count, &runner)
    queue = Queue.new.tap { |all| jobs.each { |job| all << job } }.close
    workers = Array.new([count, jobs.size].min) { IO.popen("-", "r+") || serve }
    workers.map { |worker| Thread.new { feed(worker, queue, &runner) } }.each(&:join)
  end

  def run_one(worker, job)
    Marshal.dump(job, worker)
    Marshal.load(worker) # rubocop:disable Security/MarshalLoad
  end

  # A missed bound says nothing if the machine stood still for long enough meanwhile. Any other failure stands.
  def measure(worker, job, watch)
    1.upto(MEASUREMENTS) do |attempt|
      watch.take_seconds
      result = run_one(worker, job)
      stalled = watch.take_seconds
      return result if stalled < Accuracy.stall_to_explain(result.failure) || attempt == MEASUREMENTS

      puts "\nMeasuring again, as the machine stood still for #{(stalled * 1000).round} ms in #{result}"
    end
  end

  def feed(worker, queue)
    while (job = queue.pop)
      result = yield worker, job
      @reporter.synchronize do
        @seconds[job.join("#")] = result.time
        @reporter.prerecord(*job)
        @reporter.record(result)
        # The report may be an hour away.
        warn "\n#{result}" unless result.passed? || result.skipped? || queue.empty?
      end
    end
    Marshal.dump(nil, worker)
    worker.close
  end

  # In a worker, whose standard streams lead to its parent. Neither a test nor its children may use them.
  def serve
    jobs = $stdin.dup
    results = $stdout.dup.tap { |stream| stream.sync = true }
    $stdin.reopen(File::NULL)
    $stdout.reopen($stderr)
    while (job = Marshal.load(jobs)) # rubocop:disable Security/MarshalLoad
      Marshal.dump(Minitest.run_one_method(*job), results)
    end
    exit
  end
end
