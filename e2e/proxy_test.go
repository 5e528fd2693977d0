//go:build linux

package e2e

import (
	"archive/tar"
	"os/exec"
	"path/filepath"
	"regexp"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

var libraryPath = regexp.MustCompile(`/\S+`)

// proxyLayer holds the real kube-proxy, and the host's iptables with its extensions and libraries.
func proxyLayer(proxy string) v1.Layer {
	iptables := must(exec.LookPath("xtables-nft-multi"))
	files := map[string]string{"real/kube-proxy": readFile(proxy), "real/iptables": readFile(iptables)}
	libraries := libraryPath.FindAllString(string(must(exec.Command("ldd", iptables).Output())), -1)
	for _, extensions := range must(filepath.Glob("/usr/lib/*/xtables/*.so")) {
		files[extensions[1:]] = readFile(extensions)
	}
	// One extension does its sums with libm.
	libraries = append(libraries, must(filepath.Glob("/usr/lib/*-linux-gnu/libm.so.6"))...)
	for _, library := range append(libraries, "/etc/protocols") {
		files[library[1:]] = readFile(library)
	}
	var links []*tar.Header
	for _, family := range []string{"iptables", "ip6tables"} {
		for _, verb := range []string{"", "-save", "-restore"} {
			links = append(links, &tar.Header{Typeflag: tar.TypeSymlink, Name: "usr/local/bin/" + family + verb, Linkname: "/real/iptables"})
		}
	}
	return newLayer(files, links...)
}
