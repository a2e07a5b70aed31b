# For storm.rb: requests that wait for locks and sockets, run statements, raise, and keep large buffers for a while.
require "socket"
require "sqlite3"
require_relative "../../gem/lib/rbloupe"
require_relative "sleep_scheduler"

LOCK = Mutex.new
BUFFERS = [] # rubocop:disable Style/MutableConstant

def run_statements(number)
  SQLite3::Database.new(":memory:") do |database|
    abort "the database is wrong" unless database.execute("SELECT #{number} + ? AS job#{number}", 1) == [[number + 1]]
  end
end

def wait_for_socket(name)
  server = UNIXServer.new("\0storm-#{Process.pid}-#{name}")
  server.wait_readable(rand / 100)
  raise IOError
rescue IOError
  server.close
end

def serve_request(number)
  Rbloupe.with_labels(job: "Request#{number % 7}") do
    LOCK.synchronize do
      run_job(number, rand(1..2000))
      sleep 0.001
    end
    run_statements(number)
    wait_for_socket(number)
    BUFFERS[rand(200)] = ("b" * rand(100_000)) << ("more" * rand(10_000))
  end
end

# The other storms' heaps seldom hold still for long enough to show what survives.
def keep_objects(_numbers)
  BUFFERS[rand(20)] = Array.new(10_000) { Object.new }
  sleep 0.2
end

def sleep_in_fibers
  Fiber.set_scheduler(SleepScheduler.new)
  20.times { Fiber.schedule { Rbloupe.with_labels(job: "Fiber") { sleep(rand / 20) } } }
end

def serve_requests(numbers)
  [*Array.new(6) { Thread.new(numbers.next) { serve_request(_1) } }, Thread.new { sleep_in_fibers }].each(&:join)
  GC.compact if rand(20).zero?
end
