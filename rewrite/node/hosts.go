package node

import (
	"path"
	"slices"
	"strings"

	tomledit "github.com/airlift/airlift/internal/edit/toml"
	"github.com/airlift/airlift/internal/lock"
	nodechange "github.com/airlift/airlift/internal/node/change"
	nodeconfig "github.com/airlift/airlift/internal/node/config"
)

var (
	hostTable = tomledit.Path{"host"}
	serverKey = tomledit.Path{"server"}
)

// setMirrorHost puts the TLS settings at the top level. Under [host."…"] alone, a missing image
// would make containerd fall through to the server without them, and report a bad certificate.
func (s Settings) setMirrorHost(doc *tomledit.Doc, certsDir string) {
	if server := doc.Get(serverKey).Text(); server == "" || hostOf(server) == s.host() {
		doc.Set(serverKey, tomledit.String(s.url()))
	}
	s.setTLS(doc, nil, certsDir)
	// containerd 1.6 ignores a file without this table.
	doc.AddTable(hostTable)
}

func (s Settings) setTLS(doc *tomledit.Doc, table tomledit.Path, certsDir string) {
	for _, c := range s.certificates() {
		switch c.name {
		case caFile:
			addCA(doc, table, path.Join(certsDir, caFile))
		case clientKeyFile:
			pair := tomledit.Strings(path.Join(certsDir, clientCertFile), path.Join(certsDir, clientKeyFile))
			doc.Set(table.Join("client"), tomledit.Array(pair))
		}
	}
	if s.Lock.Mirror.Transport == lock.HTTPSUnverified {
		doc.Set(table.Join("skip_verify"), tomledit.Bool(true))
	}
}

func addCA(doc *tomledit.Doc, table tomledit.Path, name string) {
	if names := doc.Get(table.Join("ca")).Texts(); !slices.Contains(names, name) {
		doc.Set(table.Join("ca"), tomledit.Strings(append(names, name)...))
	}
}

func hostOf(url string) string {
	if _, rest, ok := strings.Cut(url, "://"); ok {
		url = rest
	}
	host, _, _ := strings.Cut(url, "/")
	return host
}

// hostFolder also knows the folders that this install will make.
func (p *plan) hostFolder(hostsDir, host string) string {
	for _, name := range nodeconfig.HostFolders(host) {
		if dir := path.Join(hostsDir, name); p.tree.Exists(dir) || len(p.changes.Planned(dir)) > 0 {
			return dir
		}
	}
	return path.Join(hostsDir, host)
}

func (p *plan) containerdHosts(hostsDir string) {
	dir := p.hostFolder(hostsDir, p.host())
	p.putCertificates(dir)
	name := path.Join(dir, nodeconfig.HostsFile)
	doc := p.openHosts(name)
	p.setMirrorHost(doc, dir)
	tables := []tomledit.Path{nil}
	for _, url := range doc.Names(hostTable) {
		if hostOf(url) == p.host() {
			p.setTLS(doc, hostTable.Join(url), dir)
			tables = append(tables, hostTable.Join(url))
		}
	}
	for _, table := range tables {
		p.dropStale(doc, name, table)
	}
	p.putTOML(nodechange.File{Path: name}, doc)

	if p.redirect {
		for _, upstream := range p.upstreams() {
			p.redirectHost(hostsDir, upstream, dir)
		}
	}
}

// dropStale removes a login header, which would outlive the next rotation, and a skip_verify that
// an earlier install set for a mirror that is verified by now.
func (p *plan) dropStale(doc *tomledit.Doc, name string, table tomledit.Path) {
	for _, header := range doc.Names(table.Join("header")) {
		if p.hasLogin() && strings.EqualFold(header, "Authorization") {
			doc.Delete(table.Join("header", header))
		}
	}
	original, err := tomledit.Parse(p.changes.Original(name))
	skip := table.Join("skip_verify")
	if p.Lock.Mirror.Transport != lock.HTTPSUnverified && (err != nil || !original.Has(skip)) {
		doc.Delete(skip)
	}
}

func (p *plan) openHosts(name string) *tomledit.Doc {
	data := p.changes.Read(name)
	doc, err := tomledit.Parse(data)
	if err != nil {
		p.warn(name, "containerd ignored this file, since "+err.Error()+"; it is replaced", "")
		doc = &tomledit.Doc{}
	}
	if err != nil || len(data) == 0 {
		p.adoptCertificates(doc, path.Dir(name))
	}
	return doc
}

// adoptCertificates keeps those that containerd finds by their names while there is no hosts.toml.
func (p *plan) adoptCertificates(doc *tomledit.Doc, dir string) {
	var pairs []tomledit.Value
	for _, name := range append(p.tree.Below(dir), p.changes.Planned(dir)...) {
		key := strings.TrimSuffix(name, ".cert") + ".key"
		switch {
		case strings.HasPrefix(path.Base(name), "airlift-"):
		case path.Ext(name) == ".crt":
			addCA(doc, nil, name)
		case path.Ext(name) == ".cert" && p.changes.Read(key) != nil:
			pairs = append(pairs, tomledit.Strings(name, key))
		}
	}
	if len(pairs) > 0 {
		doc.Set(tomledit.Path{"client"}, tomledit.Array(pairs...))
	}
}

// redirectHost makes the mirror the first place tried for an upstream's images. The file holds no
// login: containerd takes that from config.toml by the host that it is talking to.
func (p *plan) redirectHost(hostsDir, upstream, certsDir string) {
	dir := p.hostFolder(hostsDir, upstream)
	if fallback := path.Join(hostsDir, "_default"); !p.tree.Exists(dir) && p.tree.Exists(fallback) {
		p.warn(fallback, upstream+" gets a folder of its own, so this one no longer applies to it", "")
	}
	name := path.Join(dir, nodeconfig.HostsFile)
	doc := p.openHosts(name)
	url := p.url() + path.Join("/v2", p.rootOf(upstream).Prefix())
	table := hostTable.Join(url)
	if strings.HasPrefix(p.host(), "[") {
		// No spelling of a [host] entry with an IPv6 address suits both containerd 1.x and 2.x.
		table = nil
		doc.Set(serverKey, tomledit.String(url))
		doc.AddTable(hostTable)
	} else {
		for _, other := range doc.Names(hostTable) {
			if other != url && hostOf(other) == p.host() {
				doc.Delete(hostTable.Join(other))
			}
		}
		doc.AddTable(table)
	}
	doc.Set(table.Join("capabilities"), tomledit.Strings("pull", "resolve"))
	doc.Set(table.Join("override_path"), tomledit.Bool(true))
	p.setTLS(doc, table, certsDir)
	p.dropStale(doc, name, table)
	p.putTOML(nodechange.File{Path: name}, doc)
}
