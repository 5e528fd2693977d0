package main

import (
	"cmp"
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/airlift/airlift/cmd/internal/pipeline"
	"github.com/airlift/airlift/internal/kube"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/verify"
)

const (
	defaultProbeNamespace = "kube-system"
	defaultProbeNodes     = 10
	defaultProbeTimeout   = "10m"
)

func (c *call) connectCluster() (*kube.Client, error) {
	return pipeline.ConnectCluster(c.config)
}

func (c *call) probeOptions() (verify.ClusterOptions, error) {
	options := verify.ClusterOptions{
		Namespace:              cmp.Or(c.config.ProbeNamespace, defaultProbeNamespace),
		NodeSelector:           c.config.NodeSelector,
		Parallel:               cmp.Or(c.config.ProbeNodes, defaultProbeNodes),
		SkipOtherArchitectures: c.config.SkipOtherArchitectures,
	}
	var err error
	if options.Timeout, err = time.ParseDuration(cmp.Or(c.config.ProbeTimeout, defaultProbeTimeout)); err != nil || options.Timeout <= 0 {
		return options, problem.BadInput("%q is not a length of time", c.config.ProbeTimeout).At("--probe-timeout").
			Next("Write it with a unit, such as 90s or 20m.")
	}
	if _, err := labels.Parse(options.NodeSelector); err != nil {
		return options, problem.BadInput("this is not a label selector: %v", err).At("--node-selector").
			Next("Write it as for `kubectl get nodes -l`, such as kubernetes.io/arch=amd64.")
	}
	if len(validation.IsDNS1123Label(options.Namespace)) > 0 {
		return options, problem.BadInput("%q is not a namespace's name", options.Namespace).At("--probe-namespace").
			Next("`kubectl get namespaces` lists them.")
	}
	return options, nil
}

// checkCluster fails early, before any copy, if the kubeconfig or the settings are unusable.
func checkCluster(ctx context.Context, c *call) error {
	if _, err := c.probeOptions(); err != nil {
		return err
	}
	client, err := c.connectCluster()
	if err != nil {
		return err
	}
	return client.Ping(ctx)
}

// verifyCluster has every node pull every image, and prints nodes against images.
func verifyCluster(ctx context.Context, c *call, out *pipeline.Output) error {
	options, err := c.probeOptions()
	if err != nil {
		return err
	}
	client, err := c.connectCluster()
	if err != nil {
		return err
	}
	options.TestLogin = out.TestLogin
	options.Progress = func(node verify.NodeReport, done, total int) {
		c.note("  %s: %d of %d pulled (node %d of %d)", node.Name, countPulls(verify.Passed, node),
			len(node.Pulls)-countPulls(verify.Skipped, node), done, total)
	}
	c.note("Having the nodes of %s pull, with probes in %s", client.Server(), options.Namespace)
	result, err := verify.Cluster(ctx, client, out.Lock, options)
	if err != nil {
		return err
	}
	c.warn(result.Warnings...)
	report(c, "cluster", result)
	printCluster(c.text(), result, out.Lock.Mirror.PullFrom)
	failures := result.Failures
	if !c.json {
		failures = foldPullFailures(result)
	}
	return joinFailures(failures)
}

func joinFailures(failures []*problem.Error) error {
	var errs []error
	for _, failure := range failures {
		errs = append(errs, failure)
	}
	return errors.Join(errs...)
}
