package pipeline

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/airlift/airlift/cmd/internal/outdir"
	"github.com/airlift/airlift/internal/inventory"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/text/shell"
)

// leaving names the whole inputs that a run would drop from the folder and from its lock.
func leaving(before holdings, f *folder) (names []string) {
	if before.lock != nil && before.lock.Mirror != nil && len(before.lock.Kubernetes) > 0 && len(f.lock.Kubernetes) == 0 {
		names = append(names, "kubeadm's images")
	}
	for _, input := range before.inputs {
		stays := slices.ContainsFunc(f.inputs, func(now outdir.Input) bool { return now.Name == input.Name })
		switch {
		case stays || input.Name == unknownInput || input.Name == outdir.Kubeadm && names != nil:
		case input.Name == inventory.NamedImages:
			names = append(names, "the images of --image")
		case inventory.IsCluster(input.Name):
			names = append(names, "the images of "+input.Name)
		default:
			names = append(names, input.Name)
		}
	}
	if files := filesLeaving(before.lock, f.lock); files != "" {
		names = append(names, files)
	}
	return names
}

func (r *Run) refuseLeaving(before holdings, f *folder) error {
	names := leaving(before, f)
	if names == nil || !r.Config.Strict {
		return nil
	}
	return problem.BadInput("this run would drop %s, and --strict refuses that", strings.Join(names, ", ")).At(r.Dir).
		Next("Pass --add to keep them. To drop them, run this once without --strict.")
}

// setAside adds a copy of the earlier folder to files if inputs leave it, and returns the warning to give.
func (r *Run) setAside(before holdings, f *folder, files outdir.Files) []problem.Warning {
	names := leaving(before, f)
	if names == nil {
		return nil
	}
	earlier := maps.Clone(before.files)
	earlier.AddRecord(outdir.Record{Inputs: before.inputs})
	if before.lock != nil {
		earlier[outdir.Lock] = before.lock.Marshal()
	}
	place := filepath.Join(r.Dir, files.AddEarlier(earlier))
	fix := "`verify`, `secrets` and `prune` no longer know of them. " +
		"The earlier folder, without its credentials, is in " + place + "."
	if before.lock != nil && r.checkSameMirror(before) == nil && !f.served {
		fix += "\nTo have both, run:\n  " + r.rejoinCommand(place, f)
	}
	return []problem.Warning{{Where: r.Dir, Why: "this run replaces the folder, and drops " + strings.Join(names, ", "), Fix: fix}}
}

// rejoinCommand needs no input and no source: the folder and its lock name the mirror.
func (r *Run) rejoinCommand(earlier string, f *folder) string {
	c := r.Config
	command := "airlift rewrite"
	if f.synced {
		command = "airlift sync"
	}
	command += " --add-folder " + shell.Path(earlier)
	flags := []struct {
		name, value string
		needed      bool
	}{
		{"out", r.Dir, r.Dir != outdir.Default},
		{"lock", f.lockFile, c.Lock != ""},
		{"client-cert", c.ClientCert, c.ClientCert != "" && f.synced},
		{"client-key", c.ClientKey, c.ClientKey != "" && f.synced},
	}
	for _, flag := range flags {
		if flag.needed {
			command += " --" + flag.name + " " + shell.Path(flag.value)
		}
	}
	if c.NoCredentials {
		command += " --no-credentials"
	}
	return command
}
