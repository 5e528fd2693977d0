package bundle

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/airlift/airlift/internal/problem"
)

const copyAgain = "Copy it across again, from where `airlift save` wrote it."

// store is a finished bundle on disk. Nothing in it is ever unpacked, so no name in it can lead anywhere.
type store interface {
	open(name string) (io.ReadSeekCloser, error)
	// where names the files on disk that hold an entry.
	where(name string) string
	// names lists all but the folders.
	names() ([]string, error)
	// check compares the files on disk with their checksums, if there are any.
	check(ctx context.Context) error
	io.Closer
}

func damaged(where, format string, args ...any) *problem.Error {
	return problem.New(problem.Damaged, format, args...).At(where).Next(copyAgain)
}

var partSuffix = regexp.MustCompile(`\.(\d{3,4}|sha256)$`)

func exists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}

// IsFolder reports whether path is a bundle in the form of a folder.
func IsFolder(path string) bool { return exists(filepath.Join(path, headerFile)) }

func openStore(ctx context.Context, name string) (store, error) {
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		root, err := os.OpenRoot(name)
		return folderStore{root}, err
	}
	// Any part, or the checksum file, stands for the whole.
	t := &tarStore{path: name, whole: exists(name) && !exists(pendingSums(name))}
	if stem := partSuffix.ReplaceAllString(name, ""); t.whole && stem != name && (exists(partPath(stem, 1)) || exists(stem+sumsSuffix)) {
		t.path, t.whole = stem, name == stem+sumsSuffix && exists(stem) && listsWhole(stem)
	}
	err := t.openParts()
	if err == nil && t.whole {
		err = t.checkNoOtherParts(ctx)
	}
	if err == nil {
		err = t.scan()
		if err != nil {
			err = blame(ctx, t, err)
		}
	}
	if err != nil {
		_ = t.Close()
		return nil, err
	}
	return t, nil
}

// blame prefers the checksums' account of a failure, since it names the part.
func blame(ctx context.Context, s store, err error) error {
	if partErr := s.check(ctx); partErr != nil {
		return partErr
	}
	return err
}

type folderStore struct{ *os.Root }

func (f folderStore) open(name string) (io.ReadSeekCloser, error) {
	// Root follows no link that leads outside.
	if info, err := f.Stat(name); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a plain file")
	}
	return f.Open(name)
}

func (f folderStore) names() (names []string, err error) {
	err = fs.WalkDir(f.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	})
	return names, err
}

func (f folderStore) where(name string) string    { return filepath.Join(f.Name(), name) }
func (f folderStore) check(context.Context) error { return nil }
