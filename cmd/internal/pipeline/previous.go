package pipeline

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/airlift/airlift/cmd/internal/outdir"
	"github.com/airlift/airlift/internal/atomicfile"
	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/ref"
)

// previousLock returns nil if there is none yet.
func (r *Run) previousLock(file string) (*lock.Lock, error) {
	l, err := lock.Read(file)
	if errors.Is(err, fs.ErrNotExist) && !r.Config.Locked {
		return nil, nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, problem.From(err).Next("--locked needs one. Run once without it, or name the lock with --lock.")
	}
	return l, err
}

// checkLocked fails unless the lock has a digest for exactly these images.
func (r *Run) checkLocked(images []lock.Image, l *lock.Lock) error {
	if !r.Config.Locked {
		return nil
	}
	var errs []error
	disagree := func(source ref.Ref, why string) {
		errs = append(errs, problem.BadInput("%s", why).About(source.String()).Next(
			"Run `airlift lock`, or this without --locked, to bring %s up to date, and review the change.", r.LockFile))
	}
	for _, image := range withoutCharts(images) {
		old, listed := l.Image(image.Source)
		if listed && r.naming.Holds(image.Source) {
			continue // Its digest is the mirror's, which `airlift lock` doesn't ask.
		}
		if old.Digest == "" {
			disagree(image.Source, "the inputs name it, and the lock has no digest for it")
		} else if only := r.platforms; len(only) > 0 && !slices.Equal(only, old.Only) {
			disagree(image.Source, fmt.Sprintf("the lock wasn't made with --platform %s", strings.Join(only, ",")))
		}
	}
	for _, old := range withoutCharts(gone(l, images)) {
		disagree(old.Source, "the lock has it, and the inputs no longer name it")
	}
	return errors.Join(errs...)
}

func gone(previous *lock.Lock, images []lock.Image) []lock.Image {
	if previous == nil {
		return nil
	}
	named := map[ref.Ref]bool{}
	for _, image := range images {
		named[image.Source] = true
	}
	return slices.DeleteFunc(slices.Clone(previous.Images), func(old lock.Image) bool { return named[old.Source] })
}

// openFolder claims the output folder if the run writes it, and reads what it holds.
func (r *Run) openFolder(ctx context.Context, writes bool) (before holdings, release func(), err error) {
	release = func() {}
	if writes {
		release, err = r.ClaimFolder(ctx)
	}
	if err != nil {
		return holdings{}, nil, err
	}
	before.stored, err = r.previousLock(r.LockFile)
	if err == nil && writes {
		err = outdir.Writable(r.Dir)
	}
	if err == nil && (writes || r.Config.Add) {
		before, err = readHoldings(r.Dir, before.stored)
	}
	if err != nil {
		release()
	}
	return before, release, err
}

// writeLockAfter puts the lock in place if other, which writes what the lock describes, succeeds.
func writeLockAfter(other func() error, file string, data []byte) error {
	atomicfile.Sweep(file)
	if old, err := os.ReadFile(file); err == nil && bytes.Equal(old, data) {
		return other()
	}
	failed := func(err error) error {
		return problem.New(problem.Other, "can't write the lock: %v", err).At(file).
			Next("Check the permissions and the free space, then run the command again.")
	}
	staged, err := atomicfile.Stage(file, data, 0o644)
	if err != nil {
		return failed(err)
	}
	defer staged.Discard()
	if err := other(); err != nil {
		return err
	}
	if err := staged.Commit(); err != nil {
		return failed(err)
	}
	return nil
}

func writeLock(file string, data []byte) error {
	return writeLockAfter(func() error { return nil }, file, data)
}
