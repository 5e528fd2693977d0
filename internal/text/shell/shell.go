// Package shell quotes text for the commands that airlift prints.
package shell

import (
	"path/filepath"
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_@%+=:,./-]+$`)

// Quote makes one word of any text, for a POSIX shell.
func Quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// Path also keeps a file's name from being read as a flag.
func Path(name string) string {
	if name = filepath.ToSlash(name); strings.HasPrefix(name, "-") {
		name = "./" + name
	}
	return Quote(name)
}

// KubectlPath is Path for `kubectl -f`, which reads its value as a line of CSV.
func KubectlPath(name string) string {
	if !strings.ContainsAny(name, `,"`) {
		return Path(name)
	}
	return Quote(`"` + strings.ReplaceAll(filepath.ToSlash(name), `"`, `""`) + `"`)
}
