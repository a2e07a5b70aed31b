require_relative "../support/test_case"

# The shared assertions pass what is right, and fail on planted errors.
class AssertionsTest < TestCase
  WRONG = /\A[\d.]+ for [\d.]+ is off by/.freeze

  def test_chance_passes_and_an_error_of_a_fifth_fails
    random = Random.new(1)
    200.times do
      share = random.rand(0.1..0.9)
      truth = 3000 * (1 - share) * random.rand(1.0..2.0)
      drawn = (truth / share).round.times.count { random.rand < share }

      assert_accurate truth, drawn, samples: truth, share: share
      [0.8, 1.2].each do |error|
        assert_fails(WRONG) { assert_accurate truth, drawn * error, samples: truth, share: share }
      end
    end
  end

  def test_a_timer_is_in_doubt_only_at_the_ends_of_each_stretch
    random = Random.new(1)
    200.times do
      lengths = Array.new(random.rand(1..100)) { random.rand(30.0..60.0) }
      ticks = lengths.sum { |length| (random.rand + length).floor }
      options = { samples: ticks, stretches: lengths.size }

      assert_accurate lengths.sum, ticks, **options
      [0.8, 1.2].each { |error| assert_fails(WRONG) { assert_accurate lengths.sum, ticks * error, **options } }
    end
  end

  def test_too_few_samples_fail_however_right_the_estimate_is
    [{ samples: 0 }, { samples: 2000 }, { samples: 2000, within: 0.5 }, { samples: 20, stretches: 1 },
     { samples: 5000, within: 0.03 }].each do |options|
      assert_fails(/too few/) { assert_accurate 1, 1, **options }
    end
  end

  def test_only_a_missed_bound_can_be_blamed_on_a_stall
    missed = assert_raises(Minitest::Assertion) { assert_accurate 1, 0.8, samples: 5000 }
    other = assert_raises(Minitest::Assertion) { assert_equal "left", "right" }

    assert_equal([0.06, Float::INFINITY, Float::INFINITY], [missed, other, nil].map { Accuracy.stall_to_explain(_1) })
  end

  on_each_ruby "a stack with a frame too many or too few is not Ruby's", only: [Rubies::SYSTEM, Rubies::CONDA.last] do
    profile = record("--", ruby.path, "-r#{WORKLOADS}/witness.rb", "-e", "(1..1).each { 1.tap { Witness.here } }")
    frames = callers(profile.under("Witness.here").max_by(&:weight))
    backtrace = facts("backtrace").first

    assert same_stack?(frames, backtrace)
    frames.each_index do |index|
      refute same_stack?(frames.dup.tap { _1.delete_at(index) }, backtrace), "without #{frames[index]}"
      next if backtrace["hides_internal"] && frames[index].internal?

      [Pprof::Frame.new("Hash#each_pair", "<cfunc>", 0), Pprof::Frame.new("Kernel#then", "<internal:kernel>", 1)]
        .each { |extra| refute same_stack?(frames.dup.insert(index, extra), backtrace), "#{extra} at #{index}" }
    end
  end

  private

  def assert_fails(message, &block)
    assert_match message, assert_raises(Minitest::Assertion, &block).message
  end
end
