// Package filelock keeps two runs from changing the same files at once. The lock is the operating
// system's, so a run that is killed leaves nothing locked.
package filelock

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const retryEvery = 50 * time.Millisecond

// Acquire locks the file at path, making it and its folders if need be. If another run holds the
// lock, it calls onWait once, and waits. release removes the file, and those of the new folders
// that are still empty.
func Acquire(ctx context.Context, path string, onWait func()) (release func(), err error) {
	made := missingFolders(filepath.Dir(path))
	for waited := false; ; waited = true {
		held, err := tryLock(path)
		if err != nil {
			removeAll(made)
			return nil, err
		}
		if held != nil {
			return func() { unlock(held, made) }, nil
		}
		if !waited {
			onWait()
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(retryEvery):
		}
	}
}

// tryLock returns nil if another run holds the lock, or has just removed the file or its folder.
func tryLock(path string) (*flock.Flock, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	lock := flock.New(path, flock.SetPermissions(0o644))
	locked, err := lock.TryLock()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if !locked {
		return nil, err
	}
	opened, err := lock.Stat()
	named, _ := os.Stat(path)
	if err != nil || !os.SameFile(opened, named) {
		return nil, errors.Join(err, lock.Unlock())
	}
	return lock, nil
}

// unlock removes the file while it is still locked, so that nobody can lock a file that then loses
// its name. Windows refuses that, and keeps the empty file.
func unlock(lock *flock.Flock, made []string) {
	_ = os.Remove(lock.Path())
	removeAll(made)
	_ = lock.Unlock()
}

// missingFolders lists dir and its parents, as far as they don't exist, the deepest first.
func missingFolders(dir string) []string {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
		return nil
	}
	return append([]string{dir}, missingFolders(filepath.Dir(dir))...)
}

func removeAll(emptyFolders []string) {
	for _, dir := range emptyFolders {
		_ = os.Remove(dir)
	}
}
