package main

import (
	"cmp"
	"context"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/urfave/cli/v2"
)

// `make dist` sets these. Any other build takes them from what the go command recorded.
var version, commit string

func (c *call) versionCommand() *cli.Command {
	return &cli.Command{
		Name:      "version",
		Category:  setupCommands,
		Usage:     "print the version and the commit",
		UsageText: "airlift version",
		Action:    c.action(runVersion),
	}
}

type build struct {
	Version  string `json:"version"`
	Commit   string `json:"commit"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func thisBuild() build {
	b := build{Version: version, Commit: commit, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		b.Version = cmp.Or(b.Version, strings.Trim(info.Main.Version, "()"))
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				b.Commit = cmp.Or(b.Commit, setting.Value)
			}
		}
		// `go install …@COMMIT` records the commit only as the end of a pseudo-version.
		if parts := strings.Split(info.Main.Version, "-"); len(parts) >= 3 {
			b.Commit = cmp.Or(b.Commit, parts[len(parts)-1])
		}
	}
	b.Version, b.Commit = cmp.Or(b.Version, "devel"), cmp.Or(b.Commit, "unknown")
	return b
}

func runVersion(_ context.Context, c *call) error {
	b := thisBuild()
	report(c, "build", b)
	c.say("airlift %s (commit %s, %s, %s)", b.Version, b.Commit, b.Go, b.Platform)
	return nil
}
