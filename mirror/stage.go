package mirror

import (
	"context"
	"sync"

	"github.com/airlift/airlift/internal/parallel"
)

// each runs step on the images that haven't failed, and records its error.
func each(ctx context.Context, items []*item, step func(context.Context, *item) error) {
	_ = parallel.Each(items, func(_ int, it *item) error {
		if it.Err == nil {
			it.Err = step(ctx, it)
		}
		return nil
	})
}

// stage bounds the images that are at one step of their way.
type stage chan struct{}

func newStage() stage { return make(stage, parallel.Limit) }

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
