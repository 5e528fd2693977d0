package main

import (
	"slices"
	"strings"

	"github.com/airlift/airlift/verify/doctor"
)

// A big cluster shows one fault on hundreds of pods. The JSON report has them all.
const mostEvidence = 6

func printDiagnosis(c *call, result doctor.Report) {
	for i, finding := range result.Findings {
		blame := "not the mirror"
		if finding.Mirror {
			blame = "about the mirror"
		}
		c.say("%d. %s", i+1, finding.Cause)
		c.say("   %s; %s [%s]", finding.Confidence, blame, finding.Check)
		c.say("   Evidence:")
		printEvidence(c, "     ", finding.Evidence, mostEvidence)
		c.say("   Fix: %s", finding.Fix)
		for _, command := range finding.Commands[:min(len(finding.Commands), mostEvidence)] {
			c.say("     %s", strings.ReplaceAll(command, "\n", "\n     "))
		}
		if left := len(finding.Commands) - mostEvidence; left > 0 {
			c.say("     # and %d more, which --format json lists", left)
		}
		if len(finding.Consequences) > 0 {
			c.say("   Consequences:")
		}
		for _, consequence := range finding.Consequences {
			c.say("     %s", consequence.What)
			printEvidence(c, "       ", consequence.Evidence, mostEvidence)
		}
		c.say("")
	}
	c.say("%s", blameLine(result))
	if len(result.Unchecked) > 0 {
		c.say("Not checked:")
	}
	for _, gap := range result.Unchecked {
		c.say("  %s: %s", gap.What, gap.Why)
	}
}

func printEvidence(c *call, indent string, evidence []doctor.Evidence, most int) {
	for _, e := range evidence[:min(len(evidence), most)] {
		where := e.Where
		if slices.Contains([]string{"node", "pod", "event"}, e.Kind) {
			where = e.Kind + " " + where
		}
		c.say("%s%s: %s", indent, where, e.What)
	}
	if len(evidence) > most {
		c.say("%sand %d more, which --format json lists", indent, len(evidence)-most)
	}
}

func blameLine(result doctor.Report) string {
	findings := result.Findings
	// Without the cluster's word, or with a failure that nothing explains, the mirror isn't cleared.
	open := func(f doctor.Finding) bool { return f.Confidence == doctor.Possible || f.Check == "cluster-unreadable" }
	switch {
	case len(findings) == 0:
		return "No finding in the " + strings.Join(result.Checked, ", the ") + "."
	case findings[0].Mirror:
		return "The first cause is the mirror, or how the cluster is pointed at it."
	case slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Mirror }):
		return "The first cause is not the mirror, but another one is about it."
	case open(findings[0]) || !slices.Contains(result.Checked, "cluster"):
		return "Nothing found points to the mirror."
	}
	return "The mirror is not to blame: no pull from it is failing."
}
