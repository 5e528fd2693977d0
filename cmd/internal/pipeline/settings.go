package pipeline

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/ref"
	"github.com/airlift/airlift/internal/registry"
	"github.com/airlift/airlift/internal/registry/oci"
	"github.com/airlift/airlift/internal/text/units"
)

func (r *Run) parseNaming() error {
	c := r.Config
	if name := c.SecretName; name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		return problem.BadInput("%q can't name a secret", name).At("--secret-name").Next("Use lower-case letters, digits, dots and hyphens.")
	}
	if c.To == "" {
		return nil
	}
	n := ref.Naming{Layout: ref.Layout(cmp.Or(c.Layout, string(ref.LayoutPath)))}
	var err error
	if n.Registry, err = parseRoot(c.To, "--to"); err != nil {
		return err
	}
	if n.PullFrom, err = parseRoot(cmp.Or(c.PullFrom, c.To), "--pull-from"); err != nil {
		return err
	}
	// Most often only the host differs. A final slash says that there is no prefix.
	if prefix := n.Registry.Prefix(); prefix != "" && c.PullFrom != "" && !strings.Contains(c.PullFrom, "/") {
		n.PullFrom += ref.Root("/" + prefix)
	}
	for source, path := range c.Overrides {
		name, err := ref.Parse(source)
		if err != nil || name.Digest != "" || strings.HasSuffix(source, ":"+name.Tag) {
			return problem.BadInput("%q is not a repository", source).At("overrides").Next("Name it with no tag, such as docker.io/calico/node.")
		}
		path = strings.TrimPrefix(path, string(n.Registry)+"/")
		if _, err := ref.ParseRoot("r.example/" + path); err != nil || strings.Trim(path, "/") != path || path == "" {
			return problem.BadInput("%q is not a path in the mirror", path).At("overrides").Next("Give the part after --to, such as network/calico-node.")
		}
		if n.Overrides == nil {
			n.Overrides = map[string]string{}
		}
		n.Overrides[name.Repository()] = path
	}
	r.naming = n
	return nil
}

func parseRoot(value, flag string) (ref.Root, error) {
	root, err := ref.ParseRoot(value)
	if err != nil && strings.HasPrefix(value, "http://") {
		return "", problem.BadInput("%v", err).At(flag).Next("For a registry with no TLS, also pass --plain-http HOST.")
	}
	if err != nil {
		return "", problem.BadInput("%v", err).At(flag).Next("Write it like registry.example:5000/k8s.")
	}
	return root, nil
}

func (r *Run) parseCopying() error {
	c := &r.Config
	var limit int64
	if c.LimitRate != "" {
		var err error
		if limit, err = units.Parse(strings.TrimSuffix(c.LimitRate, "/s")); err != nil {
			return problem.BadInput("%v", err).At("--limit-rate")
		}
	}
	if c.Jobs < 0 || c.Jobs > 256 {
		return problem.BadInput("%d is out of range", c.Jobs).At("--jobs").Next("Give a number from 1 to 256.")
	}
	r.link = registry.NewLink(cmp.Or(c.Jobs, defaultJobs), limit)
	c.Platforms = slices.Compact(slices.Sorted(strings.FieldsFuncSeq(strings.Join(c.Platforms, ","), func(r rune) bool { return r == ',' })))
	for _, platform := range c.Platforms {
		if !oci.ValidPlatform(platform) {
			return problem.BadInput("%q is not a platform", platform).At("--platform").Next("Write it like linux/amd64 or linux/arm/v7.")
		}
	}
	if info, err := os.Stat(c.TempDir); c.TempDir != "" && (err != nil || !info.IsDir()) {
		return problem.BadInput("%s is not a folder", c.TempDir).At("--temp-dir").Next("Create it first.")
	}
	if c.Shard != "" {
		index, count, _ := strings.Cut(c.Shard, "/")
		var errIndex, errCount error
		r.shard, errIndex = strconv.Atoi(index)
		r.shards, errCount = strconv.Atoi(count)
		if errIndex != nil || errCount != nil || r.shard < 0 || r.shard >= r.shards {
			return problem.BadInput("%q is not a shard", c.Shard).At("--shard").Next("Write I/N, with I counted from 0: three shards are 0/3, 1/3 and 2/3.")
		}
	}
	return nil
}

func (r *Run) parseCaches() error {
	r.upstreams.Caches = map[string]ref.Root{}
	for _, pair := range r.Config.SourceMirrors {
		upstream, cache, ok := strings.Cut(pair, "=")
		if !ok || !ref.IsHost(upstream) || strings.ContainsAny(upstream, "/@") {
			return problem.BadInput("this is not UPSTREAM=HOST[/PREFIX]").At("--source-mirror").Next("Write it like docker.io=cache.example/hub.")
		}
		root, err := parseRoot(cache, "--source-mirror")
		if err != nil {
			return err
		}
		r.upstreams.Caches[ref.CanonicalHost(upstream)] = root
	}
	return nil
}

// checkPaths keeps the lock and the summary from being written over something else.
func (r *Run) checkPaths() error {
	c := r.Config
	taken := map[string]string{}
	for _, file := range slices.Concat(c.Inputs, c.Values, c.CAFiles, []string{r.ConfigFile}) {
		taken[absolute(file)] = "an input"
	}
	taken[absolute(c.Bundle)] = "the bundle"
	for _, own := range [][2]string{{"the lock", r.LockFile}, {"the summary", c.Summary}} {
		what, file := own[0], own[1]
		rel, _ := filepath.Rel(absolute(r.Dir), absolute(file))
		top, _, _ := strings.Cut(filepath.ToSlash(rel), "/")
		other := taken[absolute(file)]
		if slices.Contains([]string{"manifests", "static-pods", "secrets", "node", "kubeadm.yaml"}, top) {
			other = "among the output folder's own files"
		}
		if file != "" && other != "" {
			return problem.BadInput("%s can't go here: this is %s", what, other).At(file).Next("Give it a path of its own.")
		}
		taken[absolute(file)] = what
	}
	return nil
}

func absolute(path string) string {
	full, _ := filepath.Abs(path)
	return full
}

func (r *Run) warnOfIdleOverrides(images []lock.Image) {
	for _, source := range slices.Sorted(maps.Keys(r.naming.Overrides)) {
		if !slices.ContainsFunc(images, func(image lock.Image) bool { return image.Source.Repository() == source }) {
			r.Warn(problem.Warning{Where: "overrides", Why: "no image comes from " + source, Fix: "`airlift images` lists the sources."})
		}
	}
}
