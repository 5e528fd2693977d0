package verify

import (
	"context"
	"strings"

	"github.com/airlift/airlift/internal/kube"
	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/problem"
)

// RunningImage is an image of a running cluster, with the platforms that the mirror has of it.
type RunningImage struct {
	lock.Image
	// Nodes have pods of it now.
	Nodes map[string]bool
}

// Platforms returns a failure for each image and node that the mirror has no build for. It follows
// the rules of Cluster, but skips no node that has a pod of the image.
func Platforms(
	ctx context.Context, client *kube.Client, images []RunningImage, options ClusterOptions,
) ([]*problem.Error, error) {
	nodes, err := selectNodes(ctx, client, options.NodeSelector)
	if err != nil {
		return nil, err
	}
	run := clusterRun{options: options, nodes: nodes}
	var failures []*problem.Error
	for _, image := range images {
		if len(image.Platforms) == 0 {
			continue
		}
		for i := range nodes {
			node := &nodes[i]
			runsThere := image.Nodes[node.Name]
			if buildFit(image.Image, node) == fits || !runsThere && run.fit(image.Image, node) == notMeant {
				continue
			}
			system, arch := nodePlatform(node)
			failure := problem.New(problem.WrongPlatform, "the mirror has no build for %s/%s, only: %s",
				system, arch, strings.Join(image.Platforms, ", "))
			failures = append(failures, failure.About(image.Source.String()).At(node.Name).
				Next("Sync it with no --platform, or with the node's too. "+
					"If its pods never go to such a node, pass --skip-other-architectures."))
		}
	}
	return failures, nil
}
