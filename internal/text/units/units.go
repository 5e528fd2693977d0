// Package units reads and prints sizes and counts.
package units

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

var sizePattern = regexp.MustCompile(`(?i)^(\d+(?:\.\d+)?) ?(?:([kmgt])(i?))?b?$`)

// Parse reads a size such as 500M, 4GB or 4GiB. Only the forms with an i count in 1024s, so a part
// of "4G" fits a file system that stops one byte short of 4 GiB.
func Parse(s string) (int64, error) {
	m := sizePattern.FindStringSubmatch(strings.TrimSpace(s))
	if m == nil {
		return 0, fmt.Errorf("%q is not a size such as 500MB, 4GB or 4GiB", s)
	}
	size, _ := strconv.ParseFloat(m[1], 64)
	base := 1000.0
	if m[3] != "" {
		base = 1024
	}
	if m[2] != "" {
		size *= math.Pow(base, float64(strings.Index("kmgt", strings.ToLower(m[2]))+1))
	}
	if size < 1 || size > 1<<60 {
		return 0, fmt.Errorf("%q is out of range", s)
	}
	return int64(math.Round(size)), nil
}

// Size prints a number of bytes, in 1000s.
func Size(bytes int64) string {
	if bytes < 1000 {
		return fmt.Sprintf("%d B", bytes)
	}
	size, unit := float64(bytes)/1000, 0
	for ; size >= 999.95 && unit < 3; unit++ {
		size /= 1000
	}
	return fmt.Sprintf("%.1f %cB", size, "kMGT"[unit])
}

// Count prints "1 image" or "2 images".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
