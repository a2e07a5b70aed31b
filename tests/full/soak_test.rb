require_relative "../support/rails_server"
require_relative "../support/soak"

class SoakTest < TestCase
  include Soak

  MODES = %w[cpu wall alloc retained rss contention queries].freeze
  COMPACTING_STORMS = %w[reload_code serve_requests].freeze # whose heaps may be refused
  WITH_YJIT = Rubies::CONDA.select { |build| build.name == "3.4.8" }

  # The names of code that has come and gone pile up to about 19 MB, and are then dropped.
  on_each_ruby "a million samples of a storm", only: WITH_YJIT do
    outcome = soak(1_000_000)
    late = outcome.megabytes.last((outcome.megabytes.size / 4) + 1).min

    assert_operator outcome.named["cpu"], :>, 100_000, outcome
    assert_operator late, :<, 32, outcome
  end

  on_each_ruby "every mode at once, with native frames", only: [Rubies::SYSTEM, Rubies::CONDA.last] do
    assert_operator soak_every_mode(100_000).named["cpu"], :>, 1000
  end

  # A leak fails it too, at the exit.
  on_each_ruby "with --malloc too, under ASan and UBSan", only: WITH_YJIT do
    outcome = soak_every_mode(50_000, "--malloc", program: "#{ROOT}/build/sanitized/rbloupe")

    assert_operator outcome.named["cpu"], :>, 100
  end

  private

  def soak_every_mode(samples, *options, program: RBLOUPE)
    options += %w[--native --calls Kernel#raise --slower-than 5ms]
    outcome = soak(samples, modes: MODES, implied: %w[calls slow], options: options, program: program,
                            storm: workload("storm", "app", flags: sqlite_flags)) do
      facts("storms").first.each do |storm, pid|
        heap = run_command(program, "heap", "-o", "heap.pb.gz", "--pid", pid, seconds: 300)
        assert_ran heap unless COMPACTING_STORMS.include?(storm) && heap.stderr.include?("its GC kept moving objects")
        assert_ran run_command(program, "snapshot", "--pid", pid, seconds: 300)
      end
    end

    assert_empty outcome.weights.select { |_, weight| weight.zero? }, outcome
    outcome
  end

  # The Rails application's gem has a build for each of conda-forge's recent Rubies.
  def sqlite_flags
    return [] if ruby == Rubies::SYSTEM

    gems = Toolbox.bundle_environment("#{RailsServer::ROOT}/Gemfile", RailsServer::RUBY).fetch("BUNDLE_PATH")
    ["-I#{Dir["#{gems}/ruby/*/gems/sqlite3-*/lib"].fetch(0)}"]
  end
end
