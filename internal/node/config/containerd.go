package config

import (
	"cmp"
	"encoding/base64"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/airlift/airlift/internal/credential"
	tomledit "github.com/airlift/airlift/internal/edit/toml"
	"github.com/airlift/airlift/internal/node/rootfs"
	"github.com/airlift/airlift/internal/problem"
)

// Where containerd's settings are, unless the node says otherwise.
const (
	ContainerdFile     = "/etc/containerd/config.toml"
	ContainerdHostsDir = "/etc/containerd/certs.d"
	// HostsFile is in each registry's folder.
	HostsFile = "hosts.toml"
)

const (
	criV2        = "io.containerd.grpc.v1.cri"
	criImages    = "io.containerd.cri.v1.images"
	criRuntime   = "io.containerd.cri.v1.runtime"
	newestConfig = 4
)

// IsCRIPlugin reports whether disabling the plugin of that name leaves kubelet without a runtime.
func IsCRIPlugin(name string) bool {
	return slices.Contains([]string{"cri", criV2, criImages, criRuntime}, name)
}

// Keys says where one version of containerd's config keeps the CRI's settings.
type Keys struct{ Table, Sandbox, Registry, CNI tomledit.Path }

// KeysOf returns the keys of a config version.
func KeysOf(version int) Keys {
	if version >= 3 {
		table := tomledit.Path{"plugins", criImages}
		return Keys{table, table.Join("pinned_images", "sandbox"), table.Join("registry"), tomledit.Path{"plugins", criRuntime, "cni"}}
	}
	table := tomledit.Path{"plugins", criV2}
	if version == 1 {
		table = tomledit.Path{"plugins", "cri"}
	}
	return Keys{table, table.Join("sandbox_image"), table.Join("registry"), table.Join("cni")}
}

// ContainerdPart is config.toml or a file that it imports.
type ContainerdPart struct {
	Name    string
	Doc     *tomledit.Doc
	Version int
	// Replaces is set for an import whose CRI section containerd 1.x takes in place of all before it.
	Replaces bool
}

// Keys returns where this file keeps the CRI's settings.
func (p ContainerdPart) Keys() Keys { return KeysOf(p.Version) }

// ContainerdConfig is config.toml and then its imports, in the order in which they are read.
type ContainerdConfig []ContainerdPart

// ReadContainerd reads the config at name or, for "", the one that its systemd unit uses. A file that
// isn't there gives an empty part of version 1.
func ReadContainerd(tree rootfs.Tree, name string) (ContainerdConfig, error) {
	var config ContainerdConfig
	command, _ := UnitCommand(tree, "containerd.service", "")
	if given := Flag(strings.ReplaceAll(command, " -c ", " --config "), "config"); name == "" && path.IsAbs(given) {
		name = given
	}
	names := []string{cmp.Or(name, ContainerdFile)}
	explicit := true
	for i := 0; i < len(names); i++ {
		doc, err := readTOML(tree, names[i])
		if err != nil {
			return nil, err
		}
		part := ContainerdPart{Name: names[i], Doc: doc, Version: 1}
		if i > 0 {
			part.Version = config[0].Version
		}
		if version := doc.Get(tomledit.Path{"version"}); version.Exists() {
			part.Version, err = strconv.Atoi(version.Text())
			if err != nil || part.Version > newestConfig {
				return nil, problem.BadInput("this airlift knows containerd's config up to version %d, not %s", newestConfig, version.Text()).
					At(tree.Real(part.Name)).Next("Use a newer airlift, or set the node up from the files in the output folder's node/.")
			}
		}
		part.Replaces = i > 0 && explicit && config[0].Version < 3 && doc.Has(part.Keys().Table)
		config = append(config, part)

		imports := doc.Get(tomledit.Path{"imports"})
		if i == 0 && !imports.Exists() {
			// The default from containerd 2.2 on.
			imports, explicit = tomledit.Strings("/etc/containerd/conf.d/*.toml"), false
		}
		for _, pattern := range imports.Texts() {
			if !path.IsAbs(pattern) {
				pattern = path.Join(path.Dir(part.Name), pattern)
			}
			for _, match := range tree.Glob(pattern) {
				if !slices.Contains(names, match) {
					names = append(names, match)
				}
			}
		}
	}
	return config, nil
}

