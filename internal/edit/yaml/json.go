package yaml

import (
	"bytes"
	"encoding/json"
	"regexp"
)

var surrogateEscape = regexp.MustCompile(`\\u[dD][89a-fA-F][0-9a-fA-F]{2}`)

// maskJSONEscapes hides the two JSON escapes that the library rejects behind others of equal length,
// so that positions hold. A surrogate becomes U+FFFD. \/ becomes a bell, which slash then names, so
// that the caller can turn it back.
func maskJSONEscapes(source []byte) (masked []byte, slash string) {
	hasSlash := bytes.Contains(source, []byte(`\/`)) && !bytes.Contains(source, []byte(`\u0007`))
	hasSurrogate := bytes.Contains(source, []byte(`\u`)) && surrogateEscape.Match(source)
	if !hasSlash && !hasSurrogate || !json.Valid(source) {
		return source, ""
	}
	masked = bytes.Clone(source)
	for i := 0; i+1 < len(masked); i++ {
		if masked[i] != '\\' {
			continue
		}
		if masked[i+1] == '/' && hasSlash {
			masked[i+1], slash = 'a', "\a"
		} else if masked[i+1] == 'u' && surrogateEscape.Match(masked[i:i+6]) {
			copy(masked[i:], `\ufffd`)
		}
		i++
	}
	return masked, slash
}
