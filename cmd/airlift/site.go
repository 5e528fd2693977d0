package main

import (
	"cmp"
	"path/filepath"

	"github.com/airlift/airlift/cmd/internal/pipeline"
	"github.com/airlift/airlift/internal/lock"
)

const defaultDir = "airlift-out"

// dir is the output folder, whether the command makes it or works from it.
func (c *call) dir() string { return cmp.Or(c.cli.String("dir"), c.config.Out, defaultDir) }

func (c *call) lockFile() string { return cmp.Or(c.config.Lock, filepath.Join(c.dir(), lock.Name)) }

// openSite reads the lock, and the CA and the pull login that nodes get.
func (c *call) openSite() (*pipeline.Site, error) {
	site, err := pipeline.OpenSite(c.config, c.dir(), c.lockFile(), c.notice)
	if err == nil {
		c.warn(site.Warnings...)
	}
	return site, err
}

func (c *call) notice(text string) { c.note("  %s", text) }
