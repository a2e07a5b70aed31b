# Holds an estimate from samples against the truth, as closely as the number of samples allows.
module Accuracy
  # Chance takes an estimate further than this once in 150,000 assertions.
  STANDARD_DEVIATIONS = 4.5
  # For what more samples do not cure: the truth is not measured at the very same instants, nor by the same clock.
  TIGHTEST = 0.03
  # With this bound or less, of two estimates that differ by over 20% of the truth, at most one passes.
  LOOSEST = 0.1
  SHORTEST_MEASURED_SECONDS = 0.3

  # The machine must have stood still for at least this long to have caused `failure`.
  def self.stall_to_explain(failure)
    error = failure.message[/is off by (\S+)%, and \d+ samples allow/, 1] if failure.instance_of?(Minitest::Assertion)
    error ? error.to_f.abs / 100 * SHORTEST_MEASURED_SECONDS : Float::INFINITY
  end

  private

  # `samples` is the number that the estimate rests on. They count as independent draws, unless:
  #
  # share::     they are this part of a total that is itself counted exactly, or
  # stretches:: they are evenly spaced over this many unbroken stretches of work, so that only the ends are in doubt.
  #
  # It also fails if they are too few for a bound of `within`. `biased` is for an estimate that the manual says
  # is a few percent off, and gives it all of that bound.
  def assert_accurate(truth, estimate, what = nil, samples:, share: 0, stretches: nil, within: LOOSEST,
                      biased: false)
    variance = stretches ? stretches / 4.0 : samples * (1.0 - share)
    chance = samples.positive? ? STANDARD_DEVIATIONS * Math.sqrt(variance) / samples : Float::INFINITY
    bound = [chance, biased ? within : TIGHTEST].max
    error = estimate.fdiv(truth) - 1
    figures = format("%s %.6g for %.6g is off by %+.1f%%, and %d samples allow %.1f%%",
                     what, estimate, truth, 100 * error, samples, 100 * bound).strip

    log_margin(error.abs / bound, figures)
    assert_operator bound, :<=, [within, LOOSEST].min, "too few samples, so raise the rate: #{figures}"
    assert_operator error.abs, :<=, bound, figures
  end

  def log_margin(part_of_bound, figures)
    line = format("%3.0f%% of its bound: %s#%s: %s\n", 100 * part_of_bound, self.class, name, figures)
    File.write(ENV["TEST_MARGINS"], line, mode: "a") if ENV["TEST_MARGINS"]
  end

  # For the Pprof::Samples of `cpu` or `wall`.
  def assert_seconds(truth, samples, what = nil, **options)
    assert_accurate truth, samples.sum(&:cpu_ns) / 1e9, what, samples: samples.sum(&:weight), **options
  end

  # For a count from `alloc` or `retained`, whose profiles do not say how many samples each stack has.
  def assert_objects(truth, estimate, what = nil, per_sample: ruby.page_slots, **options)
    assert_accurate truth, estimate, what, samples: truth / per_sample, **options
  end
end
