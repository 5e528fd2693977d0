package mirror

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/registry"
)

// transfer is one blob, and the images that wait for it.
type transfer struct {
	blob  lock.Blob
	items []*item
	errs  []error
	done  chan struct{}
}

// largestFirst returns the blobs of the images, so ordered that none is left to run alone at the end.
func largestFirst(items []*item, blobsOf func(*item) []lock.Blob) []*transfer {
	byDigest := map[string]*transfer{}
	for _, it := range items {
		for _, blob := range blobsOf(it) {
			if byDigest[blob.Digest] == nil {
				byDigest[blob.Digest] = &transfer{blob: blob, done: make(chan struct{})}
			}
			if t := byDigest[blob.Digest]; !slices.Contains(t.items, it) {
				t.items, t.errs = append(t.items, it), append(t.errs, nil)
			}
		}
	}
	return slices.SortedFunc(maps.Values(byDigest), func(a, b *transfer) int {
		return cmp.Or(cmp.Compare(b.blob.Size, a.blob.Size), strings.Compare(a.blob.Digest, b.blob.Digest))
	})
}

// forEach runs step for each image. Where one's source lacked the blob and a later one's had it,
// the first gets another turn.
func (t *transfer) forEach(step func(*item) error) {
	for i, it := range t.items {
		t.errs[i] = step(it)
	}
	for i, it := range t.items {
		if t.errs[i] != nil && slices.Contains(t.errs[i:], nil) {
			t.errs[i] = step(it)
		}
	}
}

// stream runs work on each transfer, in order, on a stream of the link.
func stream(ctx context.Context, link *registry.Link, transfers []*transfer, work func(*transfer)) {
	var group sync.WaitGroup
	for _, t := range transfers {
		if err := link.Acquire(ctx); err != nil {
			t.forEach(func(*item) error { return err })
			close(t.done)
			continue
		}
		group.Go(func() {
			defer link.Release()
			defer close(t.done)
			work(t)
		})
	}
	group.Wait()
}

// maxFetches is how often a corrupt blob is read before the run gives up on it.
const maxFetches = 4

// meter reports a blob's progress. Bytes that are read again don't count twice.
type meter struct {
	report   func(done, total int64)
	furthest atomic.Int64
}

func (m *meter) watch(body io.ReadCloser, err error) (io.ReadCloser, error) {
	if err != nil {
		return nil, err
	}
	return &meteredReader{ReadCloser: body, meter: m}, nil
}

type meteredReader struct {
	io.ReadCloser
	meter *meter
	read  int64
}

func (r *meteredReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	r.read += int64(n)
	if r.read > r.meter.furthest.Load() {
		r.meter.report(r.read-r.meter.furthest.Swap(r.read), 0)
	}
	return n, err
}
