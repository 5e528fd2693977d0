package redact

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"html"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Secrets holds the credentials that were sent to a server, since it may echo one in its error. The
// zero value is ready, and safe for concurrent use.
type Secrets struct {
	mu     sync.Mutex
	values map[string]bool
}

// Add remembers credentials.
func (s *Secrets) Add(values ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values == nil {
		s.values = map[string]bool{}
	}
	for _, value := range values {
		if value != "" {
			s.values[value] = true
		}
	}
}

// Hide returns text with each credential starred out. Text that holds one in escapes is withheld whole.
func (s *Secrets) Hide(text string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var spellings []string
	for value := range s.values {
		if len(value) > len(text) { // A long run holds thousands of tokens, and no spelling is shorter.
			continue
		}
		raw := []byte(value)
		spellings = append(spellings, value, hex.EncodeToString(raw),
			base64.RawStdEncoding.EncodeToString(raw), base64.RawURLEncoding.EncodeToString(raw))
	}
	// A short secret mustn't break up a longer one that holds it.
	slices.SortFunc(spellings, func(a, b string) int { return len(b) - len(a) })
	for _, spelling := range spellings {
		text = strings.ReplaceAll(text, spelling, "***")
	}
	for _, decoded := range decodings(text) {
		if slices.ContainsFunc(spellings, func(spelling string) bool { return strings.Contains(decoded, spelling) }) {
			return "(the answer repeats a credential, and isn't shown)"
		}
	}
	return text
}

// An error may be escaped by the application, again by its framework, and again by a proxy.
const maxEscapings = 3

// decodings returns what text could have been before it was escaped.
func decodings(text string) []string {
	all, last := []string{text}, []string{text}
	for range maxEscapings {
		var next []string
		for _, escaped := range last {
			for _, decode := range decoders {
				if decoded := decode(escaped); !slices.Contains(all, decoded) {
					all, next = append(all, decoded), append(next, decoded)
				}
			}
		}
		last = next
	}
	return all[1:]
}

var (
	backslashEscape = regexp.MustCompile(`(\\u[[:xdigit:]]{4})+|\\U[[:xdigit:]]{8}|\\x[[:xdigit:]]{2}|\\[0-3][0-7]{2}|\\.`)
	percentEscape   = regexp.MustCompile(`%[[:xdigit:]]{2}`)
)

// unescapeBackslashes reads the escapes of JSON, and of the strings of Go, Python and C.
func unescapeBackslashes(text string) string {
	return backslashEscape.ReplaceAllStringFunc(text, func(escape string) string {
		var decoded string
		if json.Unmarshal([]byte(`"`+escape+`"`), &decoded) == nil {
			return decoded
		}
		if decoded, err := strconv.Unquote(`"` + escape + `"`); err == nil {
			return decoded
		}
		return escape[1:]
	})
}

// unescapePercents leaves a stray % alone, where net/url would refuse the whole text.
func unescapePercents(text string) string {
	return percentEscape.ReplaceAllStringFunc(text, func(escape string) string {
		decoded, _ := hex.DecodeString(escape[1:])
		return string(decoded)
	})
}

func unescapeForm(text string) string { return unescapePercents(strings.ReplaceAll(text, "+", " ")) }

// fromLatin1 undoes a server's reading of UTF-8 as Latin-1, which is the old default for a Basic login.
func fromLatin1(text string) string {
	var raw []byte
	for _, r := range text {
		raw = append(raw, byte(r))
	}
	return string(raw)
}

// decoders undo the ways in which a server may spell a secret that it echoes.
var decoders = []func(string) string{unescapeBackslashes, unescapePercents, unescapeForm, html.UnescapeString, fromLatin1}
