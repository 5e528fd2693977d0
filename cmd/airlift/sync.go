package main

import (
	"context"
	"errors"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/airlift/airlift/cmd/internal/pipeline"
	"github.com/airlift/airlift/cmd/internal/steps"
)

var (
	namingSettings = []string{
		"to", "pull-from", "layout", "out", "lock", "pin",
		"secret-name", "no-pull-secret", "no-credentials", "helm-releases",
	}
	copySettings   = []string{"jobs", "limit-rate", "summary"}
	sourceSettings = []string{"source-mirror", "platform", "locked", "on-tag-moved", "no-signatures", "refresh-signatures"}
	// syncSettings are those of sync that don't depend on where the images come from.
	syncSettings = slices.Concat(namingSettings, []string{"share-push-login"}, mirrorSettings, copySettings,
		[]string{"add", "temp-dir", "repair", "shard", "node"}, probeSettings)
)

func checkFlag() cli.Flag {
	return &cli.BoolFlag{Name: "check", Usage: "write nothing, print what would be copied, and exit 3 if there is work"}
}

func (c *call) syncCommand() *cli.Command {
	return &cli.Command{
		Name:      "sync",
		ArgsUsage: "[INPUT...]",
		Usage:     "find the images, copy them to the mirror, and write the output folder",
		Description: "It ends by printing the commands that remain. " +
			"The push login comes from Docker's config, or from AIRLIFT_USERNAME and AIRLIFT_PASSWORD. " +
			"The login for the cluster comes from AIRLIFT_PULL_USERNAME and AIRLIFT_PULL_PASSWORD.",
		UsageText: "airlift sync --kubernetes-version v1.34.3 -f calico.yaml --to repo:10000/k8s\n" +
			"airlift sync --check",
		Flags:  append(c.settings(inputSettings, liveSettings, syncSettings, sourceSettings), checkFlag(), addFolderFlag()),
		Before: c.readConfig,
		Action: c.action(runSync),
	}
}

func runSync(ctx context.Context, c *call) error {
	run, err := c.startSync(ctx)
	if err != nil {
		return err
	}
	inv, err := run.GatherToCopy(ctx)
	if err != nil {
		return c.summarize(nil, err)
	}
	c.preflight(inv)
	outcome, err := run.Sync(ctx, inv, c.cli.Bool("check"))
	return c.endSync(ctx, outcome, err)
}

// startSync finds what would stop a sync or a load before it reads anything.
func (c *call) startSync(ctx context.Context) (*pipeline.Run, error) {
	if c.cli.Bool("check") || c.config.Shard != "" {
		if c.cli.Bool("node") || c.cli.Bool("cluster") {
			return nil, c.usageError("--check and --shard write no folder, so they can't go with --node or --cluster")
		}
		c.config.Node, c.config.Cluster = false, false
	}
	if c.dir() == "-" {
		return nil, c.usageError("only `rewrite` prints manifests with --out -")
	}
	c.prepareToAdd()
	run, err := c.newRun()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(run.RequireMirror(), c.checkSummary()); err != nil || !c.config.Cluster {
		return run, err
	}
	return run, checkCluster(ctx, c)
}

// endSync reports a sync or a load, and does what --node and --cluster ask for.
func (c *call) endSync(ctx context.Context, outcome *pipeline.Outcome, err error) error {
	c.printOutcome(outcome)
	check := c.cli.Bool("check")
	switch {
	case check || outcome == nil:
	case c.config.Shard != "" && err == nil:
		c.say("Shard %s is done. When all are, run once without --shard to check the whole and write the output folder.", c.config.Shard)
	case c.config.Shard != "":
	case err != nil:
		c.say("%s was not written.", c.dir())
	default:
		c.changed = true
		c.printFolder(outcome)
		err = c.setUpNodeAndCluster(ctx, outcome.Output)
		if err == nil {
			c.printNext(outcome, steps.Done{Mirror: true, Node: c.config.Node, Cluster: c.config.Cluster})
		}
	}
	err = c.summarize(outcome, err)
	if err == nil && check && (outcome.Drifted || tallyOf(outcome).Copied > 0) {
		return exitStatus(exitWork)
	}
	return err
}

func (c *call) setUpNodeAndCluster(ctx context.Context, out *pipeline.Output) error {
	if c.config.Node {
		if err := installNode(ctx, c, out); err != nil {
			return err
		}
	}
	if !c.config.Cluster {
		return nil
	}
	if out.HasSecrets() {
		if err := applySecrets(ctx, c, out); err != nil {
			return err
		}
	}
	return verifyCluster(ctx, c, out)
}
