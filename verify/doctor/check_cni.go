package doctor

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/airlift/airlift/internal/text/shell"
)

func (f *facts) cni() *cniFacts {
	if f.node == nil || f.node.cni.confDir == "" {
		return nil
	}
	return &f.node.cni
}

// runs takes the cluster's word where there is one, since a file can outlive its program.
func (f *facts) runs(p provider) bool {
	if f.node.name != "" {
		return f.cluster.agentOn(f.node.name, p)
	}
	return slices.Contains(f.node.cni.running, p.name)
}

// intended returns the index of the config that should be first. Those before it are left over.
func (f *facts) intended() int {
	configs := f.node.cni.configs
	first, known := configs[0].provider()
	if configs[0].broken || known && (first.trace == "" || f.runs(first)) {
		return 0
	}
	// What chains onto another CNI, such as Istio's or Cilium's plugin, names that CNI too.
	if !known && !slices.Contains([]string{"bridge", "ptp", "loopback"}, configs[0].plugins[0]) {
		return 0
	}
	for i, config := range configs {
		other, ok := config.provider()
		// A Calico that has yet to start is not left over because of some file behind it.
		if ok && !slices.Contains(configs[0].plugins, other.plugin) && (first.name != "Calico" || f.runs(other)) {
			return i
		}
	}
	return 0
}

func leftoverCNI(f *facts) []suspect {
	cni := f.cni()
	if cni == nil || len(cni.configs) == 0 || f.intended() == 0 {
		return nil
	}
	n, wanted := f.node, cni.configs[f.intended()]
	right, _ := wanted.provider()
	s := suspect{leadsTo: n.state(wrongCNI, noNetwork), Finding: Finding{Check: "cni-leftover", Confidence: Likely,
		Fix: "Move it out of the folder, restart the runtime, and delete the pods that are stuck so that they are made again."}}
	owner := "another CNI"
	for i, config := range cni.configs[:f.intended()] {
		what := "sorts before " + path.Base(wanted.path)
		if p, ok := config.provider(); ok {
			what += ", and " + p.name + " doesn't run on this node"
			if i == 0 {
				owner = p.name
			}
		}
		s.Evidence = append(s.Evidence, n.file(config.path, what))
		s.Commands = append(s.Commands, "mv "+shell.Quote(config.path)+" "+shell.Quote(config.path+".unused"))
	}
	s.Cause = fmt.Sprintf("a config left by %s sorts first in %s, so the runtime uses it in place of %s's", owner, cni.confDir, right.name)
	s.Evidence = append(s.Evidence, n.file(wanted.path, "is "+right.name+"'s, and is not used"))
	s.Commands = append(s.Commands, "systemctl restart "+n.runtime.Unit)
	return []suspect{s}
}

func brokenCNIConfig(f *facts) []suspect {
	cni := f.cni()
	if cni == nil || len(cni.configs) == 0 || !cni.configs[0].broken {
		return nil
	}
	name := cni.configs[0].path
	return []suspect{{leadsTo: f.node.state(noConfig, noNetwork), Finding: Finding{Check: "cni-config-broken", Confidence: Certain,
		Cause:    "the CNI config that sorts first can't be loaded",
		Evidence: []Evidence{f.node.file(name, "is not JSON, or names no plugin")},
		Fix:      "Move it away. The CNI's pod writes its own config again when it restarts.",
		Commands: []string{"mv " + shell.Quote(name) + " " + shell.Quote(name+".unused")}}}}
}

func missingPlugins(f *facts) []suspect {
	cni := f.cni()
	if cni == nil || len(cni.configs) == 0 {
		return nil
	}
	return f.lacking(cni.configs[f.intended()].plugins)
}

// missingLoopback is for a node with no config, where the CNI's own pod may yet bring the plugin.
func missingLoopback(f *facts) []suspect {
	cni := f.cni()
	if cni == nil || len(cni.configs) > 0 {
		return nil
	}
	found := f.lacking(nil)
	for i := range found {
		found[i].follows = f.node.state(noAgent)
	}
	return found
}

