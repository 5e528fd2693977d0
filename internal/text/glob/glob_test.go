package glob

import "testing"

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		pattern, text string
		want          bool
	}{
		{"quay.io/*", "quay.io/a/b:1", true},
		{"*/node:*", "docker.io/calico/node:v3", true},
		{"*/node:*", "docker.io/calico/node-windows:v3", false},
		{"a?c*", "abc", true},
		{"*ab", "aab", true},
		{"[a]", "a", false},
		{"", "a", false},
	} {
		if got := Match(c.pattern, c.text); got != c.want {
			t.Errorf("Match(%q, %q) = %v", c.pattern, c.text, got)
		}
	}
}
