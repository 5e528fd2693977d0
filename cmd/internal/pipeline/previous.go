package pipeline

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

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
		errs = append(errs, problem.BadInput("%s", why).About(source.String()).Next("Run without --locked to bring %s up to date, and review the change.", r.LockFile))
	}
	for _, image := range images {
		if old, _ := l.Image(image.Source); old.Digest == "" {
			disagree(image.Source, "the inputs name it, and the lock has no digest for it")
		} else if only := r.platforms; len(only) > 0 && !slices.Equal(only, old.Only) && !r.naming.Holds(image.Source) {
			disagree(image.Source, fmt.Sprintf("the lock wasn't made with --platform %s", strings.Join(only, ",")))
		}
	}
	for _, old := range gone(l, images) {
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
