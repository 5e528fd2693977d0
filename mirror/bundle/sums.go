package bundle

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/airlift/airlift/internal/atomicfile"
)

// listsWhole reports whether the checksums beside a bundle are those of one tar, or of a folder.
func listsWhole(bundle string) bool {
	data, _ := os.ReadFile(bundle + sumsSuffix)
	sums, _ := parseSums(data)
	base := filepath.Base(bundle)
	for name := range sums {
		if name == base+"/"+sumsFile || len(sums) == 1 && path.Base(name) == base {
			return true
		}
	}
	return false
}

// maySum reports whether the name for a bundle's checksums is free, or has an earlier bundle's.
func maySum(bundle string) bool {
	info, err := os.Stat(bundle + sumsSuffix)
	return err != nil || info.Mode().IsRegular() && (info.Size() == 0 || listsWhole(bundle) || listsParts(bundle+sumsSuffix))
}

// publishWithSums runs publish, which gives an unsplit bundle its name, and puts its checksums beside
// it. A kill in between may leave no checksums, but never those of another bundle. It returns the
// file, or "" if that name is someone else's.
func publishWithSums(bundle string, sums []byte, publish func() error) (string, error) {
	if !maySum(bundle) {
		return "", publish()
	}
	file := bundle + sumsSuffix
	atomicfile.Sweep(file)
	staged, err := atomicfile.Stage(file, sums, 0o644)
	if err != nil {
		return "", err
	}
	defer staged.Discard()
	if err := os.Remove(file); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if err := publish(); err != nil {
		return "", err
	}
	return file, staged.Commit()
}

// hexOf returns a SHA-256 digest as sha256sum prints it, and false for any other digest.
func hexOf(digest string) (string, bool) { return strings.CutPrefix(digest, "sha256:") }
