package main

import (
	"slices"
	"strings"

	"github.com/airlift/airlift/cmd/internal/pipeline"
	"github.com/airlift/airlift/cmd/internal/steps"
)

// printNext prints the commands that this run has made necessary. The JSON report has those of a
// whole install, as the folder's INSTALL.md does.
func (c *call) printNext(outcome *pipeline.Outcome, done steps.Done) {
	run := outcome.Next
	run.Done = done
	all := run.Steps()
	whole := steps.Script(all, func(step steps.Step) bool { return step.Install })
	report(c, "next", slices.DeleteFunc(whole, func(line string) bool { return strings.HasPrefix(line, "#") }))
	if needed := steps.Script(all, func(step steps.Step) bool { return step.Needed }); len(needed) > 0 {
		c.say("\nNext:\n  %s", strings.Join(needed, "\n  "))
	}
}
