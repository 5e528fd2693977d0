package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	tr "github.com/airlift/airlift/internal/dev/testregistry"
)

// The README's install runs as written, with only the mirror's address changed, and prints what it shows.
func TestReadme(t *testing.T) {
	w := newWorld(t)
	readme, err := os.ReadFile("../../README.md")
	manifest, manifestErr := os.ReadFile("../../internal/dev/demo/calico.yaml")
	if err != nil || manifestErr != nil {
		t.Fatal(err, manifestErr)
	}
	w.write("calico.yaml", string(manifest))
	w.env["SSL_CERT_FILE"] = w.path("ca.crt") // The public registries' CA.
	for name := range strings.FieldsSeq(w.run(0, "images calico.yaml --kubernetes-version v1.34.3").stdout) {
		_, path, _ := strings.Cut(name, "/")
		w.images.Put(path, tr.Standard(name))
	}
	w.throughProxy()
	text := strings.NewReplacer("repo:10000", w.mirror.Host, "\\\n", "").Replace(string(readme))
	install := regexp.MustCompile(`(?m)^\$ airlift (.*)\n((?s).*?)` + "```").FindStringSubmatch(text)
	if install == nil {
		t.Fatal("the README shows no install")
	}
	command, shown := install[1], install[2]
	w.run(0, command).out(`\A` + strings.ReplaceAll(regexp.QuoteMeta(shown), `\.\.\.`+"\n", `(.*\n)+`) + `\z`)
}