// Get returns the value in force, and the file that sets it. A key that no file sets gives the
// file where it would belong.
func (c ContainerdConfig) Get(key func(Keys) tomledit.Path) (tomledit.Value, string) {
	for _, part := range slices.Backward(c) {
		if value := part.Doc.Get(key(part.Keys())); value.Exists() || part.Replaces {
			return value, part.Name
		}
	}
	return tomledit.Value{}, c[0].Name
}

// Sandbox returns the pause image, or "" for containerd's built-in one.
func (c ContainerdConfig) Sandbox() (image, file string) {
	value, file := c.Get(func(k Keys) tomledit.Path { return k.Sandbox })
	return value.Text(), file
}

// Registry is Get for a key below the CRI's registry table.
func (c ContainerdConfig) Registry(key ...string) (tomledit.Value, string) {
	return c.Get(func(k Keys) tomledit.Path { return k.Registry.Join(key...) })
}

// HostsDirs returns the folders of registry.config_path.
func (c ContainerdConfig) HostsDirs() (dirs []string, file string) {
	value, file := c.Registry("config_path")
	return strings.FieldsFunc(value.Text(), func(r rune) bool { return r == ':' }), file
}

// OldRegistry is one registry as config.toml described it before there was hosts.toml.
type OldRegistry struct {
	Endpoints     []string
	CA, Cert, Key string
	SkipVerify    bool
}

// OldRegistry returns what registry.mirrors and registry.configs say of host.
func (c ContainerdConfig) OldRegistry(host string) OldRegistry {
	tls := func(key string) string {
		value, _ := c.Registry("configs", host, "tls", key)
		return value.Text()
	}
	endpoints, _ := c.Registry("mirrors", host, "endpoint")
	return OldRegistry{
		Endpoints: endpoints.Texts(),
		CA:        tls("ca_file"), Cert: tls("cert_file"), Key: tls("key_file"),
		SkipVerify: tls("insecure_skip_verify") == "true",
	}
}

// Login returns what containerd sends to host when kubelet gives it nothing.
func (c ContainerdConfig) Login(host string) credential.Login {
	username, file := c.Registry("configs", host, "auth", "username")
	if username.Text() != "" {
		password, _ := c.Registry("configs", host, "auth", "password")
		return credential.Login{Username: username.Text(), Password: password.Text(), Origin: file}
	}
	encoded, file := c.Registry("configs", host, "auth", "auth")
	return BasicLogin(encoded.Text(), file)
}

// BasicLogin decodes base64 of "username:password". It gives no login for anything else.
func BasicLogin(encoded, origin string) credential.Login {
	pair, _ := base64.StdEncoding.DecodeString(encoded)
	username, password, _ := strings.Cut(string(pair), ":")
	return credential.Login{Username: username, Password: password, Origin: origin}
}

// CRIDisabledIn returns the file that turns the CRI off, or "".
func (c ContainerdConfig) CRIDisabledIn() string {
	for _, part := range c {
		if slices.ContainsFunc(part.Doc.Get(tomledit.Path{"disabled_plugins"}).Texts(), IsCRIPlugin) {
			return part.Name
		}
	}
	return ""
}

// HostFolders returns the names that containerd tries for a registry under config_path, in order.
// It uses the first that exists, and looks no further.
func HostFolders(host string) []string {
	if i := strings.LastIndex(host, ":"); i > 0 {
		return []string{host[:i] + "_" + host[i+1:] + "_", host}
	}
	return []string{host}
}

// HostFolder returns the folder below dir that containerd uses for host, or the one to make.
func HostFolder(tree rootfs.Tree, dir, host string) string {
	for _, name := range HostFolders(host) {
		if tree.Exists(path.Join(dir, name)) {
			return path.Join(dir, name)
		}
	}
	return path.Join(dir, host)
}
