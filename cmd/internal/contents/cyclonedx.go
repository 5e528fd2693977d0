package contents

import (
	"io"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	cdx "github.com/CycloneDX/cyclonedx-go"
	"github.com/package-url/packageurl-go"

	"github.com/airlift/airlift/internal/lock"
)

// WriteCycloneDX writes the contents as a CycloneDX 1.6 document. It has no time and no serial number,
// so one bundle always gives the same bytes. tool is this program's version.
func (c Contents) WriteCycloneDX(to io.Writer, tool string) error {
	var about properties
	about.add("kind", string(c.Kind))
	about.add("saved-by", c.Airlift)
	about.add("needs", c.Needs)
	about.add("key", c.Key)
	if c.Kind == Bundle {
		about.add("signature-verified", strconv.FormatBool(c.Verified))
	}
	about.add("mirror", string(c.Mirror))
	about.add("kubernetes", c.Kubernetes...)
	about.add("manifest", c.Manifests...)

	var components []cdx.Component
	for _, image := range c.Images {
		components = append(components, imageComponent(image))
	}
	for _, chart := range c.Charts {
		components = append(components, chartComponent(chart))
	}
	for _, file := range c.Files {
		components = append(components, fileComponent(file))
	}
	bom := cdx.NewBOM()
	bom.Components = &components
	bom.Metadata = &cdx.Metadata{
		Tools: &cdx.ToolsChoice{Components: &[]cdx.Component{{
			Type:    cdx.ComponentTypeApplication,
			Name:    "airlift",
			Version: tool,
		}}},
		Component: &cdx.Component{Type: cdx.ComponentTypeFile, Name: filepath.Base(c.Path), Properties: about.list()},
	}
	encoder := cdx.NewBOMEncoder(to, cdx.BOMFileFormatJSON).SetPretty(true).SetEscapeHTML(false)
	return encoder.EncodeVersion(bom, cdx.SpecVersion1_6)
}

// properties holds what CycloneDX has no field for.
type properties []cdx.Property

func (p *properties) add(name string, values ...string) {
	for _, value := range values {
		if value != "" {
			*p = append(*p, cdx.Property{Name: "airlift:" + name, Value: value})
		}
	}
}

func (p properties) list() *[]cdx.Property {
	if len(p) == 0 {
		return nil
	}
	return (*[]cdx.Property)(&p)
}

func hashes(digest string) *[]cdx.Hash {
	algorithm, sum, _ := strings.Cut(digest, ":")
	switch algorithm {
	case "sha256":
		return &[]cdx.Hash{{Algorithm: cdx.HashAlgoSHA256, Value: sum}}
	case "sha512":
		return &[]cdx.Hash{{Algorithm: cdx.HashAlgoSHA512, Value: sum}}
	}
	return nil
}

// packageURL leaves out the qualifiers that have no value.
func packageURL(kind, name, version string, qualifiers map[string]string) string {
	given := slices.DeleteFunc(packageurl.QualifiersFromMap(qualifiers), func(q packageurl.Qualifier) bool {
		return q.Value == ""
	})
	return packageurl.NewPackageURL(kind, "", name, version, given, "").ToString()
}

func imageComponent(image Image) cdx.Component {
	var about properties
	about.add("subset-digest", image.SubsetDigest)
	about.add("platform", image.Platforms...)
	if image.Digest != "" {
		about.add("size", strconv.FormatInt(image.Size, 10))
	}
	if image.LeftOut > 0 {
		about.add("left-out", strconv.FormatInt(image.LeftOut, 10))
	}
	for _, attachment := range image.Attachments {
		about.add(attachment.Kind, attachment.Digest)
	}
	for _, signer := range image.SignedBy {
		about.add("signed-by", signer.String())
	}
	source := image.Source
	qualifiers := map[string]string{"repository_url": source.Repository(), "tag": source.Tag}
	return cdx.Component{
		Type: cdx.ComponentTypeContainer, BOMRef: "image:" + source.String(), Name: source.Repository(), Version: source.Tag,
		PackageURL: packageURL(packageurl.TypeOCI, path.Base(source.Path), image.Digest, qualifiers),
		Hashes:     hashes(image.Digest), Properties: about.list(),
	}
}

// chartComponent has a generic package URL, which can hold the archive's checksum.
func chartComponent(chart lock.Chart) cdx.Component {
	var about properties
	about.add("kind", "helm-chart")
	purl := packageURL(packageurl.TypeGeneric, chart.Name, chart.Version, map[string]string{
		"checksum":       chart.Digest,
		"repository_url": chart.Source,
	})
	return cdx.Component{
		Type: cdx.ComponentTypeApplication, BOMRef: "chart:" + purl, Name: chart.Name, Version: chart.Version,
		PackageURL: purl, Hashes: hashes(chart.Digest), Properties: about.list(),
	}
}

func fileComponent(file File) cdx.Component {
	var about properties
	about.add("size", strconv.FormatInt(file.Size, 10))
	about.add("executable", strconv.FormatBool(file.Executable))
	about.add("held", strconv.FormatBool(file.Held))
	qualifiers := map[string]string{"checksum": file.Digest, "download_url": file.URL}
	return cdx.Component{
		Type: cdx.ComponentTypeFile, BOMRef: "file:" + file.Path, Name: "files/" + file.Path,
		PackageURL: packageURL(packageurl.TypeGeneric, path.Base(file.Path), "", qualifiers),
		Hashes:     hashes(file.Digest), Properties: about.list(),
	}
}
