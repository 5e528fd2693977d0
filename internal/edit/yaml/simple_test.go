package yaml

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	yaml "go.yaml.in/yaml/v3"
)

func dump(root *yaml.Node) string {
	var out strings.Builder
	for _, n := range (&Document{Root: root}).Nodes() {
		fmt.Fprintf(&out, "%d:%d kind %d style %d %s %q &%s with %d\n", n.Line, n.Column, n.Kind, n.Style, n.Tag, n.Value, n.Anchor, len(n.Content))
	}
	return out.String()
}

// agrees reports whether parseSimple took the document, and fails if the library then reads it otherwise.
func agrees(t *testing.T, source []byte) bool {
	t.Helper()
	root := parseSimple(source)
	if root == nil {
		return false
	}
	d, err := parseFully(source)
	if err != nil {
		t.Fatalf("accepted %q, which the library refuses: %v", source, err)
	}
	if got, want := dump(root), dump(d.Root); got != want {
		t.Fatalf("%.2000q gave\n%.2000s\nand the library\n%.2000s", source, got, want)
	}
	return true
}

const workload = `--- # one
kind: Pod
metadata:
  name: 'a'   # two
  labels: {a/b: c, "d": [1, -2.5, x:y]}

spec:
  empty:
  containers:
  - image: "quay.io/a:1"
    args:
      - --a=b#c d
      - $(E)
      - |- # three
        f

         # g
    on: true
  -   name: ~x
  volumes: []
  h: |
   i
`

func TestSimpleParserAgreesOnRandomDocuments(t *testing.T) {
	plain := strings.NewReplacer("~x", "null", "a/b: c", "a/b: cé", "# two", "# twö").Replace(workload)
	if !agrees(t, []byte(plain)) || !agrees(t, []byte(strings.ReplaceAll(plain, "\n", "\r\n"))) {
		t.Fatal("an ordinary workload is left to the library")
	}
	scraps := []string{"", " ", "  ", "\n", "\n  ", "- ", "-", ":", ": ", "#", " #", ",", "[", "]", "{", "}", `"`, "'", `\`, "?", "? ", "&a ", "*a", "|", "<<", "---", "...", "a", "0", "\t", "\r",
		"é", "日本", "🚀", "\u0085", "\u00a0", "\u2028", "\ufeff", "\x7f", "\xc3"}
	random, taken := rand.New(rand.NewPCG(1, 2)), 0
	for range 20_000 {
		text := plain
		for range 1 + random.IntN(3) {
			at := random.IntN(len(text))
			text = text[:at] + scraps[random.IntN(len(scraps))] + text[min(at+random.IntN(4), len(text)):]
		}
		if agrees(t, []byte(text)) {
			taken++
		}
	}
	if taken < 2000 {
		t.Errorf("only %d documents were compared", taken)
	}
}

func TestSimpleParserAgreesOnTheCorpus(t *testing.T) {
	const corpus = "../../../../shared/corpus"
	if _, err := os.Stat(corpus); err != nil {
		t.Skip(corpus + " is absent")
	}
	taken := 0
	err := filepath.WalkDir(corpus+"/", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		for _, piece := range Split(data) {
			if agrees(t, data[piece.Start:piece.End]) {
				taken++
			}
		}
		return err
	})
	if err != nil || taken < 100 {
		t.Errorf("%d documents were compared: %v", taken, err)
	}
}

func FuzzSimpleParser(f *testing.F) {
	for _, seed := range []string{workload, "a: b", "aé: [x日, \"🚀\", c] # ü", "a: |\n b\n\n  \nc:\n- |-\n d", "- a: [b, {c: d}]\n  e:\n  - f\n- g"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, source []byte) { agrees(t, source) })
}
