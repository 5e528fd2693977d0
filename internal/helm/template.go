package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"github.com/airlift/airlift/internal/text/redact"
)

// A release must fit in a Secret of 1 MiB once it is compressed.
const maxOutputBytes = 64 << 20

// ErrTooLarge says that helm was stopped because it printed too much.
var ErrTooLarge = fmt.Errorf("helm's output is larger than the limit of %d MiB", maxOutputBytes>>20)

// ErrNotInstalled says that there is no helm on PATH.
var ErrNotInstalled = errors.New("there is no helm on PATH")

// Some versions of helm print this on stdout, ahead of an oci:// chart's manifests.
var pullReport = regexp.MustCompile(`\A((Pulled|Digest): .*\r?\n)+`)

// Template returns the manifests of a chart, whose ReleaseName must be set. If helm fails, the
// error is what it printed, without credentials.
func Template(ctx context.Context, chart Chart) ([]byte, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	command := exec.CommandContext(ctx, "helm", templateArguments(chart)...)
	stdout := limitedBuffer{limit: maxOutputBytes, onFull: stop}
	stderr := limitedBuffer{limit: maxOutputBytes, onFull: stop}
	command.Stdout, command.Stderr = &stdout, &stderr
	command.WaitDelay = time.Second // A plugin may outlive helm, and hold its output open.
	err := command.Run()
	if stdout.full || stderr.full {
		return nil, ErrTooLarge
	}
	if errors.Is(err, exec.ErrNotFound) {
		return nil, ErrNotInstalled
	}
	if err != nil {
		return nil, errors.New(redact.URLs(message(cmp.Or(string(stderr.data), err.Error()), chart.Set)))
	}
	return stdout.data[len(pullReport.Find(stdout.data)):], nil
}

// limitedBuffer keeps what is written to it, and calls onFull instead once that is past its limit.
type limitedBuffer struct {
	limit  int
	onFull func()
	data   []byte
	full   bool
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > b.limit {
		b.full = true
		b.onFull()
		return 0, ErrTooLarge
	}
	b.data = append(b.data, p...)
	return len(p), nil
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
	const shortest, longest = 6, 64 << 10
	for _, set := range sets {
		for assignment := range strings.SplitSeq(set, ",") {
			if value := assignment[strings.IndexByte(assignment, '=')+1:]; len(value) >= shortest {
				stderr = strings.ReplaceAll(stderr, value, "***")
			}
		}
	}
	stderr, _, _ = strings.Cut(stderr[:min(len(stderr), longest)], "Use --debug flag")
	return strings.Join(strings.Fields(strings.TrimPrefix(stderr, "Error: ")), " ")
}
