package main

import (
	"context"
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/airlift/airlift/cmd/internal/pipeline"
)

var bundleSettings = []string{"bundle", "split", "since", "carry", "carry-kubernetes", "sign-key"}

func (c *call) saveCommand() *cli.Command {
	return &cli.Command{
		Name:      "save",
		ArgsUsage: "[INPUT...]",
		Category:  airGapCommands,
		Usage:     "pack the images and the manifests into a bundle, for an air-gapped site",
		Description: "A bundle is an OCI layout in a tar, or in a folder if the path is one or ends in a slash. " +
			"It holds no login. An interrupted save resumes. " +
			"Its lock is also written beside it, as BUNDLE.lock, for a later --since. " +
			"A signing key's password comes from AIRLIFT_KEY_PASSWORD, COSIGN_PASSWORD or a prompt.",
		UsageText: "airlift save --kubernetes-version v1.34.3 calico.yaml --bundle site.tar\n" +
			"airlift save --kubernetes-version v1.34.3 --carry-kubernetes \\\n" +
			"  --carry /usr/bin/airlift --sign-key site.key --bundle site.tar --split 4GB\n" +
			"airlift save --kubernetes-version v1.34.4 calico.yaml \\\n" +
			"  --bundle update.tar --since site.tar.lock",
		Flags: c.settings(bundleSettings, []string{"lock", "temp-dir"},
			inputSettings, liveSettings, sourceSettings, copySettings, networkSettings),
		Before: c.readConfig,
		Action: c.action(runSave),
	}
}

func runSave(ctx context.Context, c *call) error {
	if c.config.Lock == "" && c.config.Bundle != "" {
		c.config.Lock = pipeline.BundleLock(c.config.Bundle)
	}
	options := c.options()
	options.ForAnyMirror, options.Airlift = true, thisBuild().Version
	var err error
	options.SignKey, err = c.readSignKey(ctx)
	if err != nil {
		return err
	}
	run, err := pipeline.New(options)
	if err == nil {
		err = errors.Join(run.RequireBundle(), c.checkSummary())
	}
	if err != nil {
		return err
	}
	inv, err := run.GatherToCopy(ctx)
	if err != nil {
		return c.summarize(nil, err)
	}
	c.preflight(inv)
	outcome, saved, err := run.Save(ctx, inv)
	c.stderr.endProgress()
	if outcome != nil {
		c.printImages(outcome)
	}
	if err != nil {
		return c.summarize(outcome, err)
	}
	c.printSaved(saved, len(inv.Images), outcome.LockFile, options.SignKey)
	return c.summarize(outcome, nil)
}
