require_relative "../support/heaps"

class HeapTest < TestCase
  include Heaps

  on_each_ruby("every kind of holder is named") { assert_holders }

  def test_each_object_of_a_random_graph_counts_once_under_its_nearest_root
    pid = start(*workload("random_holders", Minitest.seed)).pid
    nearest = wait_until("it has its graph") { facts("nearest").first }
    roots = paths_to(read_heap(pid), "Vertex").group_by { |holder, _| holder[/\A\w\b/] }

    assert_equal(nearest.merge(nil => 5000 - nearest.values.sum), roots.transform_values { _1.sum(&:last) })
  end

  def test_diff_names_the_holder_that_grew_in_bytes
    pid = start_holders
    read_heap(pid, "before.pb.gz")
    @commands.puts
    grown = format("%.2f", Integer(@answers.gets).fdiv(1 << 20))
    read_heap(pid, "after.pb.gz")
    table = assert_ran(rbloupe("diff", "before.pb.gz", "after.pb.gz")).stdout

    assert_match(/HOLDERS THAT GREW\n +\+#{grown}MB +#{grown}MB +\+1000  \$growing\n.* → Array → String$/, table)
    assert_match(/\+(3[89]|4\d)\.\d+MB .* \[not reached\]$/, table)
    assert_match(/HOLDERS THAT SHRANK\n +-1\.\d+MB .* -100  Shop::NOTES/, table)
  end

  def test_a_stored_heap_reads_as_it_was_shown_and_is_no_retained_profile
    pid = start_holders
    read_heap(pid)
    record("--mode", "retained", "--", ruby.path, "-e", "A = Array.new(500_000) { 'x' * 50 }; GC.start")

    assert_includes assert_ran(rbloupe("report", "heap.pb.gz")).stdout, @screen
    assert_match(/ 391KB .* class=Node$/, assert_ran(rbloupe("report", "heap.pb.gz", "--by", "label:class")).stdout)
    %w[report diff].each do |command|
      assert_match(/a whole heap's .* different kinds/, rbloupe(command, "heap.pb.gz", "out.pb.gz").stderr)
    end
  end

  def test_the_rss_is_split_and_a_large_rest_gets_advice
    script = "A = Array.new(50) { 'x' * (1 << 20) }; B = Fiddle::Pointer.malloc(100 << 20); " \
             "100.times { |i| B[i << 20, 1 << 20] = A[0] }"
    read_heap(fork_after(script, "-rfiddle"))
    private, shared, buffers, rest = [/(\S+) is private/, /(\S+) shared/, /buffers (\S+),/, /the rest (\d\S+)/]
                                     .map { |figure| @screen[figure, 1].then { _1.end_with?("MB") ? _1.to_f : 0 } }

    assert_operator private, :<, 10
    assert_operator shared, :>, 150
    assert_includes 50..52, buffers
    assert_includes 100..115, rest
    assert_match(/--malloc.*fragmentation/, @screen)
  end

  def test_reading_a_fork_leaves_its_pages_shared
    pid = fork_after("A = Array.new(400_000) { |i| [i.to_s] * 100 if i.even? }")
    kilobytes = ->(field) { Integer(File.read("/proc/#{pid}/smaps_rollup")[/^#{field}: +(\d+)/, 1]) }
    shared = kilobytes.call("Shared_Dirty")
    read_heap(pid)

    assert_operator shared, :>, 100_000
    assert_operator kilobytes.call("Private_Dirty"), :<, shared / 100
  end

  def test_a_heap_past_the_budget_and_a_process_that_is_no_ruby_are_refused
    small = rbloupe("heap", "--pid", start_holders, "--memory-budget", "1MB", "-o", "heap.pb.gz")
    other = rbloupe("heap", "--pid", start("sleep", 600).pid)

    assert_equal [1, "", 1, ""], [small.status, small.stdout, other.status, other.stdout]
    assert_match(/takes at least \d MB.*budget of 1 MB: raise --memory-budget/, small.stderr)
    assert_match(/cannot read the heap of process \d+: .*Ruby/, other.stderr)
    refute_path_exists path("heap.pb.gz")
  end

  on_each_ruby "a heap that changes all the time has no wrong holder", only: [Rubies::SYSTEM, Rubies::CONDA.last] do
    pid = start(ruby.path, "#{WORKLOADS}/changing_holders.rb").pid
    wait_until("it has begun") { File.exist?(path("begun")) }
    profile = read_heap(pid)

    assert_equal({ "STEADY Array Steady" => 200_000 }, paths_to(profile, "Steady"))
    next if @screen.include?("a major GC ran during each read")

    assert_empty paths_to(profile, "Left").keys.grep(/RIGHT|STEADY/)
    assert_empty paths_to(profile, "Right").keys.grep(/LEFT|STEADY/)
  end

  private

  # The pid of a sleeping fork.
  def fork_after(script, *flags)
    start(ruby.path, *flags, "-e", "#{script}; File.write('child', fork { sleep }); sleep")
    wait_until("it has forked") { File.size?(path("child")) && File.read(path("child")) }
  end
end
