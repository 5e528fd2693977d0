// Package charset turns the bytes of a user's file into text.
package charset

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns data without its byte order mark, and as UTF-8 if the mark was that of UTF-16.
// Data with no mark is returned as it is.
func Decode(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // Bad UTF-16 becomes U+FFFD, and is no error.
	return text
}
