require_relative "../support/api_server"
require_relative "../support/test_case"

# The agent, with the least RBAC, against a real API server. The test plays the kubelet.
class KubernetesTest < TestCase
  NODE = "node-1".freeze
  CGROUP_MOUNTS = File.readlines("/proc/mounts").map(&:split)
                      .select { |_, _, type, options| type == "cgroup2" || options.include?("name=systemd") }
                      .map { |fields| fields[1] }.freeze

  # Forks into each cgroup. The children rest most of the time, to leave the CPUs to the API server.
  WORKERS = <<~'RUBY'.freeze
    ARGV.each do |cgroup|
      child = fork { loop { finish = Time.now + 0.03; nil until Time.now > finish; sleep 0.12 } }
      File.write("#{cgroup}/cgroup.procs", child)
    end
    File.write("forked", "")
    sleep
  RUBY

  Pod = Struct.new(:name, :uid, :container_id)

  attr_reader :api

  def setup
    super
    @cgroups = []
  end

  def teardown
    super
    @cgroups.reverse_each do |cgroup|
      wait_until("#{cgroup} is empty") do
        Dir.rmdir(cgroup)
      rescue Errno::EBUSY
        false
      end
    end
  end

  def test_samples_have_the_labels_of_their_pod
    with_api_server do
      3.times { |index| create_pod("another-#{index}") }
      owner = { apiVersion: "apps/v1", kind: "ReplicaSet", name: "web-7d9f8", uid: "1", controller: true }
      web = create_pod("web-7d9f8-x", labels: { "pod-template-hash": "7d9f8" }, ownerReferences: [owner])
      elsewhere = create_pod("elsewhere", node: "node-2")
      secret = create_pod("secret", annotations: { "rbloupe.dev/profile": "False" })
      late = Pod.new("late", SecureRandom.uuid, SecureRandom.hex(32))
      [web, elsewhere, secret].each { |pod| report_running(pod) }
      profile_rubies_in(cgroupfs_path(web), cgroupfs_path(elsewhere), systemd_path(secret), systemd_path(late))

      expected = { "service_name" => "web", "host" => NODE, "container_id" => web.container_id,
                   "namespace" => "default", "pod" => web.name, "container" => "app", "node" => NODE,
                   "workload" => "web", "version" => "1.4" }

      assert_equal expected, wait_for_labels(web, "pod" => web.name).slice(*expected.keys)
      assert_nil wait_for_labels(elsewhere)["pod"]
      assert_nil wait_for_labels(late)["pod"]
      assert_empty labels_in(next_window, secret)

      create_pod(late.name, annotations: { "rbloupe.dev/service-name": "mailer", "rbloupe.dev/version": "abc" })
      report_running(late)
      wait_for_labels(late, "pod" => "late", "service_name" => "mailer", "version" => "abc")

      api.kubectl("annotate", "pod", secret.name, "rbloupe.dev/profile-")
      wait_for_labels(secret, "pod" => "secret")
      refute_match(/cannot watch/, log)
    end
  end

  def test_profiling_outlasts_an_outage_and_a_rotated_token
    with_api_server do
      web = create_pod("web")
      profile_rubies_in(systemd_path(web))
      wait_for_labels(web, "pod" => "web", "container" => "app")

      # A new account of the same name makes the old token void.
      old_token = File.read(path("account/token"))
      api.kubectl("delete", "serviceaccount", "rbloupe")
      create_account
      api.stop
      wait_until("the outage is logged") { log.include?("cannot watch the pods") }
      2.times { assert_equal ["web"], labels_in(next_window, web).map { |labels| labels["pod"] }.uniq }
      assert_equal 1, log.scan("cannot watch the pods").size

      api.start
      api.kubectl("annotate", "pod", "web", "rbloupe.dev/version=2")
      wait_for_labels(web, "version" => "2")

      assert_equal 1, log.scan("watching the pods of node #{NODE} again").size
      [old_token, File.read(path("account/token"))].each { |token| refute_includes log, token.strip }
    end
  end

  def test_missing_rbac_is_explained_and_can_be_granted_later
    with_api_server(granted: false) do
      web = create_pod("web")
      profile_rubies_in(cgroupfs_path(web))
      wait_until("the refusal is logged") { log.match?(/HTTP 403.*ClusterRole that allows list and watch on pods/) }

      assert_nil wait_for_labels(web)["pod"]

      grant_pods
      wait_for_labels(web, "pod" => "web")
    end
  end

  private

  def with_api_server(granted: true)
    skip "the API server needs micromamba" unless ApiServer.available?
    ApiServer.open do |server|
      @api = server
      create_account
      grant_pods if granted
      yield
    end
  end

  def create_account
    api.kubectl("create", "serviceaccount", "rbloupe")
    FileUtils.mkdir_p(path("account"))
    FileUtils.cp(api.ca_file, path("account/ca.crt"))
    File.write(path("account/token"), api.kubectl("create", "token", "rbloupe"))
  end

  def grant_pods
    api.kubectl("create", "clusterrole", "rbloupe", "--verb=list,watch", "--resource=pods")
    api.kubectl("create", "clusterrolebinding", "rbloupe", "--clusterrole=rbloupe", "--serviceaccount=default:rbloupe")
  end

  def create_pod(name, node: NODE, **metadata)
    pod = { apiVersion: "v1", kind: "Pod", metadata: { name: name, **metadata },
            spec: { nodeName: node, containers: [{ name: "app", image: "localhost:5000/shop:1.4" }] } }
    created = api.kubectl("create", "--raw=/api/v1/namespaces/default/pods", "-f-", input: JSON.generate(pod))
    Pod.new(name, JSON.parse(created).dig("metadata", "uid"), SecureRandom.hex(32))
  end

  def report_running(pod)
    status = { phase: "Running", containerStatuses: [{ name: "app", containerID: "containerd://#{pod.container_id}" }] }
    api.kubectl("patch", "pod", pod.name, "--subresource=status", "--type=merge", "-p", JSON.generate(status: status))
  end

  def cgroupfs_path(pod)
    "kubepods/besteffort/pod#{pod.uid}/#{pod.container_id}"
  end

  def systemd_path(pod)
    "kubepods.slice/kubepods-pod#{pod.uid.tr('-', '_')}.slice/cri-containerd-#{pod.container_id}.scope"
  end

  def create_cgroup(cgroup_path)
    [File.basename(scratch), *cgroup_path.split("/")].reduce(CGROUP_MOUNTS.first) do |parent, name|
      File.join(parent, name).tap { |folder| @cgroups << FileUtils.mkdir(folder).first unless Dir.exist?(folder) }
    end
  end

  def profile_rubies_in(*cgroup_paths)
    parent = start(ruby.path, "-e", WORKERS, *cgroup_paths.map { |cgroup_path| create_cgroup(cgroup_path) })
    wait_until("the workers are in their cgroups") { File.exist?(path("forked")) }
    start(RBLOUPE, "agent", "--pid", parent.pid, "--interval", "1s", "--rate", 99,
          "--output-dir", path("profiles"), "--listen", "off", "--kubernetes-node", NODE,
          "--kubernetes-api", api.url, "--kubernetes-account", path("account"))
  end

  def log
    File.read(path("log"))
  end

  def next_window
    windows = -> { Dir["#{path('profiles')}/*.pb.gz"] }
    known = windows.call
    Pprof.new(wait_until("a window is written") { (windows.call - known).first })
  end

  def labels_in(window, pod)
    window.samples.map(&:labels).select { |labels| labels["container_id"] == pod.container_id }
  end

  def wait_for_labels(pod, wanted = {})
    wait_until("#{pod.name} has samples with #{wanted}") do
      labels_in(next_window, pod).find { |labels| labels >= wanted }
    end
  end
end
