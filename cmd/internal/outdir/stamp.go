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

// CheckStamp reports whether the folder was written with another lock than l. It refuses a lock
// that is kept elsewhere and is for another mirror.
func CheckStamp(dir, lockFile string, l *lock.Lock) (differs bool, err error) {
	data, _ := os.ReadFile(filepath.Join(dir, stampFile))
	written, given := strings.Fields(string(data)), strings.Fields(string(stamp(l)))
	if len(written) != len(given) {
		return false, nil
	}
	if written[0] != given[0] && Within(dir, lockFile) != Lock {
		return true, problem.BadInput("this lock is for %s, and %s was written for %s", given[0], dir, written[0]).At(lockFile).
			Next("Name a folder and a lock that belong together, with --dir and --lock.")
	}
	return written[1] != given[1], nil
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
