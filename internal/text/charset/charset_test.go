package charset

import "testing"

func TestDecode(t *testing.T) {
	for name, c := range map[string]struct{ data, want string }{
		"empty":             {"", ""},
		"one byte":          {"a", "a"},
		"UTF-8":             {"aé", "aé"},
		"UTF-8 with a mark": {"\ufeffaé", "aé"},
		"UTF-16LE":          {"\xff\xfea\x00\xe9\x00", "aé"},
		"UTF-16BE":          {"\xfe\xff\x00a\x00\xe9", "aé"},
		"UTF-16, cut short": {"\xff\xfea\x00b", "a\ufffd"},
		"Latin-1 is kept":   {"a\xe9", "a\xe9"},
	} {
		if got := string(Decode([]byte(c.data))); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
