package redact

import "testing"

func TestURLs(t *testing.T) {
	for text, want := range map[string]string{
		`Get "https://s3.example/b?X-Amz-Signature=secret": EOF`: `Get "https://s3.example/b": EOF`,
		`proxy http://me:secret@proxy:3128 refused`:              `proxy http://proxy:3128 refused`,
		`access 'https://secret@git.example/a?ref=1': denied`:    `access 'https://git.example/a': denied`,
		`https://me:se'cret@host/a?sig=se'cret`:                  `https://host/a`,
		`https://me:se@cret@host/a#secret`:                       `https://host/a`,
		`https://me:se/cret@host/a`:                              `https://host/a`,
		`https://me:se?cret@host/a`:                              `https://host/a`,
		`https://host?mail=me@secret`:                            `https://host`,
		`socks5://me:secret@a,https://me:secret@b`:               `socks5://a,https://b`,
		`docker://host:5000/a@sha256:0123: denied`:               `docker://host:5000/a@sha256:0123: denied`,
		`is it me@example.org? https://host/ü`:                   `is it me@example.org? https://host/ü`,
	} {
		if got := URLs(text); got != want {
			t.Errorf("%s became %s, want %s", text, got, want)
		}
	}
}

func TestURL(t *testing.T) {
	for address, want := range map[string]string{
		"https://me:se cret@host/a.yaml?token=se cret": "https://host/a.yaml",
		"folder/what?#1.yaml":                          "folder/what?#1.yaml",
	} {
		if got := URL(address); got != want {
			t.Errorf("%s became %s, want %s", address, got, want)
		}
	}
}
