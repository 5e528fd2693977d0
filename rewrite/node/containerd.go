package node

import (
	"context"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"

	tomledit "github.com/airlift/airlift/internal/edit/toml"
	nodechange "github.com/airlift/airlift/internal/node/change"
	nodeconfig "github.com/airlift/airlift/internal/node/config"
)

var (
	versionKey  = tomledit.Path{"version"}
	disabledKey = tomledit.Path{"disabled_plugins"}
)

// setCRI writes the login into config.toml and not as a header in hosts.toml: containerd 1.6 doesn't
// show that header to a token service, and here it is tied to the mirror's host alone.
func (s Settings) setCRI(doc *tomledit.Doc, keys nodeconfig.Keys, hostsDir string) {
	if s.sandbox() != "" {
		doc.Set(keys.Sandbox, tomledit.String(s.sandbox()))
	}
	doc.Set(keys.Registry.Join("config_path"), tomledit.String(hostsDir))
	if s.hasLogin() {
		login := keys.Registry.Join("configs", s.host(), "auth")
		doc.Set(login.Join("username"), tomledit.String(s.Access.Login.Username))
		doc.Set(login.Join("password"), tomledit.String(s.Access.Login.Password))
	}
}

func (p *plan) containerd(ctx context.Context, configFile, unit string) {
	config, err := nodeconfig.ReadContainerd(p.tree, configFile)
	if err != nil {
		p.changes.Fail(err)
		return
	}
	p.chooseVersion(ctx, config)
	if old := config.Login(p.host()); p.hasLogin() && old.Username != "" && old.Username != p.Access.Login.Username {
		p.warn(old.Origin, "containerd holds one login for a registry, so that of "+old.Username+" for "+p.host()+" is replaced", "")
	}
	if strings.HasPrefix(p.host(), "[") && config[0].Version < 3 {
		p.warn("", "containerd 1.6 can't parse an image name that starts with an IPv6 address", ipv6Fix)
	}
	hostsDir := p.hostsDir(config)
	p.migrateMirrors(config, hostsDir)
	p.containerdHosts(hostsDir)

	for i, part := range config {
		disabled := part.Doc.Get(disabledKey).Texts()
		enable := slices.ContainsFunc(disabled, nodeconfig.IsCRIPlugin)
		if enable {
			part.Doc.Set(disabledKey, tomledit.Strings(slices.DeleteFunc(disabled, nodeconfig.IsCRIPlugin)...))
			p.warn(part.Name, "containerd's CRI plugin was disabled, and kubelet needs it, so it is enabled", "")
		}
		edit := i == 0 || p.overridesRoot(part)
		if edit {
			removeMirrors(part)
			p.setCRI(part.Doc, part.Keys(), hostsDir)
		}
		if edit || enable {
			p.putTOML(nodechange.File{Path: part.Name, Secret: edit && p.hasLogin(), Service: unit}, part.Doc)
		}
	}
}

// overridesRoot reports whether an import would undo what is set in config.toml.
func (p *plan) overridesRoot(part nodeconfig.ContainerdPart) bool {
	keys := part.Keys()
	return part.Replaces || part.Doc.Has(keys.Sandbox) || part.Doc.Has(keys.Registry)
}

var containerd2 = regexp.MustCompile(` v?[2-9]\.\d+\.\d+`)

// chooseVersion gives a version to a config.toml that has none, which containerd reads as version 1.
// Only a file that uses that version's short plugin names stays with it.
func (p *plan) chooseVersion(ctx context.Context, config nodeconfig.ContainerdConfig) {
	root := config[0].Doc
	plugins := root.Names(tomledit.Path{"plugins"})
	names := slices.Concat(plugins, root.Get(tomledit.Path{"required_plugins"}).Texts(),
		slices.DeleteFunc(root.Get(disabledKey).Texts(), nodeconfig.IsCRIPlugin))
	short := func(name string) bool { return !strings.HasPrefix(name, "io.containerd.") }
	if root.Has(versionKey) || slices.ContainsFunc(names, short) {
		return
	}
	version := 2 // Every release reads it.
	if root.Has(nodeconfig.KeysOf(3).Table) || root.Has(nodeconfig.KeysOf(3).CNI[:2]) || len(plugins) == 0 && p.isContainerd2(ctx) {
		version = 3
	}
	for _, part := range config[1:] {
		// containerd 2.3 refuses an import that is newer than config.toml.
		if len(plugins) == 0 {
			version = max(version, part.Version)
		}
	}
	if len(plugins) > 0 {
		p.warn(config[0].Name, "this file had no version, so containerd 1.x ignored its [plugins] tables; it gets one, and they take effect", "")
	}
	root.Set(versionKey, tomledit.Int(version))
	for i, part := range config {
		if i == 0 || !part.Doc.Has(versionKey) {
			config[i].Version = version
			config[i].Replaces = i > 0 && version < 3 && part.Doc.Has(nodeconfig.KeysOf(version).Table)
		}
	}
}

func (p *plan) isContainerd2(ctx context.Context) bool {
	program := p.tree.Program("containerd")
	if program == "" {
		return false
	}
	output, _ := exec.CommandContext(ctx, program, "--version").Output()
	return containerd2.Match(output)
}

// hostsDir returns the one folder for config_path. From 2.1 containerd takes a list of them for a
// single name, and silently finds no hosts.toml.
func (p *plan) hostsDir(config nodeconfig.ContainerdConfig) string {
	dirs, file := config.HostsDirs()
	if len(dirs) == 0 {
		if dormant := p.tree.Glob(path.Join(nodeconfig.ContainerdHostsDir, "*", nodeconfig.HostsFile)); len(dormant) > 0 {
			p.warn(file, "config_path was not set, so containerd before 2.2 ignored "+strings.Join(dormant, ", ")+"; that changes now", "")
		}
		return nodeconfig.ContainerdHostsDir
	}
	for _, dir := range dirs[1:] {
		for _, folder := range p.tree.Below(dir) {
			if !p.tree.Exists(nodeconfig.HostFolder(p.tree, dirs[0], path.Base(folder))) {
				p.copyFolder(folder, path.Join(dirs[0], path.Base(folder)))
			}
		}
	}
	return dirs[0]
}

func (p *plan) copyFolder(from, to string) {
	names := p.tree.Below(from)
	for _, name := range names {
		target := path.Join(to, path.Base(name))
		info, err := p.tree.Stat(name)
		if err != nil || info.IsDir() || p.changes.Read(target) != nil {
			continue
		}
		file := nodechange.File{Path: target, Data: p.changes.Read(name), Format: nodechange.Whole, Secret: info.Mode().Perm()&0o044 == 0}
		if path.Base(name) == nodeconfig.HostsFile {
			file.Format = nodechange.TOML
		}
		p.changes.Put(file)
	}
	if len(names) > 0 {
		p.warn(from, "newer containerds read only one config_path folder, so this is copied to "+to, "Make later changes there.")
	}
}
