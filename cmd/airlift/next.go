package main

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/airlift/airlift/cmd/internal/outdir"
	"github.com/airlift/airlift/cmd/internal/pipeline"
	"github.com/airlift/airlift/internal/inventory"
	"github.com/airlift/airlift/internal/text/shell"
)

// progress says which steps a run has taken itself.
type progress struct {
	// copied is set if the images are in the mirror, node if this node was set up, and cluster if
	// the secrets were applied.
	copied, node, cluster bool
}

// printNext prints the commands that remain, ready to paste, in an order that works.
func (c *call) printNext(outcome *pipeline.Outcome, done progress) {
	steps := c.nextSteps(outcome, done)
	report(c, "next", slices.DeleteFunc(append([]string{}, steps...), func(step string) bool { return strings.HasPrefix(step, "#") }))
	if len(steps) > 0 {
		c.say("\nNext:\n  %s", strings.Join(steps, "\n  "))
	}
}

func (c *call) nextSteps(outcome *pipeline.Outcome, done progress) (steps []string) {
	out := outcome.Output
	inFolder := func(name string) string { return shell.Path(filepath.Join(out.Dir, name)) }
	own := ""
	if filepath.Clean(out.Dir) != outdir.Default {
		own += " --dir " + shell.Path(out.Dir)
	}
	if c.config.Lock != "" {
		own += " --lock " + shell.Path(outcome.LockFile)
	}
	mirror, versions := out.Lock.Mirror, out.Lock.Kubernetes
	if !done.copied {
		steps = append(steps, "# `rewrite` copies no image. Once the mirror is filled, check it:", "airlift verify"+own)
	}
	withheld := out.Access.Login.IsZero() && mirror.SecretName != ""
	if withheld {
		steps = append(steps, "# No login was written. Unless it is managed elsewhere, set AIRLIFT_PULL_USERNAME and AIRLIFT_PULL_PASSWORD:", "airlift secrets"+own)
	}
	if !done.node {
		steps = append(steps, "# On each node, as root, with a copy of the folder:", "airlift node install"+own)
	}
	var static []string
	for _, output := range outcome.Files {
		if output.Kind == inventory.StaticPod {
			static = append(static, "install -D -m 600 "+inFolder(output.Path)+" "+shell.Quote("/etc/kubernetes/manifests/"+path.Base(output.Path)))
		}
	}
	if len(static) > 0 {
		steps = slices.Concat(steps, []string{"# On each node that runs these static pods:"}, static)
	}
	if len(versions) > 1 {
		steps = append(steps, "# To upgrade a running cluster, use `kubeadm upgrade apply "+versions[len(versions)-1]+"` in place of `kubeadm init`.")
	}
	if len(versions) > 0 && !done.cluster {
		steps = append(steps, "# On the first control-plane node:", "kubeadm init --config "+inFolder(outdir.Kubeadm), "export KUBECONFIG=/etc/kubernetes/admin.conf")
	} else {
		steps = append(steps, "# With the cluster's kubeconfig:")
	}
	cluster := ""
	if c.config.Kubeconfig != "" {
		cluster += " --kubeconfig " + shell.Path(c.config.Kubeconfig)
	}
	if c.config.Context != "" {
		cluster += " --context " + shell.Quote(c.config.Context)
	}
	if withheld && len(mirror.SecretNamespaces) > 0 {
		steps = append(steps, "airlift secrets --cluster"+own+cluster)
	} else if out.HasSecrets() && !done.cluster {
		steps = append(steps, "kubectl"+cluster+" apply --server-side --field-manager airlift-secrets -f "+inFolder(outdir.Secrets))
	}
	for _, output := range outcome.Files {
		if output.Kind == inventory.Manifest {
			steps = append(steps, applySteps("kubectl"+cluster, output, inFolder(output.Path))...)
		}
	}
	return append(steps, "airlift verify --cluster"+own+cluster)
}

func applySteps(kubectl string, output inventory.Output, file string) (steps []string) {
	apply := kubectl + " apply --server-side -f " + file
	if output.Namespace != "" {
		apply += " -n " + shell.Quote(output.Namespace)
	}
	if output.OwnCRDs {
		steps = append(steps, "# This file uses CRDs of its own, so its first pass is partial.", apply+" || true")
	}
	if len(output.CRDs) > 0 {
		wait := kubectl + " wait --for=condition=Established"
		for _, crd := range output.CRDs {
			wait += " " + shell.Quote("crd/"+crd)
		}
		// `kubectl wait` fails at once for a CRD that an operator has yet to create.
		steps = append(steps, "for try in $(seq 150); do "+wait+" 2>/dev/null && break; sleep 2; done")
	}
	return append(steps, apply)
}
