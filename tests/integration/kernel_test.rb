require_relative "../support/guest"

# The oldest kernel that is supported has the strictest verifier, and lacks helpers that newer ones have.
class KernelTest < TestCase
  include Guest

  # Under emulation the verifier takes 20 s over each recording. full/kernels_test.rb has the rest.
  MAIN_MODES = { workload: "tour", recordings: RECORDINGS.slice(:cpu, :retained, :native_wall) }.freeze

  def test_linux_5_10 # rubocop:disable Naming/VariableNumber
    assert_tour_in_guest("bullseye", "5.10", { basics: MAIN_MODES })
  end
end
