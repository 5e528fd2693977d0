package node

import (
	"encoding/json"
	"slices"

	"github.com/airlift/airlift/auth"
	jsonedit "github.com/airlift/airlift/internal/edit/json"
	nodechange "github.com/airlift/airlift/internal/node/change"
	nodeconfig "github.com/airlift/airlift/internal/node/config"
)

const kubeletUnit = "kubelet"

// loginFile is a config.json that gets the mirror's login.
type loginFile struct {
	path string
	// hides are the files that its reader uses only while this one doesn't exist.
	hides []string
	// keys are the spellings under which the reader finds the mirror. The first that isn't another
	// user's is taken, or else the last.
	keys    []string
	service string
}

func (p *plan) kubelet() {
	kubelet := nodeconfig.ReadKubelet(p.tree)
	// kubelet drops the scheme, and tries every login that matches.
	p.putLogin(loginFile{path: kubelet.LoginFile, hides: kubelet.LoginFiles()[1:],
		keys: []string{p.host(), "https://" + p.host(), "http://" + p.host()}, service: kubeletUnit})
}

// replacesLogin leaves a file that can't be read for the plan itself to report.
func (p *plan) replacesLogin(runtime nodeconfig.Runtime, containerdFile string) bool {
	mirror := p.Lock.Mirror.PullFrom
	setup, _ := nodeconfig.ReadSetup(p.tree, runtime, containerdFile, mirror)
	_, logins, _ := nodeconfig.LoginsFor(p.tree, nodeconfig.ReadKubelet(p.tree).LoginFiles()[:1], mirror)
	logins = append(logins, setup.Logins...)
	return p.hasLogin() && len(logins) > 0 && !nodeconfig.HasLogin(logins, p.Access.Login)
}

func (p *plan) putLogin(file loginFile) {
	if !p.hasLogin() {
		return
	}
	current := p.changes.Read(file.path)
	config, auths, err := parseLogins(current)
	if err != nil {
		p.unreadable(file.path, err)
		return
	}
	if len(current) == 0 {
		p.inherit(auths, file)
	}
	_, theirs, err := parseLogins(p.changes.Original(file.path))
	free := slices.IndexFunc(file.keys, func(key string) bool {
		return err != nil || theirs.Get(key) == nil || usernameOf(theirs.Get(key)) == p.Access.Login.Username
	})
	if free < 0 {
		free = len(file.keys) - 1
		p.warn(file.path, "another user's login for "+file.keys[free]+" is replaced", "")
	}
	_, ours, _ := parseLogins(auth.DockerConfig(p.host(), p.Access.Login))
	auths.Set(file.keys[free], ours.Get(p.host()))
	config.Set("auths", auths.Bytes())
	data := config.Bytes()
	if jsonedit.Equal(data, current) {
		data = current
	}
	p.changes.Put(nodechange.File{Path: file.path, Data: data, Format: nodechange.JSON, Secret: true, Service: file.service})
}

// inherit copies the logins that the new file would hide. One for the mirror itself stays behind:
// in root's Docker config that is the push login, which doesn't belong on a node.
func (p *plan) inherit(auths *jsonedit.Object, file loginFile) {
	name, data, err := nodeconfig.FirstLogins(p.tree, file.hides)
	p.changes.Fail(err)
	_, hidden, err := parseLogins(data)
	if err != nil {
		return
	}
	for _, key := range hidden.Names() {
		if hostOf(key) != p.host() && hostOf(key) != p.Lock.Mirror.Registry.Host() && usernameOf(hidden.Get(key)) != "" {
			auths.Set(key, hidden.Get(key))
		}
	}
	if len(auths.Names()) > 0 {
		p.warn(name, "the new "+file.path+" hides this file, so its logins for other registries are copied there", "Make later changes there.")
	}
}

func parseLogins(data []byte) (config, auths *jsonedit.Object, err error) {
	config, err = jsonedit.Parse(data)
	if err != nil {
		return nil, nil, err
	}
	auths, err = jsonedit.Parse(config.Get("auths"))
	return config, auths, err
}

func usernameOf(entry []byte) string {
	var login struct{ Username, Auth string }
	if json.Unmarshal(entry, &login) == nil && login.Auth != "" {
		return nodeconfig.BasicLogin(login.Auth, "").Username
	}
	return login.Username
}
