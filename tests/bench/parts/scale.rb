require_relative "../../support/rails_server"
require_relative "everything"

module Bench
  # rbloupe at the highest rate, beside many processes, and at the rate of a large machine.
  module Scale
    HIGHEST_RATE_HZ = 10_000
    SECONDS = 10
    PROCESS_COUNTS = [10, 500].freeze
    LARGE_CORES = 192
    TARGET_KB_PER_PROCESS = 200
    TARGET_RATIO = 1.5
    MISSING_SAMPLES = %w[ring_full busy throttled profile_full].freeze

    class << self
      def run(report)
        RailsServer.open(workers: Etc.nprocessors) do |server|
          server.start.drive_load(seconds: SECONDS)
          highest_rate(report, server)
          replay(report, server)
        end
        many_processes(report)
      end

      private

      def highest_rate(report, server)
        report.heading("#{HIGHEST_RATE_HZ} Hz on Rails, with a worker for each core")
        used = nil
        stats = Profilers.record(["--pid", server.pid.to_s], rate_hz: HIGHEST_RATE_HZ) do |rbloupe|
          rbloupe.wait_until_recording
          used = Usage.during(rbloupe.pid, server.worker_pids) { server.drive_load(seconds: SECONDS) }
          rbloupe.interrupt
        end.stats
        lost = stats.fetch("losses").reject { |_, count| count.zero? }

        report.figure("samples", stats.fetch("samples"), "")
        report.figure("due for the workers' CPU time", used.target_cpu_ns * HIGHEST_RATE_HZ / 1_000_000_000, "")
        lost.each { |name, count| report.figure("loss: #{name}", count, "") }
        report.target("#{HIGHEST_RATE_HZ} Hz: no sample lost", met: (lost.keys & MISSING_SAMPLES).empty?)
      end

      def replay(report, server)
        report.heading("Recorded Rails samples, replayed for #{LARGE_CORES} busy cores at #{RATE_HZ} Hz")
        program = File.join(File.dirname(Bench.rbloupe), "tests/bench/replay")
        shares = Child.open([program, server.pid.to_s, LARGE_CORES.to_s, RATE_HZ.to_s]) do |child|
          child.read_line
          server.drive_load(seconds: SECONDS)
          child.write_line("")
          Summary.new(child.read_line(seconds: 300).split.map { |share| 100 * Float(share) })
        end

        report.figure("own CPU, of one core", shares, "%")
        report.target("one agent keeps up with #{LARGE_CORES} cores", met: shares.median < 100)
      end

      def many_processes(report)
        report.heading("The agent at #{RATE_HZ} Hz, beside unrelated Rubies that are all busy")
        few, many = rows = PROCESS_COUNTS.map { |count| beside(count) }
        kilobytes = (many.last - few.last) * KB / PROCESS_COUNTS.reverse.inject(:-)

        report.table(["BPF and own µs a sample", "memory, MB"], PROCESS_COUNTS.map { "#{_1} processes" }.zip(rows).to_h)
        report.figure("memory for each further process", kilobytes, "KB")
        report.target("cost per sample: at most #{TARGET_RATIO} times as much with #{PROCESS_COUNTS.last} processes",
                      met: many.first.median <= TARGET_RATIO * few.first.median)
        report.target("memory: at most #{TARGET_KB_PER_PROCESS} KB a process", met: kilobytes <= TARGET_KB_PER_PROCESS)
      end

      def beside(count)
        Child.open(Bench.workload_command("crowd", count)) do |crowd|
          pids = crowd.read_line(seconds: 300).split.map(&:to_i)
          Dir.mktmpdir do |folder|
            Child.open([Bench.rbloupe, "agent", "--pid", crowd.pid.to_s, "--rate", RATE_HZ.to_s, "--output-dir", folder,
                        "--listen", "off"]) { |agent| cost_beside(agent, crowd, pids) }
          end
        end
      end

      def cost_beside(agent, crowd, pids)
        agent.wait_until_sampling { Usage.new(agent.pid).timer_programs.any? }
        crowd.write_line("")
        sleep Everything::SETTLED_AFTER_SECONDS
        rounds = Bench.with_bpf_stats { Array.new(3) { Usage.during(agent.pid, pids) { sleep 2 * SECONDS } } }
        usage = Usage.new(agent.pid)
        [Summary.new(rounds.map { _1.bpf_us_per_sample + _1.cpu_us_per_sample }),
         (usage.resident_bytes + usage.bpf_map_bytes) / MB]
      end
    end
  end
end
