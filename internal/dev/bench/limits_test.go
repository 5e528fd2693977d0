package bench

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

const inputBytes = 31_900_000

// fill repeats text, so that with a short head it makes an input of the full size.
func fill(text string) string { return strings.Repeat(text, inputBytes/len(text)) }

// numbered repeats text count times, with each # replaced by a running number.
func numbered(text string, count int) string {
	var all strings.Builder
	for i := 0; i < count && all.Len() < inputBytes-len(text); i++ {
		all.WriteString(strings.ReplaceAll(text, "#", strconv.Itoa(i)))
	}
	return all.String()
}

const (
	withImage   = "---\nkind: A\nimage: quay.io/a/b:1\nx: "
	numberedPod = "---\nkind: Pod\nspec: {containers: [{image: a/b:#}]}\n"
	deployment  = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: app-#
  namespace: team-#
  labels: {app.kubernetes.io/name: app-#}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: app-#}
  template:
    metadata:
      labels: {app.kubernetes.io/name: app-#}
    spec:
      containers:
        - name: main
          image: quay.io/acme/app:v1.2.3
          args:
            - --listen=:8080
          env:
            - name: LOG_LEVEL
              value: info
`
)

func list(item string, count int) string { return "[" + strings.Repeat(item+",", count) + "]\n" }

func nestedText(text string) string {
	for range 8 {
		text = "a: |\n " + strings.ReplaceAll(text, "\n", "\n ")
	}
	return text
}

// costlyInputs give the text of in.yaml. Some are past a limit, and others stay just within them all.
var costlyInputs = map[string]func() string{
	"deployments": func() string { return numbered("---\n"+deployment, inputBytes) },
	"deployments-in-a-list": func() string {
		return "kind: List\nitems:\n" + numbered("- "+strings.ReplaceAll(deployment, "\n", "\n  ")+"a: b\n", inputBytes)
	},
	"one-list-of-ones":    func() string { return "[" + fill("1,") + "]" },
	"one-dense-mapping":   func() string { return withImage + "{" + strings.Repeat("a,", 1_000_000) + "}" },
	"dense-mappings":      func() string { return fill(withImage + "{" + strings.Repeat("a,", 1_000_000) + "}\n") },
	"dense-past-the-run":  func() string { return fill(withImage + list("1", 490_000)) },
	"dense-within-limits": func() string { return strings.Repeat(withImage+list("1", 490_000), 10) },
	"dense-keys":          func() string { return strings.Repeat(withImage+"{"+strings.Repeat("a,", 224_000)+"}\n", 10) },
	"markers":             func() string { return fill("---\n") },
	"json-stream":         func() string { return fill("{}") },
	"list-items":          func() string { return "kind: List\nitems:\n" + fill("- a\n") },
	"empty-objects":       func() string { return fill("---\n" + list("{}", 400_000)) },
	"blank-lines":         func() string { return withImage + fill("\n") + "[" },
	"comments":            func() string { return fill(withImage + "1\n" + strings.Repeat("#\n", 1_000_000)) },
	"syntax-errors":       func() string { return fill(withImage + "\n" + strings.Repeat("  a: 1\n", 24_000) + " b: 2\n") },
	"aliases-to-long-text": func() string {
		return withImage + "&a " + strings.Repeat("a/b ", 250_000) + "\ny: " + list("*a", 240_000)
	},
	"aliases-to-one-word": func() string {
		return fill(withImage + "&a a:" + strings.Repeat("b", 1000) + "\nimages: " + list("*a", 30_000))
	},
	"merges": func() string {
		return fill(withImage + strings.Repeat("{<<: ", 2) + "{" + numbered("a#,", 60_000) + "}}}\n")
	},
	"long-key": func() string { return "kind: A\n? " + strings.Repeat("k", mb) + "\n: " + list("a:1", 400_000) },
	"long-name": func() string {
		return "kind: A\nmetadata: {name: " + strings.Repeat("n", mb) + "}\nimages: " + list("a:1.0", 150_000)
	},
	"deep-values": func() string {
		return fill(withImage + strings.Repeat("{k: ", 28) + list("a:b", 480_000) + strings.Repeat("}", 28) + "\n")
	},
	"repeated-image-key": func() string { return withImage + "{" + strings.Repeat("image: a,", 200_000) + "}" },
	"one-word":           func() string { return fill("a") },
	"one-long-image":     func() string { return "kind: Pod\nspec: {containers: [{image: quay.io/" + fill("a") + "}]}" },
	"words":              func() string { return fill(withImage + strings.Repeat("a/b ", 490_000) + "\n") },
	"nested-lists":       func() string { return fill(withImage + "'[a/b," + strings.Repeat("1,", 490_000) + "]'\n") },
	"nested-small-files": func() string { return fill(withImage + list("'{a/b'", 50_000)) },
	"nested-long-text":   func() string { return "kind: A\nimage: quay.io/a/b:1\n" + nestedText("a: a/"+fill("b")) },
	"images-in-one-string": func() string {
		return withImage + "|\n" + numbered("  a#_image=quay.io/a/b\n", 60_000) + numbered("  a#_tag=1.0\n", 60_000)
	},
	"different-images":               func() string { return numbered(numberedPod, 199_000) },
	"different-images-within-limits": func() string { return numbered(numberedPod, 20_000) },
	"containers-in-one-pod":          func() string { return "kind: Pod\nspec: {containers: " + list("{image: a}", 150_000) + "}" },
	"image-list":                     func() string { return fill("a:1\n") },
}

// costlyFolders give the files of a folder that is both the input and the working directory.
var costlyFolders = map[string]func() map[string]string{
	"many-files": func() map[string]string {
		files := map[string]string{}
		for i := range 3000 {
			files[fmt.Sprintf("%d.yaml", i)] = withImage + list("1", 5000)
		}
		return files
	},
	"config-dense": func() map[string]string {
		return map[string]string{"airlift.yaml": "{" + strings.Repeat("a,", 500_000) + "}"}
	},
	"config-keys": func() map[string]string {
		return map[string]string{"airlift.yaml": "staticPods:\n" + numbered("  a#: true\n", 24_000), "a.yaml": withImage}
	},
	"kustomize-dense": func() map[string]string {
		return kustomization(numbered(withImage+list("1", 95_000)+"apiVersion: v1\nmetadata: {name: a#}\n", 10))
	},
	// kustomize's time grows with the square of this number.
	"kustomize-resources":      func() map[string]string { return kustomization(numbered("---\n"+deployment, 1990)) },
	"kustomize-past-the-limit": func() map[string]string { return kustomization(numbered("---\n"+deployment, inputBytes)) },
}

func kustomization(resources string) map[string]string {
	return map[string]string{"kustomization.yaml": "resources: [all]\n", "all": resources}
}

// BenchmarkLimits rewrites the costliest inputs of under 32 MB that we know, with memory capped at 1 GB.
func BenchmarkLimits(b *testing.B) {
	for _, name := range slices.Sorted(maps.Keys(costlyInputs)) {
		b.Run(name, func(b *testing.B) { rewriteUnderCap(b, map[string]string{"in.yaml": costlyInputs[name]()}) })
	}
	for _, name := range slices.Sorted(maps.Keys(costlyFolders)) {
		b.Run(name, func(b *testing.B) { rewriteUnderCap(b, costlyFolders[name]()) })
	}
}

func rewriteUnderCap(b *testing.B, files map[string]string) {
	p := newPlace(b)
	for name, text := range files {
		p.write(name, text)
	}
	rewrite := p.airlift("rewrite", ".", "--to", "mirror.invalid", "--out", filepath.Join(b.TempDir(), "out"))
	cmd := p.command("sh", append([]string{"-c", `ulimit -d 976562 && exec "$@"`, "sh"}, rewrite.Args...)...)
	start := time.Now()
	peak, _ := p.watch(cmd)
	elapsed, state, printed := time.Since(start), cmd.ProcessState, fmt.Sprint(cmd.Stdout)
	// Go's runtime exits with 2 when memory runs out, as a refusal does.
	if code := state.ExitCode(); code != 0 && code != 2 || strings.Contains(printed, "\ngoroutine ") {
		b.Fatalf("%v at %.0f MB\n%.300s", state, peak, printed)
	}
	if testing.Verbose() {
		fmt.Fprintf(os.Stderr, "%.160q\n", printed)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(elapsed.Seconds(), "s")
	b.ReportMetric((state.UserTime() + state.SystemTime()).Seconds(), "cpu-s")
	b.ReportMetric(peak, "peak-MB")
	b.ReportMetric(float64(state.ExitCode()), "exit")
}
