require_relative "../support/peers"
require_relative "../support/rails_server"
require_relative "../support/test_case"

class TogetherTest < TestCase
  SIGNS = { "cpu" => "Object#working", "wall" => "Object#waiting", "alloc" => "Object#littering",
            "retained" => "Object#keeping" }.freeze

  def setup
    super
    skip "Ruby #{Peers::RUBY} needs micromamba" unless Toolbox.conda?
    @ruby = Peers.ruby
    @peers = Peers.new(scratch)
  end

  { stackprof: :cpu, vernier: :wall }.each do |peer, peer_mode|
    define_method("test_every_mode_at_once_beside_#{peer}") do
      target = start(*@peers.prefix, *workload("everything"))
      wait_until("it runs") { facts("ready").any? }
      theirs = @peers.profile(target.pid, peer, peer_mode) { record_every_mode(target) }

      assert_operator theirs["under"].fetch("Object#working"), :>, 0
      assert_predicate target, :alive?
      SIGNS.each do |mode, name|
        profile = Pprof.new(path("#{mode}.pb.gz"))

        assert_operator profile.count(name), :>, 0.1 * profile.count, mode
      end
    end
  end

  def test_gvl_wait_on_a_threaded_puma_agrees_with_vernier
    RailsServer.open(workers: 1, threads: 8) do |server|
      worker = server.start(under: @peers.prefix).worker_pids.first
      recorder = start_recording(worker, "--mode", "wall", "--rate", 999, "-o", "out.pb.gz")
      theirs = @peers.profile(worker, "vernier", :wall, interval: 100_000) do
        # Vernier hears of a wait only when it ends.
        server.drive_load(seconds: 4).then { sleep 0.5 }
      end
      Process.kill("INT", recorder.pid)
      assert_predicate recorder.value, :success?
      ours = Pprof.new(path("out.pb.gz")).samples.select { |sample| sample.labels["state"] == "gvl" }

      # Up to seven threads wait at each tick, and those are not separate draws.
      assert_accurate theirs.fetch("gvl_seconds"), ours.sum(&:cpu_ns) / 1e9, samples: ours.sum(&:weight) / 7
    end
  end

  private

  def record_every_mode(target)
    recorders = SIGNS.keys.map do |mode|
      start(RBLOUPE, "record", "--mode", mode, "--pid", target.pid, "--duration", 3, "-o", "#{mode}.pb.gz")
    end

    recorders.each { |recorder| assert_predicate recorder.value, :success?, File.read(path("log")) }
  end
end
