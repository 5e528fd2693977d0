package config

import (
	"cmp"
	"encoding/json"
	"path"
	"regexp"
	"strings"

	jsonedit "github.com/airlift/airlift/internal/edit/json"
	"github.com/airlift/airlift/internal/node/rootfs"
)

// Kubelet is what kubelet's flags and config file say.
type Kubelet struct {
	// LoginFile is the first place where it looks for the node's logins.
	LoginFile string
	// Endpoint is the runtime's socket, or "" before kubeadm has run.
	Endpoint string
	// Sandbox is --pod-infra-container-image, which only dockershim acts on.
	Sandbox string
}

// KubeletFlagFiles are the files from which kubeadm's and kubespray's units take flags. The later
// ones win.
var KubeletFlagFiles = []string{
	"/var/lib/kubelet/kubeadm-flags.env", "/etc/kubernetes/kubelet.env", "/etc/sysconfig/kubelet", "/etc/default/kubelet",
}

var endpointField = regexp.MustCompile(`(?m)^"?containerRuntimeEndpoint"?: *["']?([^\s"',]+)`)

// ReadKubelet takes the defaults for whatever it can't read.
func ReadKubelet(tree rootfs.Tree) Kubelet {
	var flags string
	for _, name := range append(tree.Glob("/etc/systemd/system/kubelet.service.d/*.conf"), KubeletFlagFiles...) {
		data, _ := tree.Read(name)
		flags += string(data) + "\n"
	}
	k := Kubelet{
		LoginFile: path.Join(cmp.Or(Flag(flags, "root-dir"), "/var/lib/kubelet"), "config.json"),
		Endpoint:  Flag(flags, "container-runtime-endpoint"),
		Sandbox:   Flag(flags, SandboxFlag),
	}
	for _, name := range []string{"/var/lib/kubelet/instance-config.yaml", "/var/lib/kubelet/config.yaml"} {
		data, _ := tree.Read(name)
		if match := endpointField.FindSubmatch(data); match != nil && k.Endpoint == "" {
			k.Endpoint = string(match[1])
		}
	}
	if k.Endpoint == "" && Flag(flags, "network-plugin") != "" {
		k.Endpoint = "/var/run/dockershim.sock"
	}
	return k
}

// SandboxFlag names the pause image for cri-dockerd and for kubelet.
const SandboxFlag = "pod-infra-container-image"

// FlagPattern matches a long flag, with its value as the first group.
func FlagPattern(name string) *regexp.Regexp {
	return regexp.MustCompile(`--` + regexp.QuoteMeta(name) + `(?:=| +)("[^\s"]+"|'[^\s']+'|[^\s"']+)`)
}

// Flag returns the last value of a long flag in a unit or an environment file.
func Flag(text, name string) (value string) {
	pattern := FlagPattern(name)
	for line := range strings.Lines(text) {
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		for _, match := range pattern.FindAllStringSubmatch(line, -1) {
			value = strings.Trim(match[1], `"'`)
		}
	}
	return value
}

// LoginFiles returns where kubelet looks, in its order, when systemd starts it in / as root.
func (k Kubelet) LoginFiles() []string {
	return []string{
		k.LoginFile, "/config.json", "/root/.docker/config.json", "/.docker/config.json",
		path.Join(path.Dir(k.LoginFile), ".dockercfg"), "/root/.dockercfg", "/.dockercfg",
	}
}

// FirstLogins returns the first valid file among names, as a config.json. Like kubelet, it merges
// nothing. The name is "" if there is none.
func FirstLogins(tree rootfs.Tree, names []string) (name string, config []byte, err error) {
	for _, name := range names {
		data, err := tree.Read(name)
		if isPermission(err) {
			return "", nil, Unreadable(tree, name, err)
		}
		if _, err := jsonedit.Parse(data); err != nil || !json.Valid(data) {
			continue
		}
		if path.Base(name) == ".dockercfg" {
			var wrapped jsonedit.Object
			wrapped.Set("auths", data)
			data = wrapped.Bytes()
		}
		return name, data, nil
	}
	return "", nil, nil
}
