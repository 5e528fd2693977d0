package mirror

import (
	"context"

	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/ref"
)

// inspect looks for all of an image in the mirror, and notes what is missing. A repair also hashes the blobs.
func (c *copier) inspect(ctx context.Context, it *item) error {
	for _, repo := range it.repos {
		for _, m := range it.Image.AllManifests() {
			name := repo.WithDigest(m.Digest)
			var present bool
			c.cache.locked(func() { present = c.cache.inMirror[name] })
			if !present {
				_, err := c.target.Push.Manifest(ctx, name)
				present = err == nil
				c.cache.locked(func() { c.cache.inMirror[name] = present })
			}
			it.damaged = it.damaged || !present
		}
		for _, blob := range it.Image.AllBlobs() {
			has, err := c.blobs.has(ctx, repo, blob)
			if err != nil {
				return err
			}
			it.damaged = it.damaged || !has && (!it.Target.Adopted || !it.foreign[blob.Digest])
		}
	}
	return c.compareReferrers(ctx, it)
}

// sound reports whether the mirror serves the blob whole. Any failure to counts as damage.
func (b *blobs) sound(ctx context.Context, repo ref.Ref, blob lock.Blob) (bool, error) {
	if has, err := b.target.Push.HasBlob(ctx, repo, blob); !has || err != nil {
		return false, ctx.Err()
	}
	return b.target.Push.CheckBlob(ctx, repo, blob) == nil, ctx.Err()
}
