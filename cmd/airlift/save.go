package main

import (
	"context"
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/airlift/airlift/cmd/internal/pipeline"
	"github.com/airlift/airlift/internal/text/shell"
	"github.com/airlift/airlift/internal/text/units"
)

func (c *call) saveCommand() *cli.Command {
	return &cli.Command{
		Name:      "save",
		ArgsUsage: "[INPUT...]",
		Category:  airGapCommands,
		Usage:     "pack the images and the manifests into a bundle, for an air-gapped site",
		Description: "A bundle is an OCI layout in a tar, or in a folder if the path is one or ends in a slash. " +
			"It holds no login. An interrupted save resumes. " +
			"Its lock is also written beside it, as BUNDLE.lock, for a later --since.",
		UsageText: "airlift save --kubernetes-version v1.34.3 calico.yaml --bundle site.tar --split 4GB\n" +
			"airlift save --kubernetes-version v1.34.4 calico.yaml --bundle update.tar --since site.tar.lock",
		Flags: c.settings([]string{"bundle", "split", "since", "lock", "temp-dir"},
			inputSettings, sourceSettings, copySettings, networkSettings),
		Before: c.readConfig,
		Action: c.action(runSave),
	}
}

func runSave(ctx context.Context, c *call) error {
	if c.config.Lock == "" && c.config.Bundle != "" {
		c.config.Lock = pipeline.BundleLock(c.config.Bundle)
	}
	options := c.options()
	options.ForAnyMirror = true
	run, err := pipeline.New(options)
	if err == nil {
		err = errors.Join(run.RequireBundle(), c.checkSummary())
	}
	if err != nil {
		return err
	}
	inv, err := run.Gather(ctx)
	if err != nil {
		return c.summarize(nil, err)
	}
	c.preflight(inv)
	outcome, saved, err := run.Save(ctx, inv)
	c.stderr.endProgress()
	if outcome != nil {
		report(c, "images", outcome.Images)
	}
	if err != nil {
		return c.summarize(outcome, err)
	}
	report(c, "bundle", struct {
		Files []string `json:"files"`
		Size  int64    `json:"size"`
		Lock  string   `json:"lock"`
	}{saved.Files, saved.Size, outcome.LockFile})
	c.say("Saved %s (%s). Carry across, with airlift itself:", units.Count(len(inv.Images), "image"), units.Size(saved.Size))
	for _, file := range saved.Files {
		c.say("  %s", file)
	}
	c.say("Keep %s here, for a later --since.\n\nNext:\n  # On the far side, with your registry's name:\n  airlift load --bundle %s --to REGISTRY",
		outcome.LockFile, shell.Path(c.config.Bundle))
	return c.summarize(outcome, nil)
}
