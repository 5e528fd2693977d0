// Package parallel runs a step on every element of a list at once.
package parallel

import (
	"cmp"

	"golang.org/x/sync/errgroup"
)

// Limit bounds goroutines and memory. The registry client bounds the requests.
const Limit = 128

// Each runs step on every element, even after a failure, and returns the error of the first in the list that failed.
func Each[T any](all []T, step func(i int, one T) error) error {
	if len(all) == 1 {
		return step(0, all[0])
	}
	errs := make([]error, len(all))
	var group errgroup.Group
	group.SetLimit(Limit)
	for i, one := range all {
		group.Go(func() error {
			errs[i] = step(i, one)
			return nil
		})
	}
	_ = group.Wait()
	return cmp.Or(errs...)
}
