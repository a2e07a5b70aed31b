require_relative "../support/test_case"

# Builds and kernels whose probes are found or set in another way than those of `make test`.
class AllocBuildsTest < TestCase
  SCRIPT = <<~RUBY.freeze
    sleep 0.01 until File.read("/proc/self/smaps").scan(/ r-xp .*ruby.*\\n(?:.+\\n)*?Anonymous: +(\\d+)/).flatten.uniq != ["0"]
    sleep 2
    random = Random.new(1)
    $kept = []
    (1000 * GC::INTERNAL_CONSTANTS[:HEAP_PAGE_OBJ_LIMIT]).times { random.rand(4).zero? ? [random] : $kept << Object.new }
    GC.compact
    File.write("kept", $kept.size)
    sleep 3
  RUBY

  %w[bullseye trixie].each do |suite|
    define_method("test_the_stripped_ruby_of_debian_#{suite}") do
      root = assert_ran(run_command("#{ROOT}/tests/rigs/debian-ruby", suite, seconds: 900)).stdout.chomp
      profile = record("--mode", "retained", "--", "unshare", "--mount", "--pid", "--fork", "--root=#{root}",
                       "--mount-proc", "ruby", "-e", SCRIPT.sub('File.write("kept", $kept.size)', "puts $kept.size"),
                       rate: 5000)

      assert_kept Integer(@recording.stdout), profile
    end
  end

  def test_the_oldest_kernel_which_sets_each_probe_singly_and_cannot_save_liveness_at_exit
    # Emulated, a look at the heap takes some tenths of a second, and rbloupe rests 20 times as long before the next.
    File.write(path("work.rb"), "#{SCRIPT}sleep 20\n")
    assert_ran run_command("#{ROOT}/tests/rigs/guest", "bullseye", scratch, RBLOUPE, "record", "--mode", "retained",
                           "--rate", 5000, "-o", "out.pb.gz", "--", ruby.path, "--disable-gems", "work.rb",
                           seconds: 900)

    assert_kept Integer(File.read(path("kept"))), Pprof.new(path("out.pb.gz"))
  end

  private

  def assert_kept(count, profile)
    # The script fills 1,000 pages, and each gives a sample.
    assert_accurate count, profile.count { |sample| sample.labels["class"] == "Object" }, samples: 750, share: 0.75
    assert_operator profile.count { |sample| sample.labels["class"] == "Array" }, :<, 0.015 * count
  end
end
