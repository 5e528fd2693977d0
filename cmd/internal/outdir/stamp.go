package outdir

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/registry/oci"
)

func stamp(l *lock.Lock) []byte {
	return []byte(string(l.Mirror.Registry) + "\n" + oci.Digest(l.Marshal()) + "\n")
}

// AddStamp records the lock that the folder is written with.
func (f Files) AddStamp(l *lock.Lock) { f[stampFile] = stamp(l) }

// CheckStamp refuses a lock for another mirror than the folder's, and warns of any other lock.
func CheckStamp(dir, lockFile string, l *lock.Lock) ([]problem.Warning, error) {
	data, _ := os.ReadFile(filepath.Join(dir, stampFile))
	written, given := strings.Fields(string(data)), strings.Fields(string(stamp(l)))
	switch {
	case len(written) != len(given) || Within(dir, lockFile) == Lock:
	case written[0] != given[0]:
		return nil, problem.BadInput("this lock is for %s, and %s was written for %s", given[0], dir, written[0]).At(lockFile).
			Next("Name a folder and a lock that belong together, with --dir and --lock.")
	case written[1] != given[1]:
		return []problem.Warning{{
			Where: lockFile, Why: dir + " was written with another lock, so its manifests may name images that this one lacks",
			Fix: "Run `airlift sync` to bring the folder up to date.",
		}}, nil
	}
	return nil, nil
}

// Within returns a file's slash-separated path in dir, or "" if it lies outside.
func Within(dir, file string) string {
	dir, _ = filepath.Abs(dir)
	file, _ = filepath.Abs(file)
	name, err := filepath.Rel(dir, file)
	if err != nil || !filepath.IsLocal(name) {
		return ""
	}
	return filepath.ToSlash(name)
}
