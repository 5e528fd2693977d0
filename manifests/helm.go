package manifests

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	yamledit "github.com/airlift/airlift/internal/edit/yaml"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/text/redact"
)

// Chart is a Helm chart and what to render it with.
type Chart struct {
	// Path is a folder, a .tgz or an oci:// reference.
	Path, Version, ReleaseName, Namespace string
	Values, Set                           []string
	// KubernetesVersion is the version that the chart's templates see.
	KubernetesVersion string
}

const chartFile = "Chart.yaml"

func isChart(folder string) bool { return exists(folder, chartFile) }

func isPackedChart(name string) bool {
	return strings.HasSuffix(strings.ToLower(name), ".tgz") || strings.HasSuffix(strings.ToLower(name), ".tar.gz")
}

func (r *Reader) renderPath(ctx context.Context, path string) (File, error) {
	chart := r.Chart
	chart.Path = path
	r.Charts++
	return r.Render(ctx, chart)
}

// Render runs the user's own helm, so that the result is what that helm would install.
func (r *Reader) Render(ctx context.Context, chart Chart) (File, error) {
	origin, source := redact.URL(chart.Path), chart.Path
	if !strings.Contains(source, "://") {
		if !exists(source) {
			return File{}, unreadable(source, fs.ErrNotExist)
		}
		origin, source = filepath.Clean(source), realPath(source)
		_ = filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error { // helm reports what it can't read.
			if err == nil && !entry.IsDir() {
				r.noteLocal(path)
			}
			return nil
		})
	}
	name := chartName(source)
	command := exec.CommandContext(ctx, "helm", r.helmArguments(chart, cmp.Or(chart.ReleaseName, name), source)...)
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	switch err := command.Run(); {
	case ctx.Err() != nil:
		return File{}, ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return File{}, problem.BadInput("this is a Helm chart, and there is no helm on PATH to render it").At(origin).
			Next("Install helm, or run `helm template --include-crds` elsewhere and pass its output.")
	case err != nil:
		return File{}, problem.BadInput("helm can't render this chart: %s", helmMessage(cmp.Or(stderr.String(), err.Error()), chart.Set)).At(origin).
			Next("Correct the chart or its values until `helm template` renders it.")
	case stdout.Len() > maxInputBytes:
		return File{}, tooLarge(origin)
	}
	data, err := asText(pullReport.ReplaceAll(stdout.Bytes(), nil), origin)
	return File{Name: cmp.Or(chart.ReleaseName, name) + ".yaml", Origin: origin + " (rendered)", Data: data, Namespace: chart.Namespace}, err
}

// Some versions of helm print this on stdout, ahead of an oci:// chart's manifests.
var pullReport = regexp.MustCompile(`\A((Pulled|Digest): .*\r?\n)+`)

func (r *Reader) helmArguments(chart Chart, release, source string) []string {
	// Without a namespace, helm would take that of whatever cluster kubectl last used.
	args := []string{"template", "--include-crds", "--namespace=" + cmp.Or(chart.Namespace, "default")}
	if chart.Version != "" {
		args = append(args, "--version="+chart.Version)
	}
	if chart.KubernetesVersion != "" {
		args = append(args, "--kube-version="+chart.KubernetesVersion)
	}
	for _, values := range chart.Values {
		if !strings.Contains(values, "://") {
			r.noteLocal(values)
		}
		if strings.ContainsAny(values, `,"`) { // helm reads this flag as CSV.
			values = `"` + strings.ReplaceAll(values, `"`, `""`) + `"`
		}
		args = append(args, "--values="+values)
	}
	for _, set := range chart.Set {
		args = append(args, "--set="+set)
	}
	return append(args, "--", release, source)
}

var (
	chartSuffix = regexp.MustCompile(`([:@].*|(-v?\d+\.\d+.*)?\.(tgz|tar\.gz))$`)
	notInName   = regexp.MustCompile(`[^a-z0-9]+`)
)

// chartName makes a release name from the chart's folder, archive or repository.
func chartName(source string) string {
	const longest = 53
	name := strings.ToLower(path.Base(filepath.ToSlash(redact.URL(source))))
	if own := ownChartName(source); own != "" {
		name = strings.ToLower(own)
	}
	name = notInName.ReplaceAllString(chartSuffix.ReplaceAllString(name, ""), "-")
	return cmp.Or(strings.Trim(name[:min(len(name), longest)], "-"), "chart")
}

func ownChartName(folder string) string {
	data, _ := os.ReadFile(filepath.Join(folder, chartFile)) // Only a folder has one, and helm checks it.
	for _, piece := range yamledit.Split(data) {
		if d, err := yamledit.Parse(data[piece.Start:piece.End]); err == nil && d.Root != nil {
			return yamledit.Text(d.Root, "name")
		}
	}
	return ""
}

// helmMessage hides the values of --set, which helm may quote and which may be passwords.
func helmMessage(stderr string, sets []string) string {
	const shortest = 6
	for _, set := range sets {
		for assignment := range strings.SplitSeq(set, ",") {
			if value := assignment[strings.IndexByte(assignment, '=')+1:]; len(value) >= shortest {
				stderr = strings.ReplaceAll(stderr, value, "***")
			}
		}
	}
	stderr, _, _ = strings.Cut(stderr, "Use --debug flag")
	return redact.URLs(strings.Join(strings.Fields(strings.TrimPrefix(stderr, "Error: ")), " "))
}
