package inventory

import (
	"context"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	yamledit "github.com/airlift/airlift/internal/edit/yaml"
	"github.com/airlift/airlift/internal/ref"
	"github.com/airlift/airlift/manifests"
)

// valueEdit gives one of a chart's values a part of an image's name in the mirror.
type valueEdit struct {
	Path  []string `json:"path"`
	Image ref.Ref  `json:"image,omitzero"`
	Part  namePart `json:"part"`
}

type namePart string

const (
	wholeName      namePart = "whole"
	repositoryPart namePart = "repository"
	hostPart       namePart = "host"
	pathPart       namePart = "path"
	// permission is no part of a name: it is true, for a chart that otherwise refuses another registry.
	permission namePart = "true"
)

func (e valueEdit) value(name func(ref.Ref) ref.Ref) string {
	switch e.Part {
	case wholeName:
		return name(e.Image).String()
	case repositoryPart:
		return name(e.Image).Repository()
	case hostPart:
		return name(e.Image).Registry
	case pathPart:
		return name(e.Image).Path
	}
	return string(permission)
}

// trialMirror stands for any mirror while edits are tried.
var trialMirror = ref.Naming{Registry: "mirror.invalid/trial", PullFrom: "mirror.invalid/trial", Layout: ref.LayoutPath}

// point chooses the edits for f, and returns the images that a render with them still takes from
// upstream. An edit is kept only if such a render shows the mirror's names.
func (t *trial) point(ctx context.Context, f *followed, installed renderings) []ref.Ref {
	left := upstreamIn(installed)
	try := func(edited followed) bool {
		after, ok := t.try(ctx, edited)
		if !ok || len(upstreamIn(after)) >= len(left) {
			return false
		}
		*f, left = edited, upstreamIn(after)
		return true
	}
	if t.controller == flux {
		edited := *f
		for _, r := range installed {
			edited.Overrides = append(edited.Overrides, overridesOf(&r.input, isPostRendered)...)
			edited.Workloads = append(edited.Workloads, workloadsOf(&r.input, isPostRendered)...)
		}
		try(edited)
	}
	if len(left) == 0 {
		return nil
	}
	values, err := t.g.releaseOf(t.installer, t.node, t.chart).MergedValues(ctx, t.site)
	if err != nil {
		return left
	}
	if guard := strings.Split(allowMirror, "."); yamledit.Get(values, guard...) != nil {
		f.Values = []valueEdit{{Path: guard, Part: permission}}
	}
	with := func(edits ...[]valueEdit) followed {
		edited := *f
		edited.Values = slices.Concat(f.Values, slices.Concat(edits...))
		return edited
	}
	// All at once is one render, and is the only way for images that share a registry.
	candidates := findValues(values, left)
	if !try(with(candidates...)) {
		for _, edits := range candidates {
			try(with(edits))
		}
	}
	if t.controller != flux {
		t.addSecrets(ctx, f, values)
	}
	return left
}

// Flux may not show hooks to its post-renderers.
func isPostRendered(o *manifests.Object) bool { return o.HelmHook == "" }

// try renders the object with edits. It fails if that gives any name that is neither an image's own
// nor its name in the mirror.
func (t *trial) try(ctx context.Context, f followed) (renderings, bool) {
	var patch yamledit.Patch
	f.pointImages(&patch, trialMirror.Pull, trialSecret)
	document, err := yamledit.Parse([]byte(yamledit.JSON(t.node)))
	if err != nil || document.Patch(document.Root, patch) != nil {
		return nil, false
	}
	// The patch is in the tree. A refused upgrade would hide images, so it fails the trial.
	attempt := *t
	after, err := attempt.render(ctx, document.Root)
	if err != nil || (attempt.upgradeErr == nil) != (t.upgradeErr == nil) {
		return nil, false
	}
	images := after.images()
	for _, image := range images {
		if !slices.ContainsFunc(t.wanted, func(wanted ref.Ref) bool { return image == wanted || image == trialMirror.Pull(wanted) }) {
			return nil, false
		}
	}
	for _, wanted := range t.wanted {
		if !slices.Contains(images, wanted) && !slices.Contains(images, trialMirror.Pull(wanted)) {
			return nil, false
		}
	}
	return after, true
}

