# Storms of threads and forks, reloaded and compacted code, deep recursion, and processes killed at work, until the
# file `stop` appears. It fails unless every sum and every exit status is right. With the argument `app`, there is
# also that of app_storm.rb.
require_relative "jobs"
require_relative "app_storm" if ARGV.include?("app")

STORMS = [:reload_code, :churn_threads, :churn_forks, :recurse,
          *(%i[serve_requests keep_objects] if ARGV.include?("app"))].freeze

def reload_code(numbers)
  40.times { run_job(numbers.next, rand(1..5000)) }
  rand(3).zero? ? GC.compact : GC.start(full_mark: rand(2).zero?, immediate_sweep: false)
end

def churn_threads(numbers)
  threads = Array.new(16) do
    Thread.new(numbers.next) do |number|
      sleep(rand / 1000)
      Fiber.new { run_job(number, rand(1..2000)) }.resume
    end
  end
  threads.each(&:join)
end

def churn_forks(numbers)
  ending, killed, replaced = [2000, 10_000, 200].each_with_index.map do |turns, kind|
    number = numbers.next
    fork do
      Thread.new { sleep }
      run_job(number, turns)
      run_job(number, turns) while kind == 1
      kind == 2 ? exec(RbConfig.ruby, "--disable-gems", "-e", "exit 7") : exit!(0)
    end
  end
  sleep(rand / 50)
  Process.kill("KILL", killed)
  ends = [ending, killed, replaced].map { |pid| Process.wait2(pid).last }
  abort "children ended with #{ends}" unless ends.map { |end_| end_.exitstatus || -end_.termsig } == [0, -9, 7]
end

def descend(depth, &block)
  depth.zero? ? yield : descend(depth - 1, &block)
end

def recurse(numbers)
  descend([300, 2030, 4000].sample) { 10.times { run_job(numbers.next, 10_000) } }
  descend(-1) if rand(10).zero?
rescue SystemStackError
  nil
end

# Each storm has numbers of its own.
Numbers = Struct.new(:latest) do
  def next
    self.latest += STORMS.size
  end
end

storms = STORMS.each_with_index.map do |storm, first|
  fork do
    srand(first)
    RubyVM::YJIT.enable if first.odd? && defined?(RubyVM::YJIT.enable)
    numbers = Numbers.new(first)
    send(storm, numbers) until File.exist?("stop")
  end
end
Witness.note(storms: STORMS.zip(storms).to_h)
Witness.note(storm_ends: storms.map { |pid| Process.wait2(pid).last.to_i })
