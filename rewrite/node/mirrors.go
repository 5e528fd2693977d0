package node

import (
	"path"
	"slices"
	"strings"

	tomledit "github.com/airlift/airlift/internal/edit/toml"
	nodechange "github.com/airlift/airlift/internal/node/change"
	nodeconfig "github.com/airlift/airlift/internal/node/config"
)

// oldRegistry is one registry as config.toml described it before there was hosts.toml.
type oldRegistry struct {
	endpoints     []string
	ca, cert, key string
	skipVerify    bool
}

// migrateMirrors moves registry.mirrors and registry.configs.*.tls into hosts.toml files. containerd
// refuses either beside config_path, and 2.x has no other place for a CA.
func (p *plan) migrateMirrors(config nodeconfig.ContainerdConfig, hostsDir string) {
	var hosts []string
	for _, part := range config {
		registry := part.Keys().Registry
		found := part.Doc.Names(registry.Join("mirrors"))
		for _, host := range part.Doc.Names(registry.Join("configs")) {
			if part.Doc.Has(registry.Join("configs", host, "tls")) {
				found = append(found, host)
			}
		}
		if len(found) > 0 {
			p.warn(part.Name, "containerd refuses registry.mirrors and tls tables beside config_path, so they move to hosts.toml files in "+hostsDir, "")
		}
		hosts = append(hosts, found...)
	}
	slices.Sort(hosts)
	for _, host := range slices.Compact(hosts) {
		old := readOldRegistry(config, host)
		if len(old.endpoints) == 0 {
			old.endpoints = readOldRegistry(config, "*").endpoints
		}
		dir := p.hostFolder(hostsDir, host)
		if host == "*" {
			dir = path.Join(hostsDir, "_default")
		}
		var doc tomledit.Doc
		old.setTLS(&doc, nil)
		for _, endpoint := range old.endpoints {
			if !strings.Contains(endpoint, "://") {
				endpoint = defaultScheme(endpoint) + endpoint
			}
			table := hostTable.Join(endpoint)
			doc.Set(table.Join("capabilities"), tomledit.Strings("pull", "resolve"))
			// An endpoint's path was used as it stood.
			if _, rest, _ := strings.Cut(endpoint, hostOf(endpoint)); strings.Trim(rest, "/") != "" {
				doc.Set(table.Join("override_path"), tomledit.Bool(true))
			}
			readOldRegistry(config, hostOf(endpoint)).setTLS(&doc, table)
		}
		doc.AddTable(hostTable)
		p.putTOML(nodechange.File{Path: path.Join(dir, nodeconfig.HostsFile)}, &doc)
	}
}

func defaultScheme(endpoint string) string {
	for _, local := range []string{"localhost", "127.0.0.1", "[::1]"} {
		if host := hostOf(endpoint); host == local || strings.HasPrefix(host, local+":") {
			return "http://"
		}
	}
	return "https://"
}

func readOldRegistry(config nodeconfig.ContainerdConfig, host string) oldRegistry {
	get := func(key ...string) tomledit.Value {
		value, _ := config.Get(func(k nodeconfig.Keys) tomledit.Path { return k.Registry.Join(key...) })
		return value
	}
	tls := func(key string) string { return get("configs", host, "tls", key).Text() }
	return oldRegistry{
		endpoints: get("mirrors", host, "endpoint").Texts(),
		ca:        tls("ca_file"), cert: tls("cert_file"), key: tls("key_file"),
		skipVerify: tls("insecure_skip_verify") == "true",
	}
}

func (r oldRegistry) setTLS(doc *tomledit.Doc, table tomledit.Path) {
	if r.ca != "" {
		addCA(doc, table, r.ca)
	}
	if r.cert != "" {
		doc.Set(table.Join("client"), tomledit.Array(tomledit.Strings(r.cert, r.key)))
	}
	if r.skipVerify {
		doc.Set(table.Join("skip_verify"), tomledit.Bool(true))
	}
}

func removeMirrors(part nodeconfig.ContainerdPart) {
	registry := part.Keys().Registry
	for _, host := range part.Doc.Names(registry.Join("mirrors")) {
		part.Doc.Delete(registry.Join("mirrors", host))
	}
	for _, host := range part.Doc.Names(registry.Join("configs")) {
		part.Doc.Delete(registry.Join("configs", host, "tls"))
	}
}