func (f *facts) lacking(plugins []string) []suspect {
	n, cni := f.node, f.node.cni
	if cni.needsLoopback {
		plugins = union([]string{"loopback"}, plugins)
	}
	missing := slices.DeleteFunc(slices.Clone(plugins), func(name string) bool { return slices.Contains(cni.programs, name) })
	if len(missing) == 0 {
		return nil
	}
	dir := cni.pluginDirs[0]
	s := suspect{leadsTo: n.state(noPlugin, noNetwork), Finding: Finding{Check: "cni-plugin-missing", Confidence: Certain,
		Cause: "CNI plugins are missing from " + strings.Join(cni.pluginDirs, " and ") + ": " + strings.Join(missing, ", "),
		Fix:   pluginFix, Commands: []string{unpackPlugins(dir)}}}
	for _, name := range missing {
		s.Evidence = append(s.Evidence, n.file(path.Join(dir, name), "is not there"))
	}
	if slices.ContainsFunc(missing, func(name string) bool { return strings.HasPrefix(name, "calico") }) {
		s.Commands = append(s.Commands, restartCalico(n.name))
	}
	if !slices.ContainsFunc(missing, func(name string) bool { return !slices.Contains(cni.elsewhere, name) }) {
		s.Evidence = append(s.Evidence, n.file(usualPluginDir, "has them, and the runtime doesn't look there"))
		s.Fix = "Set the runtime's plugin folder (bin_dir for containerd) to " + usualPluginDir + " and restart it, or link them."
		s.Commands = []string{"mkdir -p " + shell.Quote(dir) + " && ln -s " + usualPluginDir + "/* " + shell.Quote(dir)}
	}
	return []suspect{s}
}

const pluginFix = "On that node, unpack the standard CNI plugins there, or install the kubernetes-cni package. A CNI's own plugins come back when its pod restarts."

func unpackPlugins(dir string) string {
	return "tar -C " + shell.Quote(dir) + " -xzf cni-plugins-linux-*.tgz"
}

func restartCalico(node string) string {
	if node == "" {
		node = "NODE"
	}
	return "kubectl delete pod -A -l k8s-app=calico-node --field-selector spec.nodeName=" + shell.Quote(node)
}

func (f *facts) noCNI(cause string, evidence Evidence) Finding {
	return Finding{Check: "cni-config-missing", Confidence: Certain, Cause: cause, Evidence: []Evidence{evidence},
		Fix:      "Apply a CNI's manifest. If you have, its pod has not run on this node yet: look at that pod.",
		Commands: []string{f.applyManifests(false), "kubectl get pods -A -o wide"}}
}

func missingCNIConfig(f *facts) []suspect {
	cni := f.cni()
	if cni == nil || len(cni.configs) > 0 {
		return nil
	}
	return []suspect{{follows: f.node.state(noAgent), leadsTo: f.node.state(noConfig, noNetwork),
		Finding: f.noCNI("the node has no CNI config, so it stays NotReady and only host-network pods start",
			f.node.file(cni.confDir, "has no .conf, .conflist or .json file"))}}
}

func noNodenameFinding(node string, evidence ...Evidence) Finding {
	return Finding{Check: "calico-nodename-missing", Confidence: Certain, Evidence: evidence,
		Cause:    "calico-node has never started on the node, so " + calicoNodename + " is missing and Calico's plugin refuses every pod",
		Fix:      "Find out why calico-node doesn't run there. If Calico was removed, remove its config from the CNI folder too.",
		Commands: []string{"kubectl get pods -A -o wide -l k8s-app=calico-node", restartCalico(node)}}
}

func missingNodename(f *facts) []suspect {
	cni := f.cni()
	if cni == nil || len(cni.configs) == 0 || cni.hasNodename {
		return nil
	}
	n, config := f.node, cni.configs[f.intended()]
	if !slices.Contains(config.plugins, "calico") || config.nodenameOptional {
		return nil
	}
	return []suspect{{follows: n.state(noAgent), leadsTo: n.state(noNodename, noNetwork),
		Finding: noNodenameFinding(n.name, n.file(calicoNodename, "is not there"), n.file(config.path, "calls Calico's plugin"))}}
}
