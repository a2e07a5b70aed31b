require "etc"
require "rbconfig"

# Notices when the machine itself stands still, as when a hypervisor holds its CPUs. No timer fires then, while Ruby's
# clocks may run on, so they are no truth to hold samples against. On each CPU a real-time process, which no load can
# delay, tells when it has overslept.
class StallWatch
  SLEEPER = <<~RUBY.freeze
    $stdout.sync = true
    sleep 0.005
    puts
    loop do
      due = Process.clock_gettime(Process::CLOCK_MONOTONIC) + 0.005
      sleep 0.005
      late = Process.clock_gettime(Process::CLOCK_MONOTONIC) - due
      puts late if late > 0.002
    end
  RUBY

  def self.open
    watch = new
    yield watch
  ensure
    watch&.close
  end

  def initialize
    @sleepers = Array.new(Etc.nprocessors) do |cpu|
      IO.popen(["setpriv", "--pdeathsig", "KILL", "chrt", "--fifo", "1", "taskset", "--cpu-list", cpu.to_s,
                RbConfig.ruby, "--disable-gems", "-e", SLEEPER])
    end
    @sleepers.each(&:gets) # one that is still starting would hold up the others
  end

  # For how long the worst CPU has stood still since the last call.
  def take_seconds
    @sleepers.map do |sleeper|
      lines = sleeper.read_nonblock(1 << 16, exception: false)
      lines.is_a?(String) ? lines.split.sum(&:to_f) : 0
    end.max
  end

  def close
    @sleepers.each { |sleeper| Process.kill("KILL", sleeper.pid) }.each(&:close)
  end
end
