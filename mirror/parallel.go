package mirror

import (
	"cmp"

	"golang.org/x/sync/errgroup"
)

// inParallel runs step on every element, and returns the error of the first that failed. The client
// bounds the requests, so the limit here only bounds goroutines.
func inParallel[T any](all []T, step func(i int, one T) error) error {
	if len(all) == 1 {
		return step(0, all[0])
	}
	errs := make([]error, len(all))
	var group errgroup.Group
	group.SetLimit(imagesAtOnce)
	for i, one := range all {
		group.Go(func() error {
			errs[i] = step(i, one)
			return nil
		})
	}
	_ = group.Wait()
	return cmp.Or(errs...)
}
