package main

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/airlift/airlift/cmd/internal/steps"
	"github.com/airlift/airlift/internal/text/units"
)

func (c *call) serveCommand() *cli.Command {
	return &cli.Command{
		Name:     "serve",
		Category: airGapCommands,
		Usage:    "be a read-only registry for a bundle, where the site has none",
		Description: "With --to, the name that nodes reach it by, it also writes the output folder. " +
			"It generates a certificate unless one is given, and keeps it for the next start. " +
			"If AIRLIFT_PULL_USERNAME and AIRLIFT_PULL_PASSWORD are set, it requires that login, and keeps it too. " +
			"Name its own host with --plain-http to serve without TLS. Ctrl-C stops it.",
		UsageText: "airlift serve --bundle site.tar --listen :5000 --to bastion.example:5000",
		Flags:     c.settings([]string{"bundle", "listen", "tls-cert", "tls-key"}, namingSettings, networkSettings),
		Before:    c.readConfig,
		Action:    c.action(runServe),
	}
}

func runServe(ctx context.Context, c *call) error {
	if c.config.Listen == "" {
		return c.usageError("no address is named: pass --listen, such as --listen :5000")
	}
	c.config.Add, c.config.Locked = false, false // The folder describes what is served, and nothing else.
	run, err := c.newRun()
	if err != nil {
		return err
	}
	b, inv, err := run.OpenBundle(ctx)
	if err != nil {
		return err
	}
	defer b.Close()
	server, err := run.Serve(ctx, b, inv)
	if err != nil {
		return err
	}
	c.changed = true
	report(c, "url", server.URL)
	if server.CAFile != "" {
		report(c, "caFile", server.CAFile)
		c.say("Its CA is in %s.", server.CAFile)
	}
	if server.Output != nil {
		c.printFolder(&server.Outcome)
		c.printNext(&server.Outcome, steps.Done{Mirror: true})
		c.say("")
	}
	ready := c.say
	if c.json { // The document comes at the end.
		ready = c.note
	}
	if server.User == "" {
		ready("Anyone who can reach it can pull.")
	} else {
		ready("It requires the login of %s.", server.User)
	}
	ready("Serving %s on %s until Ctrl-C.", units.Count(len(b.Lock.Images), "image"), server.URL)
	stop := context.AfterFunc(ctx, func() { c.note("Waiting for the pulls in flight. Press Ctrl-C again to cut them off.") })
	defer stop()
	return server.Run(ctx)
}
