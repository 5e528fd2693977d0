package change

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/airlift/airlift/internal/atomicfile"
	"github.com/airlift/airlift/internal/node/rootfs"
	"github.com/airlift/airlift/internal/problem"
)

// Applied is a set of changes that is on disk, and can still be rolled back.
type Applied struct {
	set  *Set
	next backup
	done []step
}

// Apply writes the backup and then the files. If one can't be written, the others are put back.
// After a crash, the backup covers both the files that were written and those that weren't.
func (s *Set) Apply() (*Applied, error) {
	if s.err != nil {
		return nil, s.err
	}
	a := &Applied{set: s, next: s.backup}
	if !s.restoring {
		a.next = s.nextBackup()
		if err := s.writeBackup(a.next); err != nil {
			return nil, s.unwritable(BackupFile, err)
		}
	}
	for _, st := range s.changed() {
		if err := s.write(st.Path, st.after); err != nil {
			return nil, errors.Join(s.unwritable(st.Path, err), a.Rollback())
		}
		a.done = append(a.done, st)
	}
	return a, nil
}

func (s *Set) nextBackup() backup {
	next := backup{State: s.State, Files: slices.Clone(s.backup.Files), Folders: slices.Clone(s.backup.Folders)}
	for _, st := range s.changed() {
		r := record{Path: st.Path, Format: st.Format, Service: st.Service,
			Original: s.original(st.Path, st.before), Written: st.after.Data, Replaced: st.before.bytes()}
		if i := next.find(st.Path); i >= 0 {
			next.Files[i] = r
		} else {
			next.Files = append(next.Files, r)
		}
		for dir := path.Dir(st.Path); dir != "/" && !s.tree.Exists(dir); dir = path.Dir(dir) {
			next.Folders = append(next.Folders, dir)
		}
	}
	slices.Sort(next.Folders)
	next.Folders = slices.Compact(next.Folders)
	return next
}

// Commit stores the set's State, and forgets the files as they were just before, which may hold a
// replaced password. After Restore it removes the backup.
func (a *Applied) Commit() error {
	s := a.set
	if s.restoring {
		s.removeEmpty(s.backup.Folders)
		return s.removeBackup()
	}
	a.next.State = s.State
	for i := range a.next.Files {
		a.next.Files[i].Replaced = nil
	}
	if err := s.writeBackup(a.next); err != nil {
		return s.unwritable(BackupFile, err)
	}
	return nil
}

// Rollback puts the files and the backup back as they were before Apply.
func (a *Applied) Rollback() error {
	s := a.set
	var failures []error
	for _, st := range slices.Backward(a.done) {
		if err := s.write(st.Path, st.before); err != nil {
			failures = append(failures, problem.New(problem.Other, "can't put this file back: %v", err).
				At(s.tree.Real(st.Path)).Next("Once it can be written, `airlift node uninstall` restores it."))
		}
	}
	if len(failures) > 0 {
		return errors.Join(failures...)
	}
	s.removeEmpty(slices.DeleteFunc(slices.Clone(a.next.Folders), func(dir string) bool {
		return slices.Contains(s.backup.Folders, dir)
	}))
	if !s.Installed() {
		return s.removeBackup()
	}
	return s.writeBackup(s.backup)
}

func (s *Set) write(name string, c *content) error {
	resolved, err := s.tree.Resolve(name)
	if err != nil {
		return err
	}
	if c != nil {
		return atomicfile.Write(resolved, c.Data, c.Mode.Perm())
	}
	if err := os.Remove(resolved); !rootfs.Missing(err) {
		return err
	}
	return nil
}

func (s *Set) removeBackup() error {
	if err := s.write(BackupFile, nil); err != nil {
		return s.unwritable(BackupFile, err)
	}
	s.removeEmpty([]string{path.Dir(BackupFile)})
	return nil
}

// An empty folder matters: containerd stops at a registry's folder, and doesn't go on to _default.
func (s *Set) removeEmpty(sorted []string) {
	for _, dir := range slices.Backward(sorted) {
		if info, err := s.tree.Stat(dir); err == nil && info.IsDir() {
			_ = os.Remove(s.tree.Real(dir))
		}
	}
}

func (s *Set) unwritable(name string, err error) error {
	p := problem.New(problem.Other, "can't write this file: %v", err).At(s.tree.Real(name)).
		Next("Check that its disk is writable and not full, then run the command again.")
	if errors.Is(err, fs.ErrPermission) {
		p.Fix = "Run this as root."
	}
	return p
}
