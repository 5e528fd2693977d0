package redact

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
)

// keyText matches PEM, and a long run of base64, as a key is pasted.
var keyText = regexp.MustCompile(`-----|\n|[A-Za-z0-9+/]{60}`)

// PathError returns err without its path if that looks like a key, given in place of its file's name.
func PathError(err error) error {
	failure, ok := errors.AsType[*fs.PathError](err)
	if !ok || !keyText.MatchString(failure.Path) {
		return err
	}
	return fmt.Errorf("its name looks like a key or a certificate, and no such file can be read (%w)", failure.Err)
}
