package manifests

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/airlift/airlift/internal/helm"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/text/redact"
)

// Chart is a Helm chart and what to render it with. Its fields are Path (a folder, a .tgz or an
// oci:// reference), Version, ReleaseName, Namespace, Values, Set and KubernetesVersion.
type Chart = helm.Chart

// renderedNote follows a chart's name in messages, because their line numbers are those of helm's output.
const renderedNote = " (rendered)"

func isChart(folder string) bool { return exists(folder, helm.ChartFile) }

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
	for _, values := range chart.Values {
		if !strings.Contains(values, "://") {
			r.noteLocal(values)
		}
	}
	chart.Path = source
	chart.ReleaseName = cmp.Or(chart.ReleaseName, helm.DefaultReleaseName(redact.URL(source)))
	output, err := helm.Template(ctx, chart)
	switch {
	case ctx.Err() != nil:
		return File{}, ctx.Err()
	case errors.Is(err, helm.ErrNotInstalled):
		return File{}, problem.BadInput("this is a Helm chart, and there is no helm on PATH to render it").At(origin).
			Next("Install helm, or run `helm template --include-crds` elsewhere and pass its output.")
	case errors.Is(err, helm.ErrTooLarge):
		return File{}, problem.BadInput("%v", err).At(origin).Next("Check the chart's loops, and the values that drive them.")
	case err != nil:
		return File{}, problem.BadInput("helm can't render this chart: %v", err).At(origin).
			Next("Correct the chart or its values until `helm template` renders it.")
	}
	file := File{Name: chart.ReleaseName + ".yaml", Origin: origin + renderedNote, Namespace: chart.Namespace, FromChart: true}
	file.Data, err = r.asText(output, origin)
	return file, err
}
