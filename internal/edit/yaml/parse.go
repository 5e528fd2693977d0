package yaml

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// Limits on one document. The deepest real CRDs nest about 40 levels.
const (
	MaxDocumentBytes = 64 << 20
	MaxDepth         = 500
	// MaxAliasNodes is how many nodes aliases may add to a document when they are expanded.
	MaxAliasNodes = 250_000
)

// Error is a document that can't be read.
type Error struct {
	// Line counts from 1 within the document.
	Line int
	Why  string
	// Limit is set if the document may be valid, and is past a limit.
	Limit bool
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Why) }

// Document is one parsed document. It is not safe for concurrent use.
type Document struct {
	// Root is nil for a document that is empty or holds only comments.
	Root *yaml.Node

	source     []byte
	lineStarts []int
	ascii      bool
	cursor     position
	aligned    alignment
	splices    []splice
	// original keeps the value that each changed scalar has in source.
	original map[*yaml.Node]string
}

// Parse reads one of the pieces that Split returns. Its errors are of type *Error.
func Parse(source []byte) (*Document, error) {
	if len(source) > MaxDocumentBytes {
		return nil, &Error{Line: 1, Limit: true, Why: fmt.Sprintf("one document is larger than the limit of %d MiB", MaxDocumentBytes>>20)}
	}
	masked, slash := maskJSONEscapes(source)
	decoder := yaml.NewDecoder(bytes.NewReader(masked))
	d := &Document{source: source}
	var top, next yaml.Node
	if err := decoder.Decode(&top); errors.Is(err, io.EOF) {
		return d, nil
	} else if err != nil {
		return nil, syntaxError(err, source)
	}
	// The decoder stops at the end of the first value, and would drop what follows in silence.
	if err := decoder.Decode(&next); err == nil {
		return nil, &Error{Line: next.Line, Why: "a second document starts here, without a --- on a line of its own"}
	} else if !errors.Is(err, io.EOF) {
		return nil, syntaxError(err, source)
	}
	if len(top.Content) == 0 || IsNull(top.Content[0]) {
		return d, nil
	}
	d.Root = top.Content[0]
	var m measurer
	if _, err := m.measure(d.Root, 0); err != nil {
		return nil, err
	}
	if slash != "" {
		for _, n := range d.Nodes() {
			n.Value = strings.ReplaceAll(n.Value, slash, "/")
		}
	}
	return d, nil
}

var (
	errorLine     = regexp.MustCompile(`^line (\d+): `)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

func syntaxError(err error, source []byte) *Error {
	e := &Error{Line: 1, Why: strings.TrimPrefix(err.Error(), "yaml: ")}
	if m := errorLine.FindStringSubmatch(e.Why); m != nil {
		e.Line, _ = strconv.Atoi(m[1])
		e.Why = e.Why[len(m[0]):]
	}
	if strings.Contains(e.Why, "exceeded max depth") {
		return tooDeep(e.Line)
	}
	if m := unknownAnchor.FindStringSubmatch(e.Why); m != nil {
		e.Line = 1 + CountLines(source[:max(0, bytes.Index(source, []byte("*"+m[1])))])
		return e
	}
	e.Line = failingLine(source, err, e.Line)
	return e
}

// failingLine finds the first line at which source gives this error. For many errors the library
// names the line where the enclosing block began, which may be hundreds of lines earlier.
func failingLine(source []byte, want error, from int) int {
	const affordable = 2 << 20
	lines := bytes.SplitAfter(bytes.TrimRight(source, "\r\n"), []byte("\n"))
	if len(source) > affordable || from >= len(lines) {
		return min(from, len(lines))
	}
	low, high := from, len(lines)
	for low < high {
		middle := (low + high) / 2
		if err := firstError(bytes.Join(lines[:middle], nil)); err != nil && err.Error() == want.Error() {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low
}

func firstError(source []byte) error {
	decoder := yaml.NewDecoder(bytes.NewReader(source))
	for {
		var node yaml.Node
		if err := decoder.Decode(&node); err != nil {
			return err
		}
	}
}

func tooDeep(line int) *Error {
	return &Error{Line: line, Limit: true, Why: fmt.Sprintf("values nest deeper than the limit of %d levels", MaxDepth)}
}

// extent is the size of a node with its aliases expanded.
type extent struct{ nodes, depth int }

// measurer checks the limits in one pass, without expanding anything.
type measurer struct {
	anchors map[*yaml.Node]extent
	added   int
}

func (m *measurer) measure(n *yaml.Node, depth int) (extent, error) {
	size := extent{nodes: 1}
	if n.Kind == yaml.AliasNode {
		var finished bool
		size, finished = m.anchors[n.Alias]
		if !finished {
			return size, &Error{Line: n.Line, Limit: true, Why: "the alias *" + n.Value + " lies inside its own anchor, so it expands without limit"}
		}
		m.added += size.nodes
		if m.added > MaxAliasNodes {
			return size, &Error{Line: n.Line, Limit: true, Why: fmt.Sprintf("aliases expand past the limit of %d values", MaxAliasNodes)}
		}
	}
	if depth+size.depth > MaxDepth {
		return size, tooDeep(n.Line)
	}
	for _, child := range n.Content {
		below, err := m.measure(child, depth+1)
		if err != nil {
			return size, err
		}
		size = extent{size.nodes + below.nodes, max(size.depth, below.depth+1)}
	}
	if n.Anchor != "" {
		if m.anchors == nil {
			m.anchors = map[*yaml.Node]extent{}
		}
		m.anchors[n] = size
	}
	return size, nil
}

// IsLimit reports whether err is about a document that is past a limit.
func IsLimit(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Limit
}
