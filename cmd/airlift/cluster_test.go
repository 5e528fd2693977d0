package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/airlift/airlift/cmd/internal/config"
	"github.com/airlift/airlift/internal/kube/kubetest"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/ref"
	"github.com/airlift/airlift/verify"
)

func TestLargeClusterIsPrintedInFewLines(t *testing.T) {
	result := &verify.ClusterReport{Secrets: []verify.SecretReport{{Namespace: "shop", Name: "pull", Status: verify.Passed}}}
	for i := range 200 {
		node := verify.NodeReport{Name: fmt.Sprint("n", i)}
		for j, pull := range []verify.PullReport{
			{Image: ref.MustParse("repo:1/pause:1"), Status: verify.Passed},
			{Image: ref.MustParse("repo:1/shop:1"), Status: verify.Passed, Namespaces: []string{"shop"}},
		} {
			if i == 7 {
				pull.Status, pull.Cause = verify.Failed, problem.UnknownCA
			} else if i >= 100 && j == 1 {
				pull.Status, pull.Cause = verify.Failed, problem.WrongPlatform
			}
			if pull.Status == verify.Failed {
				result.Failures = append(result.Failures, problem.New(pull.Cause, "%s", pull.Cause).About(pull.Image.String()).At(node.Name))
			}
			node.Pulls = append(node.Pulls, pull)
		}
		result.Nodes = append(result.Nodes, node)
	}
	var got strings.Builder
	printCluster(&got, result)
	for _, failure := range foldPullFailures(result) {
		fmt.Fprintln(&got, failure)
	}
	const want = `
IMAGE           PULLED WITH     n0 and 98 more  n7            n100 and 99 more
repo:1/pause:1  no secret       ok              ✗ unknown-ca  ok
repo:1/shop:1   secret in shop  ok              ✗ unknown-ca  ✗ wrong-platform

SECRET     AT THE MIRROR
shop/pull  ok

Pulls on 200 nodes: 298 passed, 102 failed, 0 skipped.
every image: on n7: unknown-ca
repo:1/shop:1: on n100, n101, n102, n103, n104 and 95 more: wrong-platform
`
	if got.String() != want {
		t.Errorf("got %s", &got)
	}
}

func TestClusterIsCheckedBeforeAnyCopy(t *testing.T) {
	server := kubetest.New(t)
	check := func(settings config.Config) error {
		settings.Kubeconfig = server.Kubeconfig
		return checkCluster(t.Context(), &call{config: settings})
	}
	if err := check(config.Config{}); err != nil {
		t.Error(err)
	}
	for _, settings := range []config.Config{{ProbeTimeout: "5"}, {NodeSelector: "a b c"}, {ProbeNamespace: "../x"}, {Context: "other"}} {
		if err := check(settings); !problem.Is(err, problem.Input) {
			t.Errorf("got %v", err)
		}
	}
	server.Refuse = func(*http.Request) (int, string) { return http.StatusUnauthorized, "Unauthorized" }
	if err := check(config.Config{}); !problem.Is(err, problem.Refused) {
		t.Errorf("got %v", err)
	}
}
