# Waits for the file "go". Then it runs, each for the first time, methods that are long defined, and others that
# are freed as soon as they have run.
#
#   settled.rb ROUNDS
def spin
  stop = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + 0.2
  nil while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < stop
end

rounds = 0...Integer(ARGV[0])
rounds.each { |round| Object.class_eval("def old_#{round}; spin; end", __FILE__, __LINE__) }
4.times { GC.start }
sleep 0.05 until File.exist?("go")

rounds.map { |round| "old_#{round}" }.each { |name| send(name) }
rounds.each do |round|
  Class.new { class_eval("def young_#{round}; spin; end", __FILE__, __LINE__) }.new.send("young_#{round}")
  GC.start
end
File.write("done", "")
sleep
