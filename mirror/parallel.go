package mirror

import (
	"cmp"
	"context"
	"sync"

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

// imagesAtOnce bounds goroutines and memory. The client bounds the requests.
const imagesAtOnce = 128

// each runs step on the images that haven't failed, and records its error.
func each(ctx context.Context, items []*item, step func(context.Context, *item) error) {
	_ = inParallel(items, func(_ int, it *item) error {
		if it.Err == nil {
			it.Err = step(ctx, it)
		}
		return nil
	})
}

// stage bounds the images that are at one step of their way.
type stage chan struct{}

func newStage() stage { return make(stage, imagesAtOnce) }

// run runs step, unless the image has failed, and records its error.
func (s stage) run(ctx context.Context, it *item, step func(context.Context, *item) error) {
	if it.Err != nil {
		return
	}
	s <- struct{}{}
	// The step has a goroutine of its own, so that thousands of waiting images keep no grown stacks.
	var running sync.WaitGroup
	running.Go(func() { it.Err = step(ctx, it) })
	running.Wait()
	<-s
}
