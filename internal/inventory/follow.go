package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	yamledit "github.com/airlift/airlift/internal/edit/yaml"
	"github.com/airlift/airlift/internal/helm"
	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/ref"
	"github.com/airlift/airlift/manifests"
)

const followedRule = "followed-chart"

// followed is a chart that an object names, with the edits that point the object at any mirror. Its
// JSON is stored in bundles, so that `load` needs no helm.
type followed struct {
	Object     objectID   `json:"object"`
	Controller controller `json:"controller"`
	// Source is as for an installer.
	Source int `json:"source,omitempty"`
	// Namespace is the object's own.
	Namespace string  `json:"namespace"`
	Archive   Archive `json:"archive"`
	// InRegistry is set if an OCIRepository's artifact is the chart, which is then copied as it is.
	InRegistry bool `json:"inRegistry,omitempty"`
	// ClearRepo is set for a HelmChart that names a classic repository.
	ClearRepo bool        `json:"clearRepo,omitempty"`
	Uses      []chartUse  `json:"uses,omitempty"`
	Values    []valueEdit `json:"values,omitempty"`
	// SecretKeys are the values that get the pull secret, and Secured the objects that then name it.
	SecretKeys []string `json:"secretKeys,omitempty"`
	Secured    []string `json:"secured,omitempty"`
	// Overrides and Workloads make Flux's post-renderer.
	Overrides []override `json:"overrides,omitempty"`
	Workloads []workload `json:"workloads,omitempty"`
}

// fluxSource is a HelmRepository or an OCIRepository to point at the mirror.
type fluxSource struct {
	Object    objectID `json:"object"`
	Namespace string   `json:"namespace"`
	// Artifact is an OCIRepository's. Charts are those that a HelmRepository serves.
	Artifact ref.Ref      `json:"artifact,omitzero"`
	Charts   []lock.Chart `json:"charts,omitempty"`
	// Provider is set if it logs in through a cloud.
	Provider bool `json:"provider,omitempty"`
}

// followCharts fetches and renders the charts that Flux's, Argo CD's and k3s's objects name, if the
// request asks for that, and deals with Flux's other artifacts.
func (g *gatherer) followCharts(ctx context.Context) error {
	var errs []error
	var artifacts []located
	for _, in := range g.inputs {
		for d, o := range in.objects {
			switch kind := controller(o.Group + "/" + o.Kind); {
			case g.skips(o):
			case g.request.FollowCharts && (kind == flux || kind == argo || kind == k3s):
				errs = append(errs, g.followObject(ctx, in.locate(d, o)))
			case o.Group == fluxSources && o.Kind == "OCIRepository":
				artifacts = append(artifacts, in.locate(d, o))
			}
			if ctx.Err() != nil {
				return ctx.Err()
			}
		}
	}
	for _, repository := range artifacts {
		g.addArtifact(repository, "")
	}
	return errors.Join(errs...)
}

func (g *gatherer) followObject(ctx context.Context, l located) error {
	installers, err := g.installersOf(l)
	if err != nil {
		g.warn(at(l.in.Origin, l.Line), fmt.Sprintf("%s is not followed: %v", l.Object, err), "Add its source, or the chart itself, to the inputs.")
		return nil
	}
	if len(installers) == 0 {
		return nil
	}
	// What the chart renders replaces all that was guessed from its values.
	l.Images = slices.DeleteFunc(l.Images, func(image manifests.Occurrence) bool { return image.InValues })
	g.Suspects = slices.DeleteFunc(g.Suspects, func(s Suspect) bool {
		return s.File == l.in.Origin && s.Object == l.String() && (s.inValues || s.Line == l.Line && s.Text == l.String())
	})
	for _, i := range installers {
		if err := g.follow(ctx, i); err != nil {
			return problem.BadInput("can't follow the chart of %s: %v", l.Object, err).At(at(l.in.Origin, l.Line)).
				Next("Check that `helm template` renders %s with these values, or leave it with --exclude %s.", i.chart.Source(), l.Object)
		}
	}
	return nil
}

func (g *gatherer) follow(ctx context.Context, i installer) error {
	chart, err := g.pull(ctx, i.chart)
	if err != nil {
		return err
	}
	t := trial{g: g, installer: i, chart: chart, site: withAPIs(g.site, chart.CRDs()...)}
	s := g.releaseOf(i, i.node, chart)
	if err := badNamespace(s.Namespace, ""); err != nil {
		return errors.New(problem.From(err).Why)
	}
	if len(s.missing) > 0 {
		g.suspectOf(i.located, "takes values from "+strings.Join(s.missing, ", ")+", which airlift can't read, so its chart may run other images",
			"Add them to the inputs if they choose images.")
	}
	installed, err := t.render(ctx, i.node)
	if err != nil {
		return err
	}
	f := followed{
		Object: i.id, Controller: i.controller, Source: i.source, Namespace: i.namespace(), Archive: g.carry(chart),
		InRegistry: i.repository.node != nil && i.repository.Kind == "OCIRepository", ClearRepo: yamledit.Text(i.node, "spec", "repo") != "",
	}
	where := at(i.in.Origin, i.Line)
	t.wanted = installed.images()
	for _, r := range installed {
		for _, use := range r.uses(s.Namespace) {
			g.add(use.Ref, Location{File: i.in.Origin, Line: i.Line, Object: i.String(), Rule: followedRule})
			f.Uses = append(f.Uses, use)
		}
	}
	for _, suspect := range installed[0].suspects {
		suspect.Line, suspect.Why = i.Line, suspect.Why+", in the chart of "+i.String()
		g.Suspects = append(g.Suspects, suspectIn(i.in.Origin, suspect))
	}
	if len(t.wanted) == 0 && !installed[0].definesOnly() {
		g.warn(where, "the chart of "+i.String()+" gave no image", "If it should run pods, check its values.")
	}
	if t.upgradeErr != nil {
		g.warn(where, fmt.Sprintf("helm can't render the chart of %s as an upgrade, so an image that only an upgrade pulls would be missed: %v", i.Object, t.upgradeErr),
			"Name such images with --image.")
	}
	g.warnOfDefaultVersion(ctx, where, s.Release, t.site, installed.fromChart(i))
	if left := t.point(ctx, &f, installed); len(left) > 0 {
		g.suspectOf(i.located, "still pulls "+joinRefs(left)+" from upstream, since no value that airlift tried moves it",
			"The mirror has it: set its name there in the chart's values.")
	}
	i.in.Followed = append(i.in.Followed, f)
	g.addSource(i, chart)
	return nil
}

