// Package atomicfile replaces files and folders so that a reader, or a crash, sees the old content or the new.
package atomicfile

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const tempSuffix = ".tmp"

// Write replaces the file at path, making its folder if need be. A link at path is followed, so
// that a config file kept elsewhere stays linked.
func Write(path string, data []byte, mode fs.FileMode) error {
	staged, err := Stage(path, data, mode)
	if err != nil {
		return err
	}
	defer staged.Discard()
	return staged.Commit()
}

// Staged is a file's new content, whole on the disk and not yet in place. Staging several files
// before committing any means that a full disk changes none.
type Staged struct{ temp, path string }

// Stage is the half of Write that needs room on the disk.
func Stage(path string, data []byte, mode fs.FileMode) (*Staged, error) {
	path = followLink(path)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	// CreateTemp opens at 0600, so a credential is never readable on the way.
	temp, err := os.CreateTemp(filepath.Dir(path), HiddenName(path)+".*"+tempSuffix)
	if err != nil {
		return nil, err
	}
	staged := &Staged{temp.Name(), path}
	_, err = temp.Write(data)
	if err := errors.Join(err, temp.Chmod(mode), temp.Sync(), temp.Close()); err != nil {
		staged.Discard()
		return nil, err
	}
	return staged, nil
}

// Overwrite replaces the staged content with data of the same length, and so needs no more room.
func (s *Staged) Overwrite(data []byte, mode fs.FileMode) error {
	temp, err := os.OpenFile(s.temp, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	return errors.Join(err, temp.Chmod(mode), temp.Sync(), temp.Close())
}

// Commit puts the content in place.
func (s *Staged) Commit() error { return os.Rename(s.temp, s.path) }

// Discard removes the content. After Commit it does nothing.
func (s *Staged) Discard() { _ = os.Remove(s.temp) }

// Sweep removes what killed runs had staged for path. No other run may be writing that file.
func Sweep(path string) {
	path = followLink(path)
	entries, _ := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		rest, ours := strings.CutPrefix(entry.Name(), HiddenName(path)+".")
		if ours && strings.TrimLeft(rest, "0123456789") == tempSuffix {
			_ = os.Remove(filepath.Join(filepath.Dir(path), entry.Name()))
		}
	}
}

// HiddenName starts the name of a file that is kept beside path. It leaves room for a suffix within
// the 255 bytes that a name may have.
func HiddenName(path string) string {
	const longest = 200
	name := filepath.Base(path)
	if len(name) > longest {
		return fmt.Sprintf(".%x", sha256.Sum256([]byte(name)))
	}
	return "." + name
}

// followLink returns the file that path leads to, which need not exist yet.
func followLink(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	target, err := os.Readlink(path)
	if err != nil {
		return path
	}
	if filepath.IsAbs(target) {
		return target
	}
	return filepath.Join(filepath.Dir(path), target)
}
