package redact_test

import (
	"strings"
	"testing"

	"github.com/airlift/airlift/internal/text/redact"
)

func TestSecretsAreHiddenInEverySpelling(t *testing.T) {
	var secrets redact.Secrets
	secrets.Add(`MARK 100%"é😀`, "MARK", "")
	for _, echo := range []string{
		`MARK 100%"é😀`, `\u004dARK 100%\"\u00E9\ud83d\ude00`, `%4DARK+100%25%22%C3%A9%F0%9F%98%80`, `&#77;ARK 100%&quot;&eacute;😀`,
		`\\u004dARK 100%\\\"é😀`, `TUFSSyAxMDAlIsOp8J-YgA`,
	} {
		if got := secrets.Hide("got " + echo); strings.Contains(got, "100") || strings.Contains(got, "AxMDA") {
			t.Errorf("%s came out as %s", echo, got)
		}
	}
	if plain := `100% \"sure\"`; secrets.Hide(plain) != plain {
		t.Errorf("%s came out as %s", plain, secrets.Hide(plain))
	}
}