func (g *gatherer) suspectOf(l located, why, fix string) {
	g.Suspects = append(g.Suspects, Suspect{
		Site: Location{File: l.in.Origin, Line: l.Line, Object: l.String(), Rule: followedRule}, Text: l.String(), Why: why, Fix: fix,
	})
}

// pull fetches each chart once.
func (g *gatherer) pull(ctx context.Context, chart helm.Chart) (helm.Package, error) {
	key := chart.Source() + " " + chart.Version
	if p, known := g.pulled[key]; known {
		return p, nil
	}
	p, err := g.reader.Fetcher.Pull(ctx, chart)
	if err == nil {
		g.pulled[key] = p
	}
	return p, err
}

// addSource has the object in which Flux finds a chart pointed at the mirror.
func (g *gatherer) addSource(i installer, chart helm.Package) {
	switch {
	case i.controller != flux:
	case i.repository.Kind == "OCIRepository":
		g.addArtifact(i.repository, strings.ReplaceAll(chart.Version, "+", "_"))
	default:
		source := sourceOf(i.repository)
		source.Charts = append(source.Charts, chart.Chart)
	}
}

func sourceOf(l located) *fluxSource {
	if known := slices.IndexFunc(l.in.Sources, func(s fluxSource) bool { return s.Object == l.id }); known >= 0 {
		return &l.in.Sources[known]
	}
	provider := yamledit.Text(l.node, "spec", "provider")
	l.in.Sources = append(l.in.Sources, fluxSource{Object: l.id, Namespace: l.namespace(), Provider: provider != "" && provider != "generic"})
	return &l.in.Sources[len(l.in.Sources)-1]
}

// addArtifact mirrors what an OCIRepository names. For a range of versions, newest is the tag that helm chose, or "".
func (g *gatherer) addArtifact(l located, newest string) {
	if slices.ContainsFunc(l.in.Sources, func(s fluxSource) bool { return s.Object == l.id }) {
		return
	}
	spec := yamledit.Get(l.node, "spec")
	name := strings.TrimPrefix(yamledit.Text(spec, "url"), "oci://")
	switch digest := yamledit.Text(spec, "ref", "digest"); {
	case digest != "":
		name += "@" + digest
	case yamledit.Text(spec, "ref", "semver") != "":
		name += ":" + newest
	default:
		name += ":" + cmp.Or(yamledit.Text(spec, "ref", "tag"), "latest")
	}
	artifact, err := ref.Parse(name)
	if err != nil {
		g.suspectOf(l, "names no one artifact, so none is mirrored", "Give it a ref.tag or a ref.digest, or if it is a chart, pass --follow-charts.")
		return
	}
	switch {
	case g.excludes(artifact):
	case !g.request.FollowCharts && !slices.Contains(g.options.Known, artifact):
		g.suspectOf(l, "has Flux pull "+artifact.String()+", which is not mirrored", "Pass --follow-charts, or name it with --image.")
	default:
		g.add(artifact, Location{File: l.in.Origin, Line: l.Line, Object: l.String(), Rule: "oci-repository"}).Role = lock.Artifact
		sourceOf(l).Artifact = artifact
	}
}

// trial renders one installer's chart, as it is and with edits.
type trial struct {
	installer
	g     *gatherer
	chart helm.Package
	site  helm.Site
	// wanted are the images of the object as it is.
	wanted []ref.Ref
	// upgradeErr is set once the chart has refused to render as an upgrade.
	upgradeErr error
}

// renderings are a chart as an install, and if it allows, as an upgrade.
type renderings []*rendering

func (all renderings) images() (images []ref.Ref) {
	for _, r := range all {
		images = append(images, r.images()...)
	}
	return slices.Compact(slices.SortedFunc(slices.Values(images), ref.Compare))
}

// fromChart returns the install's images, unless a post-renderer may have changed them.
func (all renderings) fromChart(i installer) []ref.Ref {
	if len(yamledit.Items(i.node, "spec", "postRenderers")) > 0 {
		return nil
	}
	return all[0].images()
}

// render does with an object what its controller would.
func (t *trial) render(ctx context.Context, object *yaml.Node) (renderings, error) {
	release := t.g.releaseOf(t.installer, object, t.chart).Release
	once := func(site helm.Site) (*rendering, error) {
		data, err := release.Template(ctx, site)
		if err == nil && t.controller == flux {
			data, err = postRender(data, yamledit.Items(object, "spec", "postRenderers"))
		}
		if err != nil {
			return nil, err
		}
		return t.g.scanRendering(t.chart.FileName(), data)
	}
	installed, err := once(t.site)
	// Argo CD renders every sync as an install.
	if err != nil || t.controller == argo || t.upgradeErr != nil {
		return renderings{installed}, err
	}
	site := withAPIs(t.site, installed.data)
	site.Upgrade = true
	upgraded, err := once(site)
	if err != nil {
		t.upgradeErr = err
		return renderings{installed}, nil
	}
	return renderings{installed, upgraded}, nil
}
