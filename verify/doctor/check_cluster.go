package doctor

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/text/shell"
)

// A pod that is merely not ready yet gets this long.
const startingTime = 2 * time.Minute

var systemNamespaces = []string{metav1.NamespaceSystem, "calico-system", "calico-apiserver", "tigera-operator", "kube-flannel"}

func clusterUnreadable(f *facts) []suspect {
	failure := f.cluster.failure
	if failure == nil {
		return nil
	}
	s := suspect{Finding: Finding{Check: "cluster-unreadable", Confidence: Certain, Cause: "the cluster's nodes and pods can't be read",
		Evidence: []Evidence{{"address", failure.Where, tidy(failure.Why)}}, Fix: failure.Fix, Commands: []string{"kubectl get nodes"}}}
	if failure.Cause == problem.Unreachable {
		s.Cause = "the API server doesn't answer"
		s.Fix += " If `kubeadm init` timed out, look at a control-plane node."
		s.Commands = []string{f.airlift("doctor --node"), f.airlift("node check"), "journalctl -u kubelet"}
		if f.node != nil {
			s.follows = f.node.state(nodeDown, noPause)
		}
	}
	return []suspect{s}
}

// failingStaticPods blames a static pod for its node's other failures: kubelet runs it with no help
// from the cluster, so they can't be the reason for it, while they may well depend on it.
func failingStaticPods(f *facts) []suspect {
	unready := f.cluster.unready()
	var found []suspect
	for _, p := range unready {
		if _, reason := p.crashed(); reason == "" || !p.static() {
			continue
		}
		name, node := strings.TrimSuffix(p.Name, "-"+p.node()), p.node()
		s := suspect{follows: []state{p.down(), {nodeDown, node}}, leadsTo: []state{p.down()}, Finding: Finding{
			Check: "static-pod", Confidence: Certain, Cause: "the static pod " + name + " fails on " + node,
			Evidence: []Evidence{p.evidence(p.status())},
			Fix:      "Read its log on " + node + " itself, and repair its manifest in /etc/kubernetes/manifests or the config that it mounts.",
			Commands: []string{"crictl logs $(crictl ps -a -q -l --name " + shell.Quote(p.Spec.Containers[0].Name) + ")"},
		}}
		others := slices.DeleteFunc(slices.Clone(unready), func(other pod) bool { return other.node() != node || other.Pod == p.Pod })
		switch {
		case name == "kube-scheduler":
			s.leadsTo = append(s.leadsTo, state{kind: unscheduled})
		case name != "kube-controller-manager":
			s.leadsTo = append(s.leadsTo, state{nodeDown, node})
			if len(others) > 0 {
				s.Confidence = Likely
				s.Evidence = append(s.Evidence, Evidence{"node", node, fmt.Sprintf("has %d of the cluster's %d failing pods", len(others)+1, len(unready))})
			}
		}
		if name == "nginx-proxy" || name == "haproxy" {
			s.Cause += ", and it is that node's way to the API server"
		}
		at := len(found)
		if name == "etcd" {
			// The API server needs etcd, not the other way round.
			at = 0
		}
		found = slices.Insert(found, at, s)
	}
	return found
}

func nodeEvidence(node corev1.Node) []Evidence {
	return []Evidence{{"node", node.Name, "NotReady: " + tidy(readiness(node).Message)}}
}

func silentNodes(f *facts) []suspect {
	var found []suspect
	for _, node := range f.cluster.nodes {
		if readiness(node).Status == corev1.ConditionUnknown {
			found = append(found, suspect{follows: statesOf(node.Name, nodeDown), leadsTo: statesOf(node.Name, nodeDown, notReady), Finding: Finding{
				Check: "node-silent", Confidence: Certain, Cause: "kubelet has stopped reporting to the API server", Evidence: nodeEvidence(node),
				Fix: "On each node named, check that kubelet runs and can reach the API server.", Commands: []string{"journalctl -u kubelet"}}})
		}
	}
	return found
}

var networkWords = regexp.MustCompile(`(?i)NetworkPluginNotReady|NetworkReady=false|cni (config|plugin)`)

func networkNotReady(f *facts) []suspect {
	var found []suspect
	for _, node := range f.cluster.nodes {
		if ready := readiness(node); ready.Status != corev1.ConditionFalse || !networkWords.MatchString(ready.Message) {
			continue
		}
		s := suspect{follows: statesOf(node.Name, noConfig, noAgent, nodeDown), leadsTo: statesOf(node.Name, notReady, noNetwork),
			Finding: f.noCNI("nodes have no CNI config, so they stay NotReady", nodeEvidence(node)[0])}
		if slices.ContainsFunc(f.cluster.pods, func(p pod) bool { return p.node() == node.Name && p.isAgent() && p.ready() }) {
			s.Fix, s.Commands = "The CNI's pod runs there, so the runtime may read another folder than it writes. "+
				"Look at each node named.", []string{f.airlift("doctor --node")}
		}
		found = append(found, s)
	}
	return found
}

func otherNotReady(f *facts) []suspect {
	var found []suspect
	for _, node := range f.cluster.nodes {
		if ready := readiness(node); ready.Status == corev1.ConditionFalse && !networkWords.MatchString(ready.Message) {
			found = append(found, suspect{follows: statesOf(node.Name, nodeDown), leadsTo: statesOf(node.Name, nodeDown, notReady), Finding: Finding{
				Check: "node-not-ready", Confidence: Possible, Cause: "kubelet reports its node NotReady", Evidence: nodeEvidence(node),
				Fix: "Read the logs of kubelet and of the runtime on each node named.", Commands: []string{"journalctl -u kubelet"}}})
		}
	}
	return found
}

