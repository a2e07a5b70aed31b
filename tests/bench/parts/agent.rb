require "net/http"
require_relative "../../support/rails_server"

module Bench
  # `rbloupe agent` with its defaults, uploading: beside many workers, with nothing to do, and after a storm.
  module Agent
    WORKERS = 50
    WARM_UP_SECONDS = 60
    ROUNDS = 3
    ROUND_SECONDS = 10 # one window
    STORM_PROCESSES = 10_000
    TARGET_MB = 50
    TARGET_BUSY_PERCENT = 0.1
    TARGET_IDLE_PERCENT = 0.02
    # The unit of each figure, and by how much a storm may raise it. Up to 8 uploads wait at once, each on a socket.
    FOOTPRINT = { "memory" => ["MB", 1], "sockets" => ["", 8], "other descriptors" => ["", 0],
                  "process entries" => ["", 0] }.freeze

    # With no --pid, the agent must see only what the benchmark starts.
    OWN_MACHINE = %w[unshare --pid --fork --kill-child --mount-proc].freeze

    Running = Struct.new(:pid, :port, :child) do
      def metrics
        page = Net::HTTP.start("127.0.0.1", port, nil) { |http| http.get("/metrics").body }
        page.scan(/^([^#\s]\S*) (\S+)$/).to_h.transform_values(&:to_f)
      end
    end

    class << self
      def run(report)
        beside_workers(report)
        idle(report)
        after_storm(report)
      end

      private

      def with_agent(*arguments, under: [], answers: true)
        port = TCPServer.open("127.0.0.1", 0) { |socket| socket.addr[1] }
        Dir.mktmpdir do |spool|
          Sink.open(answers: answers) do |url|
            command = [Bench.rbloupe, "agent", "--upload", url, "--spool", spool, "--listen", port.to_s, *arguments]
            Child.open([*under, *command]) do |child|
              pid = nil
              child.wait_until_sampling do
                pid = under.empty? ? child.pid : File.read("/proc/#{child.pid}/task/#{child.pid}/children").to_i
                Usage.new(pid).timer_programs.any?
              end
              yield Running.new(pid, port, child)
            end
          end
        end
      end

      def beside_workers(report)
        report.heading("The agent at its default rate, beside #{WORKERS} Rails workers under wrk")
        RailsServer.open(workers: WORKERS, threads: 1, warm_up_rounds: 200) do |server|
          with_agent("--pid", server.start.pid.to_s) do |agent|
            server.drive_load(seconds: WARM_UP_SECONDS)
            rounds = Bench.with_bpf_stats do
              Array.new(ROUNDS) do
                Usage.during(agent.pid, server.worker_pids) do
                  server.drive_load(seconds: ROUND_SECONDS)
                end
              end
            end
            report_busy(report, agent, rounds)
          end
        end
      end

      def report_busy(report, agent, rounds)
        own, bpf = %i[cpu_ns bpf_ns].map { |cost| Summary.new(rounds.map { 100.0 * _1[cost] / _1.target_cpu_ns }) }
        usage = Usage.new(agent.pid)
        megabytes = (usage.peak_resident_bytes + usage.bpf_map_bytes) / MB
        named = agent.metrics.then { 100 * _1["rbloupe_complete_samples_total"] / _1["rbloupe_samples_total"] }

        report.figure("own CPU, of a core per busy core", own, "%")
        report.figure("BPF time, of a core per busy core", bpf, "%")
        report.figure("peak memory with maps", megabytes, "MB")
        report.figure("fully named", named, "%")
        report.target("agent: at most #{TARGET_MB} MB with #{WORKERS} workers", met: megabytes <= TARGET_MB)
        report.target("agent: at most #{TARGET_BUSY_PERCENT}% of a core per busy core",
                      met: own.median + bpf.median <= TARGET_BUSY_PERCENT)
      end

      def idle(report)
        report.heading("The agent, with no Ruby running")
        rounds = with_agent(under: OWN_MACHINE) do |agent|
          sleep 1
          Bench.with_bpf_stats { Array.new(ROUNDS) { Usage.during(agent.pid, []) { sleep ROUND_SECONDS } } }
        end
        microseconds = Summary.new(rounds.map { (_1.cpu_ns + _1.bpf_ns) / 1e3 / ROUND_SECONDS })

        report.figure("own CPU and BPF time per second", microseconds, "µs")
        report.target("agent: at most #{TARGET_IDLE_PERCENT}% of a core with no Ruby",
                      met: microseconds.median / 1e4 <= TARGET_IDLE_PERCENT)
      end

      # A small storm goes first, so that what the agent loads on first use is there before.
      def after_storm(report)
        report.heading("The agent, before and after #{STORM_PROCESSES} processes and a collector that never answers")
        script = 'exec 3<&0; while read -r count <&3; do "$1" "$2" "$count"; done & shift 2; exec "$@"'
        storms = ["sh", "-c", script, "sh", *Bench.workload_command("storm")]
        before, after = with_agent("--interval", "1s", under: OWN_MACHINE + storms, answers: false) do |agent|
          [200, STORM_PROCESSES].map { |count| footprint_after_storm(agent, count) }
        end

        FOOTPRINT.each_with_index do |(name, (unit, _)), index|
          report.figure("#{name} before", before[index], unit)
          report.figure("#{name} after", after[index], unit)
        end
        report.target("agent: back where it began after the storm",
                      met: after.zip(before, FOOTPRINT.values).all? { |now, was, (_, slack)| now <= was + slack })
      end

      def footprint_after_storm(agent, count)
        agent.child.write_line(count)
        agent.child.read_line(seconds: 600)
        sleep 3
        sockets, others = Dir["/proc/#{agent.pid}/fd/*"].partition { |descriptor| File.socket?(descriptor) }
        resident, entries = agent.metrics.fetch_values("process_resident_memory_bytes", "rbloupe_bpf_processes")
        [resident / MB, sockets.size, others.size, entries.to_i]
      end
    end
  end
end
