package doctor

import (
	"context"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/airlift/airlift/auth"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/ref"
)

const (
	mirrored   = "repo:10000/k8s/calico/cni:v3.11.2"
	unknownCA  = `failed to do request: Head "https://repo:10000/v2/k8s/calico/cni/manifests/v3.11.2": x509: certificate signed by unknown authority`
	refused    = "pulling from host repo:10000 failed with status code [manifests v3.11.2]: 401 Unauthorized"
	timedOut   = "dial tcp 192.0.2.1:443: i/o timeout"
	pauseError = `failed to get sandbox image "registry.k8s.io/pause:3.6": failed to pull image "registry.k8s.io/pause:3.6": ` + timedOut
	dns        = "coredns-1-a"
	controller = "calico-kube-controllers-1-a"
)

func TestCluster(t *testing.T) {
	pull := func(image, message string) func(*testCluster) {
		return func(c *testCluster) { c.backingOff(c.pod(dns), image, message) }
	}
	for name, c := range map[string]struct {
		change      func(c *testCluster)
		want, words string
	}{
		"healthy":                   {func(*testCluster) {}, "", ""},
		"deleted from the mirror":   {pull(mirrored, mirrored+": not found"), "pull-not-mirrored", "--repair"},
		"never mirrored":            {pull("repo:10000/k8s/x:1", "manifest unknown"), "pull-not-mirrored", "--image"},
		"an unknown CA":             {pull(mirrored, unknownCA), "pull-unknown-ca", "--ca-file"},
		"the mirror is unreachable": {pull(mirrored, timedOut), "pull-unreachable", "repo:10000"},
		"a rate limit":              {pull(mirrored, "429 Too Many Requests"), "pull-quota", "limiting the rate"},
		"another platform":          {pull(mirrored, "no match for platform in manifest: not found"), "pull-wrong-platform", ""},
		"an upstream not mirrored":  {pull("nginx", timedOut), "pull-upstream", "doesn't have docker.io/library/nginx:latest"},
		"a typo at an upstream":     {pull("quay.io/a/b:1", "not found"), "pull-not-mirrored", `"mirror": false`},
		"a signed URL":              {pull(mirrored, `Get "https://u:MARKED@s3.example/a/b?sig=MARKED": `+timedOut), "pull-unreachable", "s3.example/a/b"},
		"a pull that has recovered": {func(c *testCluster) { c.event(c.pod(dns), "Failed", `Failed to pull image "x": `+refused) }, "", ""},

		"the pause image":           {func(c *testCluster) { c.noSandbox(c.pod(dns), pauseError) }, "pause-image", "node install"},
		"an unknown sandbox error":  {func(c *testCluster) { c.noSandbox(c.pod(dns), "no space \x1b[31mleft") }, "sandbox-failed", "no space [31mleft"},
		"a sandbox that recovered":  {func(c *testCluster) { c.event(c.pod(dns), "FailedCreatePodSandBox", pauseError) }, "", ""},
		"the newest error counts":   {func(c *testCluster) { c.noSandbox(c.pod(dns), pauseError); c.noSandbox(c.pod(dns), "no space") }, "sandbox-failed", "!pause"},
		"an earlier pod's event":    {func(c *testCluster) { c.noSandbox(c.pod(dns), pauseError); c.pod(dns).UID = "new" }, "pod-failing", "!pause"},
		"Cilium is there, and down": {func(c *testCluster) { c.noSandbox(c.pod(dns), ciliumError); crashing(c.add("cilium-a", "node1")) }, "cni-pod-failing", "cilium.sock"},

		"a pool that only stops NAT": {func(c *testCluster) { c.pools = []ipPool{{Spec: poolSpec{CIDR: "192.168.122.0/24", Disabled: true}}} }, "", ""},
		"a pool in calico-node's env": {func(c *testCluster) {
			c.podSubnet = ""
			c.pod("calico-node-node1").Spec.Containers[0].Env = []corev1.EnvVar{{Name: "CALICO_IPV4POOL_CIDR", Value: "192.168.0.0/16"}}
		}, "node-in-pod-network", "calico-node-node1"},
		"a pool that has replaced it": {func(c *testCluster) {
			c.pools = []ipPool{{Spec: poolSpec{CIDR: "10.244.0.0/16"}}}
			c.pod("calico-node-node1").Spec.Containers[0].Env = []corev1.EnvVar{{Name: "CALICO_IPV4POOL_CIDR", Value: "192.168.0.0/16"}}
		}, "", ""},

		"a tight budget": {func(c *testCluster) { c.budgets[0].Status.DisruptionsAllowed = 0 }, "", ""},
		"a tight budget in a drain": {func(c *testCluster) {
			c.budgets[0].Status.DisruptionsAllowed, c.nodes[1].Spec.Unschedulable = 0, true
		}, "budget-blocks-drain", "edit poddisruptionbudget"},
		"a budget held by an app's pod": {func(c *testCluster) {
			crashing(c.pod(controller))
			c.budgets[0].Status.DisruptionsAllowed, c.budgetAPI = 0, "v1beta1"
			c.budgets[0].Namespace, c.pod(controller).Namespace = "shop", "shop"
		}, "pod-failing", "budget-blocks-drain"},
		"a budget with room": {func(c *testCluster) { crashing(c.pod(controller)) }, "pod-failing", "!budget"},

		"no CNI was applied": {func(c *testCluster) {
			c.remove("calico")
			c.notReady(0, corev1.ConditionFalse, noCNI)
			c.notReady(1, corev1.ConditionFalse, noCNI)
			unscheduledPod(c.pod(dns))
		}, "cni-config-missing", dns},
		"CoreDNS before the scheduler's next try": {func(c *testCluster) {
			unscheduledPod(c.pod(dns))
			c.pod(dns).Status.Conditions[0].Message = "2 node(s) had untolerated taint {node.kubernetes.io/not-ready: }"
		}, "", "still starting"},
		"CoreDNS held by a real taint": {func(c *testCluster) {
			unscheduledPod(c.pod(dns))
			c.nodes[0].Spec.Taints = []corev1.Taint{{Key: "node.cloudprovider.kubernetes.io/uninitialized"}}
		}, "pod-failing", "taint"},
		"a plugin is missing, and the CNI's pod is down": {func(c *testCluster) {
			c.noSandbox(c.pod(dns), `failed to find plugin "ptp" in path [/opt/cni/bin]`)
			crashing(c.pod("calico-node-node1"))
		}, "cni-plugin-missing cni-pod-failing", "ptp"},
		"a new pod":                {func(c *testCluster) { unready(c.pod(dns)); c.pod(dns).CreationTimestamp = metav1.Now() }, "", "still starting"},
		"an app's own bug":         {func(c *testCluster) { crashing(c.pod(dns)); c.pod(dns).Namespace = "shop" }, "", "shop/" + dns},
		"a job that has ended":     {func(c *testCluster) { c.pod(dns).Status = corev1.PodStatus{Phase: corev1.PodSucceeded} }, "", "!" + dns},
		"a runtime that is down":   {func(c *testCluster) { c.notReady(0, corev1.ConditionFalse, "container runtime is down") }, "node-not-ready", ""},
		"a healthy static pod":     {func(c *testCluster) { c.static("nginx-proxy", "node1"); crashing(c.pod(dns)) }, "pod-failing", "!nginx"},
		"a static pod elsewhere":   {func(c *testCluster) { crashing(c.static("nginx-proxy", "node2")); crashing(c.pod(dns)) }, "static-pod pod-failing", ""},
		"a scheduler on that node": {func(c *testCluster) { crashing(c.static("kube-scheduler", "node1")); crashing(c.pod(dns)) }, "static-pod pod-failing", ""},
		"a fault on every node": {func(c *testCluster) {
			crashing(c.static("kube-vip", "node2"))
			crashing(c.pod("calico-node-node1"))
			crashing(c.pod("calico-node-node2"))
		}, "static-pod cni-pod-failing", "!consequences\": [\n"},
		"a static pod that can't be pulled": {func(c *testCluster) {
			c.backingOff(c.static("nginx-proxy", "node1"), "nginx", timedOut)
			crashing(c.pod(dns))
		}, "pull-upstream", "static-pod"},
		"etcd and the API server": {func(c *testCluster) {
			crashing(c.static("kube-apiserver", "node1"))
			crashing(c.static("etcd", "node1"))
		}, "static-pod", `"cause": "the static pod etcd`},
		"a dead node": {func(c *testCluster) {
			c.notReady(0, corev1.ConditionUnknown, "Kubelet stopped posting node status.")
			c.static("nginx-proxy", "node1").Status.Conditions = nil
			unready(c.pod(dns))
		}, "node-silent", "!static-pod"},

		"pods are forbidden":   {func(c *testCluster) { c.forbidden = "pods" }, "cluster-unreadable", ""},
		"events are forbidden": {func(c *testCluster) { c.forbidden = "events" }, "", "sandbox errors"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := newCluster()
			c.change(cluster)
			mentions(t, want(t, cluster.into(t, withMirror()), strings.Fields(c.want)...), c.words)
		})
	}
}

