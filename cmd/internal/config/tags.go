package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/ref"
)

// Validate checks an entry that the file gives as a mapping.
func (i Image) Validate() error {
	name, err := ref.Parse(i.Name)
	switch {
	case err != nil:
		return problem.BadInput("%v", err).Next("Give the entry a `name`, such as docker.io/library/nginx.")
	case i.IsRange() && (name.Digest != "" || strings.HasSuffix(i.Name, ":"+name.Tag)):
		return problem.BadInput("a range chooses the tags, and %s has one already", i.Name).Next("Name only the repository.")
	case i.Newest < 0:
		return problem.BadInput("newest is %d", i.Newest).Next("Give a number above 0.")
	}
	_, err = i.Choose(nil)
	return err
}

// Choose returns the tags that a range takes, the newest first. cosign's tags are never among them.
func (i Image) Choose(tags []string) ([]string, error) {
	pattern, err := regexp.Compile("^(?:" + cmp.Or(i.Pattern, ".*") + ")$")
	if err != nil {
		return nil, problem.BadInput("the pattern %q isn't a regular expression: %v", i.Pattern, err).Next(`Write it as in Go, such as 1\.27\.\d+-alpine.`)
	}
	within, err := semver.NewConstraint(cmp.Or(i.Semver, "*"))
	if err != nil {
		return nil, problem.BadInput("%q isn't a range of versions", i.Semver).Next(`Write it like ">=1.27 <1.29" or "~1.27".`)
	}
	chosen := slices.DeleteFunc(slices.Clone(tags), func(tag string) bool {
		if !pattern.MatchString(tag) || aboutADigest.MatchString(tag) {
			return true
		}
		if i.Semver == "" && i.Pattern != "" {
			return false
		}
		// "1.27" moves with each patch, and "20240101" is a date: neither is a release.
		version, err := semver.StrictNewVersion(strings.TrimPrefix(tag, "v"))
		if err != nil && i.Pattern != "" {
			version, err = semver.NewVersion(tag)
		}
		if err == nil && i.Pattern != "" { // The pattern has chosen the suffix, such as -alpine.
			*version, err = version.SetPrerelease("")
		}
		return err != nil || !within.Check(version)
	})
	slices.SortFunc(chosen, func(a, b string) int { return compareTags(b, a) })
	chosen = slices.Compact(chosen)
	if i.Newest > 0 {
		chosen = chosen[:min(i.Newest, len(chosen))]
	}
	return chosen, nil
}

var (
	aboutADigest = regexp.MustCompile(`sha256-[0-9a-f]{64}`)
	digits       = regexp.MustCompile(`\d+`)
)

// compareTags orders versions as versions, after all other tags, whose numbers compare by value.
func compareTags(a, b string) int {
	va, errA := semver.NewVersion(a)
	vb, errB := semver.NewVersion(b)
	switch {
	case errA == nil && errB == nil:
		return cmp.Or(va.Compare(vb), strings.Compare(a, b))
	case errA == nil:
		return 1
	case errB == nil:
		return -1
	}
	padded := func(tag string) string {
		return digits.ReplaceAllStringFunc(tag, func(n string) string { return strings.Repeat("0", max(0, 20-len(n))) + n })
	}
	return cmp.Or(strings.Compare(padded(a), padded(b)), strings.Compare(a, b))
}
