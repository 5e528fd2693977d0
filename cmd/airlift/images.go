package main

import (
	"context"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/airlift/airlift/cmd/internal/pipeline"
	"github.com/airlift/airlift/internal/inventory"
)

func imagesCommand() command {
	return command{
		name: "images", args: "[INPUT...]",
		usage:    "print every image that the inputs name or imply",
		about:    "Each image is printed once, fully qualified and sorted. Values that may be images are reported on stderr as suspects.",
		example:  "airlift images --kubernetes-version v1.34.3 calico.yaml\nairlift images --why ./manifests\nairlift images --bundle site.tar",
		flags:    []cli.Flag{&cli.BoolFlag{Name: "why", Usage: "add each use's file, line, object and rule"}},
		settings: slices.Concat(inputSettings, []string{"bundle", "source-mirror"}, networkSettings),
		run:      runImages,
	}
}

func runImages(ctx context.Context, c *call) error {
	inv, err := imagesInventory(ctx, c)
	if err != nil {
		return err
	}
	report(c, "images", inv.Images)
	report(c, "suspects", append([]inventory.Suspect{}, inv.Suspects...))
	for _, image := range inv.Images {
		c.say("%s", image.Ref)
		for _, site := range image.Sites {
			if c.cli.Bool("why") {
				c.say("  %s  (%s)", strings.TrimSpace(pipeline.Place(site)+"  "+site.Object), site.Rule)
			}
		}
	}
	return nil
}

func imagesInventory(ctx context.Context, c *call) (*inventory.Inventory, error) {
	// A bundle that only airlift.yaml names is where `save` will write.
	if !c.cli.IsSet("bundle") && (c.hasInputs() || c.config.Bundle == "") {
		return c.gather(ctx)
	}
	if slices.ContainsFunc([]string{"file", "image", "kubernetes-version", "calico"}, c.cli.IsSet) {
		return nil, usageError([]string{c.name}, "--bundle lists a bundle, and takes no other inputs")
	}
	run, err := c.newRun()
	if err != nil {
		return nil, err
	}
	b, inv, err := run.OpenBundle(ctx)
	if err != nil {
		return nil, err
	}
	return inv, b.Close()
}
