package main

import (
	"context"
	"errors"
	"slices"

	"github.com/airlift/airlift/cmd/internal/outdir"
	"github.com/airlift/airlift/cmd/internal/pipeline"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/ref"
	"github.com/airlift/airlift/internal/text/shell"
	"github.com/airlift/airlift/internal/text/units"
	"github.com/airlift/airlift/verify"
)

// verifyFromCluster checks that every workload of a cluster could start on a new node with the link cut.
func verifyFromCluster(ctx context.Context, c *call) error {
	// airlift.yaml's other inputs are no part of the question, and may be out of reach.
	namespaces := c.config.FromNamespaces
	c.config.ForgetInputs()
	c.config.FromCluster, c.config.FromNamespaces, c.config.Add = true, namespaces, false
	c.config.Values, c.config.Set, c.config.ReleaseName, c.config.StaticPods = nil, nil, "", nil
	options, err := c.probeOptions()
	if err != nil {
		return err
	}
	run, err := c.newRun()
	if err != nil {
		return err
	}
	out, err := run.OpenMirror()
	if err != nil {
		return err
	}
	inv, err := run.Gather(ctx)
	if err != nil {
		return err
	}
	used, private, err := out.CheckUsed(ctx, inv)
	if err != nil {
		return err
	}
	c.printUsed(used)
	client, err := c.connectCluster()
	if err != nil {
		return err
	}
	pulls, unreadErr := pipeline.UpstreamPulls(ctx, client, inv, used, private)
	if len(pulls) > 0 {
		c.note("Testing the nodes' redirects, with probes in %s", options.Namespace)
	}
	redirects, probeErr := verify.Redirects(ctx, client, pulls, options)
	err = errors.Join(c.missingImages(out, used), unreadErr, probeErr, c.printRedirects(redirects))
	if err == nil {
		c.say("Every workload could start on a new node with the link cut, once `airlift node install` has set it up like the others.")
	}
	return err
}

func (c *call) printUsed(used []pipeline.UsedImage) {
	report(c, "used", used)
	counts := map[pipeline.Standing]int{}
	for _, image := range used {
		counts[image.Standing]++
		c.say("%-9s  %s", image.Standing, image.Image)
	}
	c.say("%d pulled from the mirror, %d named upstream but mirrored, %d missing.",
		counts[pipeline.InMirror], counts[pipeline.Mirrored], counts[pipeline.Missing])
}

// missingImages returns a failure for each image that a new node wouldn't find, with the command that mirrors them.
func (c *call) missingImages(out *pipeline.Output, used []pipeline.UsedImage) error {
	naming := out.Lock.Mirror.Naming
	command := c.addCommand(out)
	var errs []error
	var unmirrored []*problem.Error
	for _, image := range used {
		if image.Standing != pipeline.Missing {
			continue
		}
		failure := image.Failure.About(image.Image.String()).At(someOf(image.Workloads, namedNodes))
		switch {
		case out.NamesMirror(image.Image) || failure.Cause != problem.NotMirrored:
			errs = append(errs, failure)
		case naming.Redirected(image.Image) != naming.Relative(image.Image):
			failure.Why = "a redirect can't reach its place in the mirror, which is flattened or overridden"
			errs = append(errs, failure.Next("Give its pods the name %s, or sync with --layout path and no override.", naming.Pull(image.Image)))
		default:
			failure.Why = "pods name the upstream, and the mirror doesn't have the whole image"
			unmirrored, command = append(unmirrored, failure), command+" --image "+image.Image.String()
		}
	}
	for _, failure := range unmirrored {
		errs = append(errs, failure.Next("Where the upstream can be reached, run:\n  %s", command))
	}
	return errors.Join(errs...)
}

// addCommand starts a sync that adds to this mirror, and destroys no folder that is for another.
func (c *call) addCommand(out *pipeline.Output) string {
	mirror := out.Lock.Mirror
	command := "airlift sync --add --pin"
	flag := func(name, value string) { command += " --" + name + " " + shell.Path(value) }
	if c.dir() != outdir.Default {
		flag("out", c.dir())
	}
	if c.config.Lock != "" {
		flag("lock", c.config.Lock)
	}
	if out.Dir != "" { // The folder has the rest.
		return command
	}
	flag("to", string(mirror.Registry))
	if mirror.PullFrom != mirror.Registry {
		flag("pull-from", string(mirror.PullFrom)+"/")
	}
	if mirror.Layout != ref.LayoutPath {
		flag("layout", string(mirror.Layout))
	}
	for _, name := range networkSettings {
		for _, value := range c.cli.StringSlice(name) {
			flag(name, value)
		}
	}
	return command
}

// printRedirects returns one failure for each registry and reason, which names its nodes.
func (c *call) printRedirects(redirects []verify.RedirectReport) error {
	report(c, "redirects", append([]verify.RedirectReport{}, redirects...))
	passed, nodes := map[string]int{}, map[string]bool{}
	var registries []string
	var failures []*problem.Error
	for _, redirect := range redirects {
		nodes[redirect.Node] = true
		registries = append(registries, redirect.Registry)
		if redirect.Failure == nil {
			passed[redirect.Registry]++
		} else {
			failures = append(failures, redirect.Failure)
		}
	}
	for _, registry := range slices.Compact(slices.Sorted(slices.Values(registries))) {
		c.say("%s comes from the mirror on %d of %s.", registry, passed[registry], units.Count(len(nodes), "node"))
	}
	if !c.json {
		failures = foldPullFailures(&verify.ClusterReport{Failures: failures})
	}
	return joinFailures(failures)
}
