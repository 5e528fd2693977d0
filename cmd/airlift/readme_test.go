package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	tr "github.com/airlift/airlift/internal/dev/testregistry"
)

// The README's commands run as written, with only the mirror's address changed, and print what it shows.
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
	ran := 0
	for _, block := range shellBlock.FindAllStringSubmatch(strings.ReplaceAll(string(readme), "repo:10000", w.mirror.Host), -1) {
		for _, command := range regexp.MustCompile(`(?m)^(\$ )?airlift ([^#\n]*).*\n`).FindAllStringSubmatch(block[1], -1) {
			printed := w.run(0, command[2])
			if ran++; command[1] != "" {
				_, shown, _ := strings.Cut(block[1], command[0])
				printed.out(`\A` + strings.ReplaceAll(regexp.QuoteMeta(shown), `\.\.\.`+"\n", `(.*\n)+`) + `\z`)
			}
		}
	}
	if ran < 7 {
		t.Errorf("only %d commands were found", ran)
	}
}
