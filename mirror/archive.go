package mirror

import (
	"context"
	"io"
	"maps"
	"slices"

	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/registry/oci"
)

// Archive is a destination that must know all of its content before the first byte: a bundle.
type Archive interface {
	// Begin lays out the images, and returns the digests of the blobs that it still needs.
	Begin(ctx context.Context, images []lock.Image, manifests []oci.Manifest) (needed map[string]bool, err error)
	// Put stores a blob, and is safe for concurrent use.
	Put(blob lock.Blob, content io.Reader) error
}

// Save copies images into an archive. If an image can't be resolved, nothing is written, since the
// archive could never be finished.
func Save(ctx context.Context, job Job, archive Archive) ([]Result, error) {
	r := newRun(job, nil)
	r.each(ctx, every, r.gather)
	var images []lock.Image
	for _, it := range r.items {
		if it.Err != nil {
			return r.results(), ctx.Err()
		}
		images = append(images, it.Image)
	}
	needed, err := archive.Begin(ctx, images, slices.Collect(maps.Values(r.cache.manifests)))
	if err != nil {
		return nil, err
	}
	transfers := largestFirst(r.items, func(it *item) []lock.Blob {
		return slices.DeleteFunc(it.Image.AllBlobs(), func(blob lock.Blob) bool { return !needed[blob.Digest] })
	})
	for _, t := range transfers {
		r.OnBytes(0, t.blob.Size)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		stream(ctx, r.Link, transfers, func(t *transfer) { r.store(ctx, archive, t) })
	}()
	for _, it := range r.items {
		for _, t := range transfers {
			if at := slices.Index(t.items, it); at >= 0 {
				<-t.done
				if it.Err == nil {
					it.Err = t.errs[at]
				}
				it.Copied = true
			}
		}
		r.report(it)
	}
	<-done
	return r.results(), ctx.Err()
}

// gather resolves an image, and reads all of its manifests into the cache.
func (r *run) gather(ctx context.Context, it *item) error {
	if err := r.resolve(ctx, it); err != nil {
		return err
	}
	if r.NoSignatures && !it.kept {
		it.Image.Referrers, it.Image.ReferrersSkipped = nil, true
	} else if !it.kept && (!it.settled || !r.Locked) {
		return r.discover(ctx, it, it.source, it.from)
	}
	return nil
}

func (r *run) store(ctx context.Context, archive Archive, t *transfer) {
	meter, stored := &meter{report: r.OnBytes}, false
	t.forEach(func(it *item) error {
		if stored {
			return nil
		}
		err := oci.Refetch(it.from.Registry, maxFetches, func() error {
			body, err := meter.watch(r.openBlob(ctx, it, t.blob))
			if err != nil {
				return err
			}
			defer body.Close()
			return archive.Put(t.blob, body)
		})
		stored = err == nil
		if stored {
			it.locked(func() { it.Bytes += t.blob.Size })
		}
		return err
	})
}
