package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	tr "github.com/airlift/airlift/internal/dev/testregistry"
)

// cycloneDXSchema compiles the schema that comes with CycloneDX's own Go module.
func cycloneDXSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/CycloneDX/cyclonedx-go").Output()
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	for name, pattern := range map[string]string{
		"bom-1.6.schema.json": "bom-1.6.schema.json", "spdx.schema.json": "spdx.schema.json", "jsf-0.82.schema.json": "jsf-0.82.*",
	} {
		files, _ := filepath.Glob(filepath.Join(strings.TrimSpace(string(dir)), "schema", pattern))
		text, err := os.ReadFile(strings.Join(files, ""))
		if err != nil {
			t.Fatal(err)
		}
		document, err := jsonschema.UnmarshalJSON(strings.NewReader(string(text)))
		if err == nil {
			err = compiler.AddResource("http://cyclonedx.org/schema/"+name, document)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	schema, err := compiler.Compile("http://cyclonedx.org/schema/bom-1.6.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func TestInspectListsCharts(t *testing.T) {
	tr.Program(t, "helm")
	w := newWorld(t)
	w.write("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.2.3}")
	w.write("chart/templates/app.yaml", appManifest)
	w.run(0, "save chart --bundle site.tar"+viaUpstream)
	w.run(0, "load --bundle site.tar --helm-releases"+intoMirror)
	for _, path := range []string{"site.tar", "airlift-out"} {
		w.run(0, "inspect "+path).out("^2 images:", "^1 chart:\n  shop 1.2.3\n    digest +sha256:")
		document := w.run(0, "inspect --format cyclonedx "+path).out(`"pkg:generic/shop@1.2.3\?checksum=`).json()
		if err := cycloneDXSchema(t).Validate(document); err != nil {
			t.Error(err)
		}
	}
}

func TestInspect(t *testing.T) {
	w := newWorld(t)
	w.sign()
	w.write("tool", "tool")
	w.run(0, "save app.yaml --carry tool --bundle site.tar"+viaUpstream)
	w.run(0, "save app.yaml --carry tool --platform linux/arm64 --bundle update/ --since site.tar.lock"+viaUpstream)
	w.run(0, "load --bundle site.tar"+intoMirror)
	w.run(0, "rewrite app.yaml --out rewritten"+intoMirror)
	w.upstream.Close()
	w.mirror.Close()

	digest := tr.Standard("web").Digest
	listing := []string{
		"^  quay.io/shop/web:1\n    digest +" + digest + "\n    platforms +linux/amd64, linux/arm64\n    size +[0-9.]+ kB$",
		"signed by +not verified", "^  app.yaml$", "^  files/tool\n    digest +sha256:" + sumOf("tool"), "!held",
	}
	w.run(0, "inspect site.tar").out(listing...).out("^saved by +airlift ", "^signature +none", "attached +1 sbom, 1 signature", "!needs")
	w.run(0, "inspect").out(listing...).out("^mirror +127")
	w.run(0, "inspect update").out("^needs +the bundle site.tar", "subset +sha256:", "this update leaves out", "this update leaves it out")
	w.run(0, "inspect rewritten").out("digest +not known")
	w.run(2, "inspect site.tar update")
	w.run(2, "inspect nowhere")
	w.run(2, "inspect site.tar --format xml")
	held := w.run(0, "inspect --bundle update --format json").json()["contents"].(map[string]any)
	if held["needs"] != "the bundle site.tar" || len(held["images"].([]any)) != 2 {
		t.Errorf("the JSON has %v", held)
	}

	schema := cycloneDXSchema(t)
	for _, path := range []string{"site.tar", "update", "airlift-out", "rewritten"} {
		if err := schema.Validate(w.run(0, "inspect --format cyclonedx "+path).json()); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
	if schema.Validate(map[string]any{"bomFormat": "other"}) == nil {
		t.Error("the schema passes anything")
	}
	w.run(0, "inspect --format cyclonedx site.tar").
		out(`"pkg:oci/web@sha256(:|%3A)`+digest[7:]+`\?repository_url=quay.io%2Fshop%2Fweb&tag=1"`, `"pkg:generic/tool\?checksum=`)
}
