// Package redact removes credentials from URLs that are about to be shown. A URL may carry a proxy's
// login, an access token, or the signature of a redirect to storage.
package redact

import (
	"net/url"
	"regexp"
	"strings"
)

var (
	// A single quote ends a URL, unless it is in the login or in the middle of a word.
	urlInText = regexp.MustCompile(`[a-zA-Z][a-zA-Z0-9+.-]*://([^\s"/]*@)?([^\s"']|'\w)+`)
	login     = regexp.MustCompile(`://[^\s"/]*@`)
	// A password that wasn't escaped may hold a slash or a space, and the URL then doesn't parse.
	unescapedLogin = regexp.MustCompile(`^([^/]*://)[^/]*@|^([^/]*://)[^/:]*:[^@]*@([^@/]+/)`)
)

// URL returns one address without its login, query and fragment. A file's path comes back unchanged.
func URL(address string) string {
	if !strings.Contains(address, "://") {
		return address
	}
	if _, err := url.Parse(address); err != nil {
		address = unescapedLogin.ReplaceAllString(address, "$1$2$3")
	}
	if end := strings.IndexAny(address, "?#"); end >= 0 {
		address = address[:end]
	}
	return login.ReplaceAllString(address, "://")
}

// URLs returns text with each URL in it redacted as by URL.
func URLs(text string) string { return urlInText.ReplaceAllStringFunc(text, URL) }
