package main

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/airlift/airlift/internal/problem"
)

func (c *call) loadCommand() *cli.Command {
	return &cli.Command{
		Name:     "load",
		Category: airGapCommands,
		Usage:    "copy a bundle's images to the mirror, and write the output folder",
		Description: "It does all that sync does, and needs no network but the mirror. " +
			"A tar or its parts are read in place.",
		UsageText: "airlift load --bundle site.tar --to repo:10000/k8s",
		Flags: append(
			c.settings([]string{"bundle", "verify-key", "no-signatures", "on-tag-moved", "strict"}, syncSettings),
			checkFlag(),
		),
		Before: c.readConfig,
		Action: c.action(runLoad),
	}
}

func runLoad(ctx context.Context, c *call) error {
	c.config.Locked = false // The bundle's own lock takes that place.
	run, err := c.startSync(ctx)
	if err != nil {
		return err
	}
	c.warnOfUnreadUpdates()
	b, inv, err := run.OpenBundle(ctx)
	if err != nil {
		return c.summarize(nil, err)
	}
	defer b.Close()
	c.preflight(inv)
	outcome, err := run.Load(ctx, b, inv, c.cli.Bool("check"))
	if err == nil && outcome.Output != nil {
		c.printCarried(b.Lock.Files)
	}
	return c.endSync(ctx, outcome, err)
}

// warnOfUnreadUpdates is for a command that takes its one bundle from airlift.yaml.
func (c *call) warnOfUnreadUpdates() {
	if len(c.config.Updates) > 0 && !c.cli.IsSet("bundle") {
		c.warn(problem.Warning{
			Where: "updates", Why: "only `serve` reads this setting, so this run leaves the updates out",
			Fix: "Run this again for each of them in turn, with --bundle.",
		})
	}
}
