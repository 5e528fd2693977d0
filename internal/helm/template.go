package helm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os/exec"
	"regexp"
	"strings"

	"github.com/airlift/airlift/internal/text/redact"
)

// ErrNotInstalled says that there is no helm on PATH.
var ErrNotInstalled = errors.New("there is no helm on PATH")

// Some versions of helm print this on stdout, ahead of an oci:// chart's manifests.
var pullReport = regexp.MustCompile(`\A((Pulled|Digest): .*\r?\n)+`)

// Template returns the manifests of a chart, whose ReleaseName must be set. If helm fails, the
// error is what it printed, without credentials.
func Template(ctx context.Context, chart Chart) ([]byte, error) {
	command := exec.CommandContext(ctx, "helm", templateArguments(chart)...)
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	err := command.Run()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, ErrNotInstalled
	}
	if err != nil {
		return nil, errors.New(redact.URLs(message(cmp.Or(stderr.String(), err.Error()), chart.Set)))
	}
	return stdout.Bytes()[len(pullReport.Find(stdout.Bytes())):], nil
}

func templateArguments(chart Chart) []string {
	// Without a namespace, helm would take that of whatever cluster kubectl last used.
	args := []string{"template", "--include-crds", "--namespace=" + cmp.Or(chart.Namespace, "default")}
	if chart.Version != "" {
		args = append(args, "--version="+chart.Version)
	}
	if chart.KubernetesVersion != "" {
		args = append(args, "--kube-version="+chart.KubernetesVersion)
	}
	for _, values := range chart.Values {
		if strings.ContainsAny(values, `,"`) { // helm reads this flag as CSV.
			values = `"` + strings.ReplaceAll(values, `"`, `""`) + `"`
		}
		args = append(args, "--values="+values)
	}
	for _, set := range chart.Set {
		args = append(args, "--set="+set)
	}
	return append(args, "--", chart.ReleaseName, chart.Path)
}

// message hides the values of --set, which helm may quote and which may be passwords.
func message(stderr string, sets []string) string {
	const shortest = 6
	for _, set := range sets {
		for assignment := range strings.SplitSeq(set, ",") {
			if value := assignment[strings.IndexByte(assignment, '=')+1:]; len(value) >= shortest {
				stderr = strings.ReplaceAll(stderr, value, "***")
			}
		}
	}
	stderr, _, _ = strings.Cut(stderr, "Use --debug flag")
	return strings.Join(strings.Fields(strings.TrimPrefix(stderr, "Error: ")), " ")
}
