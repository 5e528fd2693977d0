package registry

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync"
	"unicode"

	"github.com/airlift/airlift/internal/text/redact"
)

// summarize describes a failure in one line, with no credential, signed address or control character.
func (c *Client) summarize(err error) string {
	text := err.Error()
	if status, ok := errors.AsType[*statusError](err); ok {
		text = strings.TrimSuffix(fmt.Sprintf("%d %s", status.status, status.Error()), ": ")
	} else if dns, ok := errors.AsType[*net.DNSError](err); ok {
		text = "no address found for " + dns.Name
	} else if op, ok := errors.AsType[*net.OpError](err); ok {
		text = op.Err.Error()
		if op.Op == "proxyconnect" {
			text = "the proxy failed: " + text
		}
	} else if wrapped, ok := errors.AsType[*url.Error](err); ok {
		text = wrapped.Err.Error()
	}
	text = redact.URLs(c.secrets.hide(text))
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	if runes := []rune(strings.Join(words, " ")); len(runes) > 300 {
		return string(runes[:300]) + "…"
	}
	return strings.Join(words, " ")
}

// secrets holds every credential that was sent, since a server may echo one in its error.
type secrets struct {
	mu     sync.Mutex
	values map[string]bool
}

func (s *secrets) add(values ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values == nil {
		s.values = map[string]bool{}
	}
	for _, value := range values {
		s.values[value] = true
	}
	delete(s.values, "")
}

func (s *secrets) hide(text string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for value := range s.values {
		text = strings.ReplaceAll(text, value, "***")
	}
	return text
}
