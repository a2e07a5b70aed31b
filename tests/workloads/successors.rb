# In each of so many rounds, threads end and are collected, and as many new ones doze and time that.
require "benchmark"

THREADS = 20
seconds = Hash.new(0)
fences = [] # keep malloc from joining the freed structs, so that their addresses come back
Witness.wait_for_recording
Integer(ARGV.first).times do
  Array.new(THREADS) { Thread.new { sleep 0.02 }.tap { fences << Array.new(8) { "x" * 400 } } }.each(&:join)
  sleep 0.05
  3.times { GC.start }
  # Each native thread then wakes at once, and sleeps on a lock before it has its new Ruby thread.
  Process.setpriority(Process::PRIO_PROCESS, 0, 19)
  successors = Array.new(THREADS) do |number|
    Thread.new do
      Thread.current.name = name = "successor #{number}"
      lived = Benchmark.realtime { 4.times { sleep 0.1 } }
      seconds[name] += lived
    end
  end
  Process.setpriority(Process::PRIO_PROCESS, 0, 0)
  successors.each(&:join)
end
Witness.note(seconds: seconds)
