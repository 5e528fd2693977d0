package contents

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/airlift/airlift/internal/text/units"
)

// page is text in which no value can start a line of its own, or steer a terminal: whoever made the
// bundle chose the values.
type page struct{ strings.Builder }

func (p *page) line(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if strings.ContainsFunc(text, func(letter rune) bool { return !unicode.IsPrint(letter) }) {
		text = strconv.Quote(text)
	}
	p.WriteString(text + "\n")
}

// field prints nothing for an empty value.
func (p *page) field(indent, name, value string) {
	if value != "" {
		p.line("%s%-11s %s", indent, name, value)
	}
}

func (p *page) heading(count int, noun string) {
	if count > 0 {
		p.line("")
		p.line("%s:", units.Count(count, noun))
	}
}

// Text returns the contents for people.
func (c Contents) Text() string {
	var p page
	p.field("", string(c.Kind), c.Path)
	if c.Kind == Bundle {
		p.field("", "saved by", "airlift "+cmp.Or(c.Airlift, "of a version that it doesn't record"))
		p.field("", "signature", c.signature())
	}
	p.field("", "needs", c.Needs)
	p.field("", "mirror", string(c.Mirror))
	p.field("", "kubernetes", strings.Join(c.Kubernetes, ", "))
	p.heading(len(c.Images), "image")
	for _, image := range c.Images {
		p.image(image)
	}
	p.heading(len(c.Charts), "chart")
	for _, chart := range c.Charts {
		p.line("  %s %s", chart.Name, chart.Version)
		p.field(fieldIndent, "digest", chart.Digest)
		p.field(fieldIndent, "from", chart.Source)
	}
	p.heading(len(c.Manifests), "manifest")
	for _, name := range c.Manifests {
		p.line("  %s", name)
	}
	p.heading(len(c.Files), "file")
	for _, file := range c.Files {
		p.file(file, c.Kind)
	}
	return p.String()
}

func (c Contents) signature() string {
	switch {
	case c.Verified:
		return "verified, by the key " + c.Key
	case c.Key != "":
		return "NOT CHECKED; it claims the key " + c.Key
	}
	return "none"
}

const fieldIndent = "    "

func (p *page) image(image Image) {
	p.line("  %s", image.Source)
	if image.Digest == "" {
		p.field(fieldIndent, "digest", "not known")
		return
	}
	p.field(fieldIndent, "digest", image.Digest)
	p.field(fieldIndent, "subset", image.SubsetDigest)
	p.field(fieldIndent, "platforms", strings.Join(image.Platforms, ", "))
	size := units.Size(image.Size)
	if image.LeftOut > 0 {
		size += ", of which this update leaves out " + units.Size(image.LeftOut)
	}
	p.field(fieldIndent, "size", size)
	p.field(fieldIndent, "attached", cmp.Or(countKinds(image.Attachments), "nothing"))
	for _, signer := range image.SignedBy {
		p.field(fieldIndent, "signed by", signer.String())
	}
	if len(image.SignedBy) == 0 {
		p.field(fieldIndent, "signed by", "not verified")
	}
}

func countKinds(attachments []Attachment) string {
	counts := map[string]int{}
	for _, attachment := range attachments {
		counts[attachment.Kind]++
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, units.Count(counts[kind], kind))
	}
	return strings.Join(parts, ", ")
}

func (p *page) file(file File, in Kind) {
	p.line("  files/%s", file.Path)
	p.field(fieldIndent, "digest", file.Digest)
	size := units.Size(file.Size)
	if file.Executable {
		size += ", executable"
	}
	p.field(fieldIndent, "size", size)
	p.field(fieldIndent, "from", file.URL)
	switch {
	case file.Held:
	case in == Bundle:
		p.field(fieldIndent, "held", "no: this update leaves it out")
	default:
		p.field(fieldIndent, "held", "NO: it is missing from the folder, or has changed")
	}
}
