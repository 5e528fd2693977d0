package oci

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/problem"
)

const maxDepth = 8

// Fetch returns the manifest with a digest.
type Fetch func(ctx context.Context, digest string) (Manifest, error)

// Walk lists all that lies below root.
func Walk(ctx context.Context, root Manifest, fetch Fetch) (lock.Content, error) {
	w := walker{fetch: fetch, children: map[string]lock.Descriptor{}, blobs: map[string]lock.Blob{}}
	if err := w.visit(ctx, root, 0); err != nil {
		return lock.Content{}, err
	}
	return lock.Content{
		Manifest: root.Descriptor,
		Children: slices.SortedFunc(maps.Values(w.children), func(a, b lock.Descriptor) int { return cmp.Compare(a.Digest, b.Digest) }),
		Blobs:    slices.SortedFunc(maps.Values(w.blobs), func(a, b lock.Blob) int { return cmp.Compare(a.Digest, b.Digest) }),
	}, nil
}

type walker struct {
	fetch    Fetch
	mu       sync.Mutex
	children map[string]lock.Descriptor
	blobs    map[string]lock.Blob
}

func (w *walker) visit(ctx context.Context, m Manifest, depth int) error {
	fields := m.Fields()
	for _, entry := range slices.Concat(fields.Blobs(), fields.Manifests) {
		if !lock.ValidDigest(entry.Digest) || entry.Size < 0 || depth > maxDepth {
			return problem.New(problem.Unsupported, "the manifest %s is malformed, or nested more than %d deep", m.Digest, maxDepth).
				Next("Tell the image's publisher, or leave it out with --exclude.")
		}
	}
	var unseen []Descriptor
	w.mu.Lock()
	for _, blob := range fields.Blobs() {
		w.blobs[blob.Digest] = lock.Blob{Digest: blob.Digest, Size: blob.Size}
	}
	for _, child := range fields.Manifests {
		if _, seen := w.children[child.Digest]; !seen {
			w.children[child.Digest] = lock.Descriptor{Digest: child.Digest, MediaType: child.MediaType, Size: child.Size, Platform: PlatformName(child.Platform)}
			unseen = append(unseen, child)
		}
	}
	w.mu.Unlock()
	group, ctx := errgroup.WithContext(ctx)
	for _, child := range unseen {
		group.Go(func() error {
			manifest, err := w.fetch(ctx, child.Digest)
			if err != nil {
				return err
			}
			return w.visit(ctx, manifest, depth+1)
		})
	}
	return group.Wait()
}