func TestASecretsFixGoesToTheClusterThatWasExamined(t *testing.T) {
	cluster, o := newCluster(), withMirror()
	p := cluster.pod(dns)
	p.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "airlift-pull"}}
	cluster.backingOff(p, mirrored, refused)
	o.Dir, o.Kubeconfig, o.Context = "site", "lab.conf", "lab"
	mentions(t, want(t, cluster.into(t, o), "pull-secret-missing"),
		"airlift secrets --cluster --namespace kube-system --dir site --kubeconfig lab.conf --context lab")
}

func TestSecrets(t *testing.T) {
	secret := func(host, password string) *corev1.Secret {
		return &corev1.Secret{Type: corev1.SecretTypeDockerConfigJson,
			Data: map[string][]byte{corev1.DockerConfigJsonKey: auth.DockerConfig(host, auth.Login{Username: "pull", Password: password})}}
	}
	for name, c := range map[string]struct {
		secret                        *corev1.Secret
		image, forbidden, want, words string
	}{
		"missing":          {nil, mirrored, "", "pull-secret-missing", "secrets --cluster --namespace kube-system"},
		"without the port": {secret("repo", "MARKED"), mirrored, "", "pull-secret-wrong", "no login that kubelet would use"},
		"refused":          {secret("repo:10000", "MARKED before"), mirrored, "", "pull-secret-wrong", "from this machine too"},
		"just renewed":     {secret("repo:10000", "MARKED"), mirrored, "", "pull-secret-wrong", "works now"},
		"unreadable":       {nil, mirrored, "airlift-pull", "pull-secret-wrong", "missing or wrong"},
		"another registry": {secret("other.example", "MARKED other"), "other.example/a:1", "", "pull-secret-wrong", `"mirror": false`},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, o := newCluster(), withMirror()
			cluster.secret, cluster.forbidden = c.secret, c.forbidden
			cluster.backingOff(cluster.pod(dns), c.image, refused)
			cluster.pod(dns).Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "airlift-pull"}}
			o.TestLogin = func(_ context.Context, login auth.Login, _ ref.Ref) error {
				if login.Password == "MARKED other" {
					t.Error("the mirror was shown another registry's login")
				}
				if login.Password != "MARKED" {
					return problem.New(problem.LoginRefused, "refused")
				}
				return nil
			}
			mentions(t, want(t, cluster.into(t, o), c.want), c.words)
		})
	}
}

func TestANodesSettingExplainsOnlyItsOwnPods(t *testing.T) {
	n, c := healthyNode(t), newCluster()
	n.remove(mirrorDir)
	c.backingOff(c.pod(dns), mirrored, unknownCA)
	mentions(t, want(t, c.into(t, n.into(withMirror())), "node-ca").Findings[0].Consequences, "pull-unknown-ca")

	c.backingOff(c.pod(controller), mirrored, unknownCA)
	mentions(t, want(t, c.into(t, n.into(withMirror())), "node-ca", "pull-unknown-ca").Findings[1], "node2", "!node1")
}
