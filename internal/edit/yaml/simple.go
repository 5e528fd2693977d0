package yaml

import (
	"bytes"
	"unicode/utf8"

	yaml "go.yaml.in/yaml/v3"
)

// The library parses some 7 MB a second, and a rewrite needs three trees for each document. Most
// workloads are written in a small part of YAML, which this file reads several times faster:
// block collections, literal scalars, and other values that fit on a line and have no escapes,
// anchors or tags. It gives up at anything else, errors included, and the library then decides.
// The tree is the library's, less comments, which the tests check on real, random and fuzzed text.

// simpleParser is at offset at, on the line from lineStart to lineEnd.
type simpleParser struct {
	source                       []byte
	at, line, lineStart, lineEnd int
	done                         bool
	depth                        int
	nodes                        []yaml.Node
	// wide is set if the source isn't all ASCII. Then the line has runes characters before offset counted.
	wide           bool
	counted, runes int
	// children is a stack that the open collections share.
	children []*yaml.Node
}

// The library refuses a key of more than 1024 characters, and parseSimple stays well inside limits.
const simpleKeyLength, simpleDepth = 512, 64

// parseSimple returns nil for a document that it leaves to the library.
func parseSimple(source []byte) *yaml.Node {
	p := simpleParser{source: source, lineEnd: -1}
	for i := 0; i < len(source); i++ {
		if c := source[i]; c > '~' {
			r, size := utf8.DecodeRune(source[i:])
			// Below U+00A0 are controls and a line break; the others are line breaks, the byte order
			// mark, and what isn't text.
			if r < 0xa0 || r == 0x2028 || r == 0x2029 || r == 0xfeff || r >= 0xfffd && r <= 0xffff {
				return nil
			}
			p.wide, i = true, i+size-1
		} else if c < ' ' && c != '\n' && (c != '\r' || i+1 == len(source) || source[i+1] != '\n') {
			return nil
		}
	}
	p.nextLine()
	if p.line == 1 && p.at == 0 && isMarker(source[:p.lineEnd], "---") {
		if p.at = 3; !p.restIsBlank() {
			return nil
		}
		p.nextLine()
	}
	if root := p.block(); p.done {
		return root
	}
	return nil
}

// nextLine moves to the first character of the next line that is neither blank nor a comment.
func (p *simpleParser) nextLine() {
	for {
		start := 0
		if p.lineEnd >= 0 {
			start = nextLine(p.source, p.lineEnd)
		}
		if p.done = start == len(p.source); p.done {
			return
		}
		p.at, p.lineStart, p.lineEnd, p.line = start, start, lineEnd(p.source, start), p.line+1
		if p.skipSpaces(); p.peek() != '\n' && p.peek() != '#' {
			return
		}
	}
}

func (p *simpleParser) byteAt(at int) byte {
	if at >= p.lineEnd {
		return '\n'
	}
	return p.source[at]
}

func (p *simpleParser) peek() byte  { return p.byteAt(p.at) }
func (p *simpleParser) indent() int { return p.at - p.lineStart }

// column counts characters from 1, as the library does. It goes on from its last count, since a
// line of JSON can hold a million values.
func (p *simpleParser) column() int {
	if !p.wide {
		return p.indent() + 1
	}
	if p.counted < p.lineStart || p.counted > p.at {
		p.counted, p.runes = p.lineStart, 0
	}
	at := min(p.at, p.lineEnd)
	p.counted, p.runes = at, p.runes+utf8.RuneCount(p.source[p.counted:at])
	return p.runes + 1
}

func (p *simpleParser) skipSpaces() {
	for p.peek() == ' ' {
		p.at++
	}
}

// isIndicator reports whether c is next, with a space or the end of the line after it.
func (p *simpleParser) isIndicator(c byte) bool { return p.peek() == c && isSpace(p.byteAt(p.at+1)) }

func (p *simpleParser) restIsBlank() bool {
	p.skipSpaces()
	return p.peek() == '\n' || p.peek() == '#' && p.source[p.at-1] == ' '
}

func (p *simpleParser) node(kind yaml.Kind, tag string) *yaml.Node {
	if len(p.nodes) == 0 {
		p.nodes = make([]yaml.Node, min(8+(len(p.source)-p.at)/16, 256))
	}
	n := &p.nodes[0]
	p.nodes = p.nodes[1:]
	n.Kind, n.Tag, n.Line, n.Column = kind, tag, p.line, p.column()
	return n
}

// collect calls entry, which pushes children, for as long as it reports that more follow.
func (p *simpleParser) collect(n *yaml.Node, entry func() (more, ok bool)) *yaml.Node {
	if p.depth++; p.depth > simpleDepth {
		return nil
	}
	first := len(p.children)
	for {
		more, ok := entry()
		if !ok {
			return nil
		}
		if !more {
			break
		}
	}
	n.Content = append(n.Content, p.children[first:]...)
	p.children, p.depth = p.children[:first], p.depth-1
	return n
}

func (p *simpleParser) push(n *yaml.Node) bool {
	p.children = append(p.children, n)
	return n != nil
}

// block reads the collection that starts here, and stops on the first line after it.
func (p *simpleParser) block() *yaml.Node {
	if p.done {
		return nil
	}
	indent := p.indent()
	if p.isIndicator('-') {
		return p.collect(p.node(yaml.SequenceNode, "!!seq"), func() (more, ok bool) {
			ok = p.push(p.item(indent)) && (p.done || p.indent() <= indent)
			return !p.done && p.indent() == indent && p.isIndicator('-'), ok
		})
	}
	return p.collect(p.node(yaml.MappingNode, "!!map"), func() (more, ok bool) {
		ok = p.push(p.key(false)) && p.push(p.value(indent)) && (p.done || p.indent() <= indent)
		return !p.done && p.indent() == indent, ok
	})
}

