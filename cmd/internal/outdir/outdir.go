// Package outdir writes the output folder, and reads back what later commands need from it.
package outdir

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/airlift/airlift/internal/atomicfile"
	"github.com/airlift/airlift/internal/problem"
)

// Files maps slash-separated paths in the folder to their content.
type Files map[string][]byte

// Add puts files under a folder.
func (f Files) Add(folder string, files map[string][]byte) {
	for name, data := range files {
		f[path.Join(folder, name)] = data
	}
}

func owned(dir string) []string {
	data, _ := os.ReadFile(filepath.Join(dir, ledger))
	var names []string
	for line := range strings.Lines(string(data)) {
		if name := strings.TrimRight(line, "\r\n"); filepath.IsLocal(name) && !strings.HasPrefix(name, "# ") {
			names = append(names, name)
		}
	}
	return names
}

// Writable fails unless files can be made in dir, or where it doesn't exist yet, above it.
func Writable(dir string) error {
	info, err := os.Stat(dir)
	if err != nil && dir != filepath.Dir(dir) {
		return Writable(filepath.Dir(dir))
	}
	if err == nil && !info.IsDir() {
		return problem.BadInput("this is a file, where a folder is needed").At(dir).Next("Name another place with --out or --lock.")
	}
	probe, err := os.CreateTemp(dir, ".airlift-probe-*")
	if err != nil {
		return problem.BadInput("nothing can be written here: %v", errors.Unwrap(err)).At(dir).Next("Name another place with --out or --lock.")
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// Check fails if writing files would overwrite or remove an input, or a file that isn't airlift's.
func Check(dir string, files Files, inputs []string) error {
	ours := owned(dir)
	var inputInfos []fs.FileInfo
	for _, input := range inputs {
		if info, err := os.Stat(input); err == nil {
			inputInfos = append(inputInfos, info)
		}
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(files)), ours) {
		file := filepath.Join(dir, name)
		if !filepath.IsLocal(name) || strings.ContainsAny(name, "\r\n") {
			return problem.BadInput("%q can't be a file in the output folder", name).Next("Rename the input.")
		}
		info, err := os.Stat(file)
		if err != nil {
			continue
		}
		if slices.ContainsFunc(inputInfos, func(input fs.FileInfo) bool { return os.SameFile(input, info) }) {
			return problem.BadInput("this input is in the output folder, and airlift never overwrites an input").At(file).
				Next("Name another folder with --out.")
		}
		if slices.Contains(ours, name) || name == Lock && !info.IsDir() {
			continue
		}
		if data, err := os.ReadFile(file); err != nil || !bytes.Equal(data, files[name]) {
			return problem.BadInput("airlift didn't write this, and won't replace it").At(file).
				Next("Move it away, or name another folder with --out.")
		}
	}
	return nil
}

// Write makes the folder hold files. Of the other files that airlift wrote before, it removes all
// but those for which keep is true.
func Write(dir string, files Files, keep func(name string) bool) error {
	files = maps.Clone(files)
	for name := range files {
		if Private(name) {
			top, _, _ := strings.Cut(name, "/")
			files[top+"/.gitignore"] = []byte("*\n")
		}
	}
	if err := Check(dir, files, nil); err != nil {
		return err
	}
	before := owned(dir)
	for _, name := range before {
		if _, written := files[name]; !written && keep(name) {
			data, err := os.ReadFile(filepath.Join(dir, name))
			if err == nil {
				files[name] = data
			} else if !errors.Is(err, fs.ErrNotExist) {
				return failed(dir, err)
			}
		}
	}
	files[ledger] = ledgerOf(slices.Collect(maps.Keys(files)))
	if unchanged(dir, files) {
		return nil
	}
	return failed(dir, replace(dir, files, before))
}

func failed(dir string, err error) error {
	if err == nil {
		return nil
	}
	return problem.New(problem.Other, "can't write the output folder: %v", err).At(dir).
		Next("Check its permissions and the free space, then run the command again.")
}

func ledgerOf(names []string) []byte {
	slices.Sort(names)
	return []byte("# airlift wrote these files. It replaces and removes no others.\n" + strings.Join(slices.Compact(names), "\n") + "\n")
}

func modeOf(name string) (file, dir fs.FileMode) {
	if Private(name) {
		return 0o600, 0o700
	}
	return 0o644, 0o755
}

func unchanged(dir string, files Files) bool {
	for name, want := range files {
		file := filepath.Join(dir, name)
		have, err := os.ReadFile(file)
		if err != nil || !bytes.Equal(have, want) {
			return false
		}
		if info, err := os.Stat(file); err != nil || Private(name) && info.Mode().Perm() != 0o600 {
			return false
		}
	}
	return true
}

func writeInto(dir, name string, data []byte) error {
	fileMode, dirMode := modeOf(name)
	file := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(file), dirMode); err != nil {
		return err
	}
	return atomicfile.Write(file, data, fileMode)
}

// replace writes everything aside first, so that a full disk changes nothing.
func replace(dir string, files Files, before []string) error {
	_, statErr := os.Stat(dir)
	stage := filepath.Join(dir, staging)
	if err := os.RemoveAll(stage); err != nil {
		return err
	}
	defer func() {
		_ = os.RemoveAll(stage)
		if statErr != nil {
			_ = os.Remove(dir) // Only if it is still empty.
		}
	}()
	if err := os.MkdirAll(stage, 0o755); err != nil {
		return err
	}
	// In this order, a killed run leaves no secret without its .gitignore.
	names := slices.Sorted(maps.Keys(files))
	for _, name := range names {
		if err := writeInto(stage, name, files[name]); err != nil {
			return err
		}
	}
	all := slices.Concat(before, names)
	if holdsOnly(dir, all) && atomicfile.ExchangeDir(dir, stage) == nil {
		return nil
	}
	// The folder is shared, a mount point or the working directory: its files change one by one.
	if err := writeInto(dir, ledger, ledgerOf(slices.DeleteFunc(all, func(name string) bool { return name == ledger }))); err != nil {
		return err
	}
	for _, name := range names {
		if name != ledger {
			if err := moveInto(dir, stage, name); err != nil {
				return err
			}
		}
	}
	if err := removeStale(dir, before, files); err != nil {
		return err
	}
	return moveInto(dir, stage, ledger)
}

func moveInto(dir, stage, name string) error {
	_, dirMode := modeOf(name)
	file := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(file), dirMode); err != nil {
		return err
	}
	return os.Rename(filepath.Join(stage, name), file)
}

func removeStale(dir string, before []string, files Files) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range before {
		if _, wanted := files[name]; wanted {
			continue
		}
		if err := root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for parent := path.Dir(name); parent != "." && root.Remove(parent) == nil; {
			parent = path.Dir(parent)
		}
	}
	return nil
}

// holdsOnly reports whether nothing in dir would be lost by replacing it with the named files.
func holdsOnly(dir string, names []string) bool {
	known := map[string]bool{".": true}
	for _, name := range names {
		for ; name != "."; name = path.Dir(name) {
			known[name] = true
		}
	}
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case name == staging:
			return fs.SkipDir
		case err != nil || !known[name] || entry.Type()&fs.ModeSymlink != 0:
			return fs.ErrExist
		}
		return nil
	}) == nil
}