// upstreamIn lists each use of an image that is not the trial's mirror's. A controller runs no test by itself.
func upstreamIn(all renderings) (images []ref.Ref) {
	for _, r := range all {
		for _, use := range r.uses("") {
			if !trialMirror.Holds(use.Ref) && !strings.HasPrefix(use.hook, "test") {
				images = append(images, use.Ref)
			}
		}
	}
	return images
}

// value is one of a chart's strings.
type value struct {
	path []string
	text string
}

func (v value) key() string { return strings.ToLower(v.path[len(v.path)-1]) }

func (v value) isBeside(other value) bool {
	return slices.Equal(v.path[:len(v.path)-1], other.path[:len(other.path)-1])
}

// stringsOf leaves lists out, because helm replaces a list as a whole, and a subchart's copy of global.
func stringsOf(n *yaml.Node, above []string) (all []value) {
	for key, child := range yamledit.Entries(n) {
		below := append(slices.Clone(above), key.Value)
		if text := yamledit.Text(child); text != "" {
			all = append(all, value{below, text})
		} else if key.Value != "global" || len(above) == 0 {
			all = append(all, stringsOf(child, below)...)
		}
	}
	return all
}

// findValues returns, for each value that may name one of the images, the edits that would move it.
func findValues(values *yaml.Node, images []ref.Ref) (candidates [][]valueEdit) {
	all := stringsOf(values, nil)
	registries := slices.DeleteFunc(slices.Clone(all), func(v value) bool { return !strings.HasSuffix(v.key(), "registry") && v.key() != "hub" })
	for _, v := range all {
		if edits := editsFor(v, registries, images); edits != nil {
			candidates = append(candidates, edits)
		}
	}
	return candidates
}

func editsFor(v value, registries []value, images []ref.Ref) []valueEdit {
	// A name with no slash is taken only under a key that says what it is.
	if !strings.ContainsAny(v.text, "/:") && !slices.Contains([]string{"repository", "image", "name"}, v.key()) {
		return nil
	}
	find := func(text string) int {
		named, err := ref.Parse(text)
		return slices.IndexFunc(images, func(image ref.Ref) bool { return err == nil && image.Repository() == named.Repository() })
	}
	hasTag := strings.ContainsAny(path.Base(v.text), ":@")
	if named, err := ref.Parse(v.text); hasTag && err == nil && slices.Contains(images, named) {
		return []valueEdit{{v.path, named, wholeName}}
	}
	if hasTag || v.key() == "name" && !strings.Contains(strings.ToLower(strings.Join(v.path, ".")), "image") {
		return nil
	}
	var beside, shared []valueEdit
	for _, registry := range registries {
		switch i := find(strings.TrimSuffix(registry.text, "/") + "/" + v.text); {
		case i < 0:
		case v.isBeside(registry):
			beside = []valueEdit{{registry.path, images[i], hostPart}, {v.path, images[i], pathPart}}
		case registry.path[0] == "global" || len(registry.path) == 1:
			shared = append(shared, valueEdit{registry.path, images[i], hostPart}, valueEdit{v.path, images[i], pathPart})
		}
	}
	if edits := slices.Concat(beside, shared); edits != nil {
		return edits
	}
	if i := find(v.text); i >= 0 {
		return []valueEdit{{v.path, images[i], repositoryPart}}
	}
	// Some charts join a name with a registry and a namespace, unless they are given a whole repository.
	if i := slices.IndexFunc(images, func(image ref.Ref) bool { return path.Base(image.Path) == v.text }); i >= 0 && v.key() == "name" {
		return []valueEdit{{append(slices.Clone(v.path[:len(v.path)-1]), "repository"), images[i], repositoryPart}}
	}
	return nil
}
