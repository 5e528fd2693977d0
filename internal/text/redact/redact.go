// Package redact removes credentials from URLs that are about to be shown. A URL may carry a proxy's
// login, an access token, or the signature of a redirect to storage.
package redact

import (
	"net/url"
	"regexp"
	"slices"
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

// choosesFile matches the parts of a query with which git hosts and kustomize choose a file.
var choosesFile = regexp.MustCompile(`^(ref|ref_type|at|raw|inline|version|timeout|submodules)(=|$)`)

// StorableURL is URL for an address that must still work: it keeps the parts of the query that choose a file.
func StorableURL(address string) string {
	if !strings.Contains(address, "://") {
		return address
	}
	withoutFragment, _, _ := strings.Cut(address, "#")
	_, query, _ := strings.Cut(withoutFragment, "?")
	kept := slices.DeleteFunc(strings.Split(query, "&"), func(part string) bool { return !choosesFile.MatchString(part) })
	return strings.TrimSuffix(URL(address)+"?"+strings.Join(kept, "&"), "?")
}