func (p *simpleParser) item(indent int) *yaml.Node {
	if p.at++; p.restIsBlank() {
		return nil
	}
	start := p.at
	isKey := p.skipScalar(false) && p.isIndicator(':')
	if p.at = start; isKey {
		return p.block()
	}
	return p.inline(indent)
}

// key reads a scalar and the colon after it.
func (p *simpleParser) key(inFlow bool) *yaml.Node {
	start := p.at
	key := p.scalar(inFlow)
	if key == nil || !p.isIndicator(':') || p.at-start > simpleKeyLength {
		return nil
	}
	p.at++
	return key
}

// value reads what follows a key of a block mapping at the given indent.
func (p *simpleParser) value(indent int) *yaml.Node {
	line, column := p.line, p.column()
	if !p.restIsBlank() {
		return p.inline(indent)
	}
	if p.nextLine(); !p.done && (p.indent() > indent || p.indent() == indent && p.isIndicator('-')) {
		return p.block()
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Line: line, Column: column}
}

// inline reads a value that takes up the rest of its line.
func (p *simpleParser) inline(indent int) *yaml.Node {
	if p.peek() == '|' {
		return p.literal(indent)
	}
	n := p.flowOrScalar(false)
	if n == nil || !p.restIsBlank() {
		return nil
	}
	p.nextLine()
	return n
}

// literal reads a | or |- scalar that starts with a line of text, in a collection at the given indent.
func (p *simpleParser) literal(outer int) *yaml.Node {
	n := p.node(yaml.ScalarNode, "!!str")
	n.Style = yaml.LiteralStyle
	p.at++
	strip := p.peek() == '-'
	if strip {
		p.at++
	}
	if !p.restIsBlank() {
		return nil
	}
	var value []byte
	for indent := 0; nextLine(p.source, p.lineEnd) < len(p.source); p.line++ {
		start := nextLine(p.source, p.lineEnd)
		line := p.source[start:lineEnd(p.source, start)]
		spaces := len(line) - len(bytes.TrimLeft(line, " "))
		if indent == 0 {
			if indent = spaces; spaces <= outer || spaces == len(line) {
				return nil
			}
		}
		if spaces < indent && spaces < len(line) {
			break
		}
		value, p.lineEnd = append(value, line[min(indent, len(line)):]...), start+len(line)
		if p.lineEnd < len(p.source) {
			value = append(value, '\n')
		}
	}
	text := bytes.TrimRight(value, "\n")
	if !strip && len(text) < len(value) {
		text = value[:len(text)+1]
	}
	n.Value = string(text)
	p.nextLine()
	return n
}

func (p *simpleParser) flowOrScalar(inFlow bool) *yaml.Node {
	var n *yaml.Node
	switch p.peek() {
	case '[':
		n = p.node(yaml.SequenceNode, "!!seq")
	case '{':
		n = p.node(yaml.MappingNode, "!!map")
	default:
		return p.scalar(inFlow)
	}
	closer := p.peek() + 2 // In ASCII, ] and } are two after [ and {.
	n.Style = yaml.FlowStyle
	p.at++
	if p.skipSpaces(); p.peek() == closer {
		p.at++
		return n
	}
	return p.collect(n, func() (more, ok bool) {
		if p.skipSpaces(); n.Kind == yaml.MappingNode && !p.push(p.key(true)) {
			return false, false
		}
		if p.skipSpaces(); !p.push(p.flowOrScalar(true)) {
			return false, false
		}
		p.skipSpaces()
		after := p.peek()
		p.at++
		return after == ',', after == ',' || after == closer
	})
}

func (p *simpleParser) scalar(inFlow bool) *yaml.Node {
	n, start := p.node(yaml.ScalarNode, ""), p.at
	if !p.skipScalar(inFlow) {
		return nil
	}
	switch text := p.source[start:p.at]; text[0] {
	case '"':
		n.Value, n.Style = string(text[1:len(text)-1]), yaml.DoubleQuotedStyle
	case '\'':
		n.Value, n.Style = string(text[1:len(text)-1]), yaml.SingleQuotedStyle
	default:
		n.Value = string(text)
	}
	n.Tag = n.ShortTag()
	return n
}

// skipScalar moves to just after a scalar's last character.
func (p *simpleParser) skipScalar(inFlow bool) bool {
	first, rest := p.peek(), p.source[min(p.at, p.lineEnd):p.lineEnd]
	if first == '"' || first == '\'' {
		length := bytes.IndexByte(rest[1:], first)
		p.at += length + 2
		return length >= 0 && (first == '\'' || bytes.IndexByte(rest[:length+1], '\\') < 0)
	}
	letter := first|0x20 >= 'a' && first|0x20 <= 'z' || first >= '0' && first <= '9'
	dashed := (first == '-' || first == '.') && p.indent() > 0 && !isSpace(p.byteAt(p.at+1))
	if !letter && !dashed && first != '/' && first != '_' && first != '$' {
		return false
	}
	end := p.at
	for ; p.peek() != '\n'; p.at++ {
		c := p.peek()
		if c == ':' && isSpace(p.byteAt(p.at+1)) || c == '#' && p.source[p.at-1] == ' ' || inFlow && bytes.IndexByte([]byte(",[]{}?"), c) >= 0 {
			break
		}
		if c != ' ' {
			end = p.at + 1
		}
	}
	p.at = end
	return true
}
