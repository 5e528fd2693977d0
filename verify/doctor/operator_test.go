package doctor

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (c *testCluster) degraded(name, reason, message string) {
	status := tigeraStatus{Metadata: metav1.ObjectMeta{Name: name}}
	status.Status.Conditions = []metav1.Condition{
		{Type: "Available", Status: metav1.ConditionFalse},
		{Type: "Degraded", Status: metav1.ConditionTrue, Reason: reason, Message: message},
	}
	c.operator = append(c.operator, status)
}

func TestADegradedOperatorIsWhyThereIsNoCNI(t *testing.T) {
	c := newCluster()
	c.podSubnet = ""
	c.remove("calico")
	for node := range c.nodes {
		c.notReady(node, corev1.ConditionFalse, "NetworkReady=false reason:NetworkPluginNotReady")
	}
	c.degraded("calico", "ResourceNotFound", "Waiting for enabled IP pools to be created")
	c.degraded("ippools", "ResourceReadError", "error filling IP pool defaults: kubeadm configuration is missing required podSubnet field")
	finding := want(t, c.into(t, withMirror()), "operator-degraded").Findings[0]
	mentions(t, finding, "ippools as degraded", "edit configmap kubeadm-config", "!Apply a CNI")
	mentions(t, finding.Consequences, "Waiting for enabled IP pools", "no CNI config")
}

func TestAnOperatorThatReportsAFailedPullIsNotTheCause(t *testing.T) {
	c := newCluster()
	agent := c.pods[0]
	c.backingOff(agent, "repo:10000/k8s/calico/cni:v3.11.2", "not found")
	c.degraded("calico", "PodFailure", "Pod calico-system/"+agent.Name+" failed to pull container image")
	want(t, c.into(t, withMirror()), "pull-not-mirrored")
}