func failingAgents(f *facts) []suspect {
	var found []suspect
	for _, p := range f.cluster.unready() {
		if p.isAgent() {
			s := f.failingPod(p)
			s.Check, s.Cause = "cni-pod-failing", "the CNI's own pod is not ready"
			s.leadsTo = append(s.leadsTo, statesOf(p.node(), noAgent, noNetwork)...)
			found = append(found, s)
		}
	}
	return found
}

func failingPods(f *facts) []suspect {
	var found []suspect
	for _, p := range f.cluster.unready() {
		// These are findings or consequences already.
		if _, reason := p.crashed(); p.isAgent() || len(p.failedPulls()) > 0 || p.static() && reason != "" {
			continue
		}
		found = append(found, f.failingPod(p))
	}
	return found
}

// Some schedulers don't name the taint that a NotReady node has.
var waitsForNode = regexp.MustCompile(`taint|were not ready`)

// failingPod is the last resort for a pod, and lists what would explain it better.
func (f *facts) failingPod(p pod) suspect {
	_, crash := p.crashed()
	s := suspect{follows: []state{p.down()}, leadsTo: []state{p.down()}, Finding: Finding{
		Check: "pod-failing", Confidence: Possible, Cause: "pods are not ready", Evidence: []Evidence{p.evidence(p.status())},
		Fix: "Read the pod's own account.", Commands: []string{p.logs()}}}
	s.quiet = !slices.Contains(systemNamespaces, p.Namespace) && !p.isAgent() ||
		crash == "" && f.cluster.now.Sub(p.CreationTimestamp.Time) < startingTime
	if !f.failsElsewhere(p) {
		s.follows = append(s.follows, state{nodeDown, p.node()})
	}
	switch message := p.condition(corev1.PodScheduled).Message; {
	case p.Spec.NodeName == "":
		if message == "" {
			s.follows = append(s.follows, state{kind: unscheduled})
		}
		for _, node := range f.cluster.nodes {
			if message == "" || waitsForNode.MatchString(message) {
				s.follows = append(s.follows, state{notReady, node.Name})
			}
		}
		// Waiting for a node is never a cause: either a node explains it, or the wait is over.
		tainted := slices.ContainsFunc(f.cluster.nodes, func(node corev1.Node) bool { return len(node.Spec.Taints) > 0 })
		s.quiet = s.quiet || strings.Contains(message, "not-ready") || waitsForNode.MatchString(message) && !tainted
	case p.creating():
		if !p.Spec.HostNetwork {
			s.follows = append(s.follows, state{noNetwork, p.node()})
		}
	case len(p.failedPulls()) == 0:
		if strings.HasPrefix(p.Name, "calico-") {
			s.follows = append(s.follows, state{kind: calicoCrashes})
		}
		if !p.Spec.HostNetwork || p.isAgent() && crash == "" {
			s.follows = append(s.follows, state{kind: misrouted})
		}
		if !p.Spec.HostNetwork {
			s.follows = append(s.follows, state{noNetwork, p.node()})
		}
	}
	return s
}

// failsElsewhere reports whether a twin of the pod crashes on a node that has no trouble of its own,
// in which case this pod's node is not the reason.
func (f *facts) failsElsewhere(p pod) bool {
	if _, crash := p.crashed(); crash == "" || p.owner() == "" {
		return false
	}
	troubled := func(node string) bool {
		return slices.ContainsFunc(f.cluster.pods, func(other pod) bool { return other.static() && other.node() == node && !other.ready() })
	}
	return slices.ContainsFunc(f.cluster.pods, func(twin pod) bool {
		if twin.ready() || twin.node() == p.node() || twin.owner() != p.owner() {
			return false
		}
		_, crash := twin.crashed()
		return crash != "" && !troubled(twin.node())
	})
}

func blockedDrains(f *facts) []suspect {
	cordoned := func(p pod) bool {
		return slices.ContainsFunc(f.cluster.nodes, func(node corev1.Node) bool { return node.Name == p.node() && node.Spec.Unschedulable })
	}
	var found []suspect
	for _, budget := range f.cluster.budgets {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil || budget.Status.DisruptionsAllowed > 0 {
			continue
		}
		name := budget.Namespace + "/" + budget.Name
		s := suspect{Finding: Finding{Check: "budget-blocks-drain", Confidence: Certain,
			Cause: "the disruption budget " + name + " allows no eviction, so a drain hangs",
			Evidence: []Evidence{{"object", "PodDisruptionBudget " + name,
				fmt.Sprintf("wants %d healthy pods, and has %d", budget.Status.DesiredHealthy, budget.Status.CurrentHealthy)}},
			Fix:      "Run another replica, or loosen the budget.",
			Commands: []string{"kubectl -n " + shell.Quote(budget.Namespace) + " edit poddisruptionbudget " + shell.Quote(budget.Name)}}}
		var scheduled, draining bool
		for _, p := range f.cluster.pods {
			if p.Namespace != budget.Namespace || !selector.Matches(labels.Set(p.Labels)) {
				continue
			}
			// An eviction looks at no budget for a pod that is still Pending.
			running := p.Status.Phase == corev1.PodRunning
			scheduled, draining = scheduled || running, draining || running && cordoned(p)
			if !p.ready() && p.DeletionTimestamp == nil {
				s.follows, s.Evidence = append(s.follows, p.down()), append(s.Evidence, p.evidence(p.status()))
			}
		}
		// A budget that is tight on purpose is no fault until a drain waits on it.
		if draining || scheduled && len(s.follows) > 0 {
			found = append(found, s)
		}
	}
	return found
}
