package config

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/airlift/airlift/internal/node/rootfs"
)

// The earlier folder wins.
var unitDirs = []string{"/etc/systemd/system", "/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system"}

func unitFiles(unit string) []string {
	var names []string
	for _, dir := range unitDirs {
		names = append(names, path.Join(dir, unit))
	}
	return names
}

// UnitCommand returns a systemd unit's ExecStart in force, and the file that sets it, leaving out the
// drop-in except. Both are "" if there is no such unit.
func UnitCommand(tree rootfs.Tree, unit, except string) (command, file string) {
	units := unitFiles(unit)
	i := slices.IndexFunc(units, tree.Exists)
	if i < 0 {
		return "", ""
	}
	dropIns := map[string]string{}
	for _, main := range slices.Backward(units) {
		for _, name := range tree.Glob(main + ".d/*.conf") {
			dropIns[path.Base(name)] = name
		}
	}
	names := []string{units[i]}
	for _, base := range slices.Sorted(maps.Keys(dropIns)) {
		names = append(names, dropIns[base])
	}
	for _, name := range names {
		data, _ := tree.Read(name)
		for line := range strings.Lines(strings.ReplaceAll(string(data), "\\\n", " ")) {
			if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "ExecStart" && name != except {
				command, file = strings.TrimSpace(value), name
			}
		}
	}
	return command, file
}
