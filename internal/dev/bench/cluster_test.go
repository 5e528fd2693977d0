package bench

import (
	"fmt"
	"strings"
	"testing"

	"github.com/airlift/airlift/internal/kube/kubetest"
)

// BenchmarkMemoryCluster reads 50,000 pods of about 5 kB each. In one case they are replicas of 5,000
// Deployments, and in the other each is a workload of its own.
func BenchmarkMemoryCluster(b *testing.B) {
	const pods, mostMB = 50_000, 300
	for name, replicas := range map[string]int{"replicas": 10, "bare-pods": 1} {
		b.Run(name, func(b *testing.B) {
			cluster := kubetest.New(b)
			for i := range pods {
				app := i / replicas
				spec := fmt.Sprintf(`"containers":[{"name":"app","image":"quay.io/team/app%d:1","args":["--id=%d"],"env":[%s]}]`,
					app%3000, app, strings.Repeat(`{"name":"SETTING","value":"some value of common length"},`, 9)+`{"name":"LAST"}`)
				owner := ""
				if replicas > 1 {
					owner = fmt.Sprintf(`"ownerReferences":[{"kind":"Deployment","name":"app%d","controller":true}],`, app)
				}
				if replicas > 1 && i%replicas == 0 {
					cluster.Workloads["deployments"] = append(cluster.Workloads["deployments"],
						fmt.Sprintf(`{"metadata":{"name":"app%d","namespace":"n"},"spec":{"template":{"spec":{%s}}}}`, app, spec))
				}
				cluster.Workloads["pods"] = append(cluster.Workloads["pods"], fmt.Sprintf(
					`{"metadata":{"name":"pod%d","namespace":"n",%s"annotations":{"a":%q}},"spec":{"nodeName":"node%d",%s},`+
						`"status":{"containerStatuses":[{"name":"app","imageID":"quay.io/team/app%d@sha256:%064d"}]}}`,
					i, owner, strings.Repeat("x", 4000), i%500, spec, app%3000, app%3000))
			}
			p := newPlace(b)
			peak := p.peakMB(p.airlift("images", "--from-cluster", "--kubeconfig", cluster.Kubeconfig))
			b.ReportMetric(peak, "peak-MB")
			if peak > mostMB {
				b.Errorf("it took %.0f MB, and may take %d", peak, mostMB)
			}
		})
	}
}
