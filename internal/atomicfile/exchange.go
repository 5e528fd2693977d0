package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
)

// ExchangeDir makes dir hold what fresh holds, and deletes what it held. fresh may lie inside dir. If
// it fails, as for a mount point or on a system with no such call, nothing has changed.
func ExchangeDir(dir, fresh string) error {
	dir, err := realPath(dir)
	if err != nil {
		return err
	}
	if fresh, err = realPath(fresh); err != nil {
		return err
	}
	if cwd, err := realPath("."); err == nil {
		if rel, err := filepath.Rel(dir, cwd); err == nil && filepath.IsLocal(rel) {
			return errors.New("the working directory is inside it")
		}
	}
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	aside := asideOf(dir)
	if err := errors.Join(os.RemoveAll(aside), os.Chmod(fresh, info.Mode())); err != nil {
		return err
	}
	if err := os.Rename(fresh, aside); err != nil {
		return err
	}
	if err := exchange(dir, aside); err != nil {
		return errors.Join(err, os.Rename(aside, fresh))
	}
	_ = os.RemoveAll(aside)
	return nil
}

// SweepDir removes what a run that was killed in ExchangeDir left beside dir.
func SweepDir(dir string) {
	if dir, err := realPath(dir); err == nil {
		_ = os.RemoveAll(asideOf(dir))
	}
}

func asideOf(dir string) string {
	return filepath.Join(filepath.Dir(dir), HiddenName(dir)+".airlift-swap")
}

func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}
