module Bench
  # What a running process has used so far, from /proc.
  class Usage
    CPUCLOCK_SCHED = 2
    PROG_TYPE_UPROBE = 2
    PROG_TYPE_PERF_EVENT = 7
    MAP_TYPE_RINGBUF = 27

    Counters = Struct.new(:cpu_ns, :bpf_ns, :bpf_runs, :target_cpu_ns) do
      # The samples due for the targets' CPU time.
      def samples
        target_cpu_ns * RATE_HZ / 1e9
      end

      def cpu_us_per_sample
        cpu_ns / 1e3 / samples
      end

      # The program also runs, briefly, when the timer hits another process. Those runs must not lower the mean.
      def bpf_us_per_sample
        raise Error, "the kernel counted no run of a perf_event BPF program" if bpf_runs.zero?

        bpf_ns / 1e3 / [bpf_runs, samples].min
      end
    end

    # How the Counters of a profiler and its targets grow while the block runs.
    def self.during(profiler_pid, target_pids)
      profiler = new(profiler_pid)
      read = -> { [profiler.cpu_ns, *profiler.bpf_ns_and_runs, target_pids.sum { |pid| new(pid).cpu_ns }] }
      before = read.call
      yield
      Counters.new(*read.call.zip(before).map { |now, earlier| now - earlier })
    end

    def initialize(pid)
      @pid = pid
      @directory = "/proc/#{pid}"
    end

    # By the clock of clock_getcpuclockid(), which also has the threads that have ended.
    def cpu_ns
      Process.clock_gettime((~@pid << 3) | CPUCLOCK_SCHED, :nanosecond)
    rescue Errno::EINVAL
      0 # The process has gone.
    end

    def other_threads_cpu_ns
      cpu_ns - Integer(File.read("#{@directory}/schedstat").split.first)
    end

    def timer_programs
      programs.select { |program| program[:prog_type] == PROG_TYPE_PERF_EVENT }
    end

    # The time of all its BPF programs, and the runs of those on uprobes.
    def all_bpf_ns_and_hits
      all = programs
      [all.sum { _1.fetch(:run_time_ns) }, all.sum { _1[:prog_type] == PROG_TYPE_UPROBE ? _1.fetch(:run_cnt) : 0 }]
    end

    def bpf_ns_and_runs
      timers = timer_programs
      %i[run_time_ns run_cnt].map { |counter| timers.sum { |program| program.fetch(counter) } }
    end

    def peak_resident_bytes
      status("VmHWM") * KB
    end

    def resident_bytes
      status("VmRSS") * KB
    end

    def pauses
      status("voluntary_ctxt_switches")
    end

    def bpf_maps
      descriptors.select { |fields| fields.key?(:map_type) }.uniq { |map| map[:map_id] }
    end

    # Before Linux 6.4, a ring buffer's memlock leaves out the buffer itself.
    def bpf_map_bytes
      bpf_maps.sum { |map| [map[:memlock], map[:map_type] == MAP_TYPE_RINGBUF ? map[:max_entries] : 0].max }
    end

    private

    def status(field)
      Integer(File.read("#{@directory}/status")[/^#{field}:\s*(\d+)/, 1])
    end

    def programs
      descriptors.select { |fields| fields.key?(:prog_type) }.uniq { |program| program[:prog_id] }
    end

    def descriptors
      read_all("fdinfo/*").map { |info| info.scan(/^(\w+):\s+(\d+)$/).to_h { |key, value| [key.to_sym, value.to_i] } }
    end

    def read_all(pattern)
      Dir.glob("#{@directory}/#{pattern}").filter_map do |path|
        File.read(path)
      rescue Errno::ENOENT, Errno::ESRCH
        nil # The thread or the descriptor has just gone.
      end
    end
  end
end
