package mirror

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/ref"
	"github.com/airlift/airlift/internal/registry/oci"
)

// publish runs once an image's blobs are in place. The tags come last, so that a tag always stands
// for a whole image with its signatures, however a run ends.
func (c *copier) publish(ctx context.Context, it *item) error {
	if !it.needsBlobs() && !it.unsigned {
		return nil
	}
	it.locked(func() { it.Copied = true })
	repos := it.repos
	for _, referrer := range it.Image.Referrers {
		for _, blob := range referrer.Blobs {
			if err := c.Link.Acquire(ctx); err != nil {
				return err
			}
			err := c.blobs.place(ctx, it, blob, repos)
			c.Link.Release()
			if err != nil {
				return err
			}
		}
	}
	if c.target.DryRun {
		return nil
	}
	root, err := c.publishable(ctx, it, it.Target.Digest)
	if err != nil {
		return err
	}
	for _, repo := range repos {
		// Some registries link a signature only to a subject that they already have.
		err := c.putChildren(ctx, it, repo, root)
		if err == nil && (len(it.Image.Referrers) > 0 || it.damaged) {
			err = c.putByDigest(ctx, it, repo, root.Digest)
		}
		if err == nil {
			err = c.putReferrers(ctx, it, repo)
		}
		if err != nil {
			return err
		}
	}
	for _, name := range it.stale {
		if err := c.put(ctx, name, root); err != nil {
			return err
		}
	}
	return c.readBack(ctx, it)
}

// put writes a name once in a run, however many images share it.
func (c *copier) put(ctx context.Context, name ref.Ref, m oci.Manifest) error {
	_, err := c.puts.do(name, func() (struct{}, error) { return struct{}{}, c.target.Push.PutManifest(ctx, name, m) })
	return err
}

func (c *copier) putChildren(ctx context.Context, it *item, repo ref.Ref, index oci.Manifest) error {
	var group errgroup.Group
	for _, child := range index.Fields().Manifests {
		group.Go(func() error { return c.putByDigest(ctx, it, repo, child.Digest) })
	}
	return group.Wait()
}

func (c *copier) putByDigest(ctx context.Context, it *item, repo ref.Ref, digest string) error {
	m, err := c.publishable(ctx, it, digest)
	if err != nil {
		return err
	}
	if err := c.putChildren(ctx, it, repo, m); err != nil {
		return err
	}
	name := repo.WithDigest(digest)
	if present, err := c.hasManifest(ctx, name); present || err != nil {
		return err
	}
	if err := c.put(ctx, name, m); err != nil || !c.target.Repair {
		return err
	}
	if _, err := c.target.Push.Manifest(ctx, name); err != nil && ctx.Err() == nil {
		return stillDamaged(repo, digest)
	}
	return ctx.Err()
}

func (c *copier) putReferrers(ctx context.Context, it *item, repo ref.Ref) error {
	for _, referrer := range it.Image.Referrers {
		if err := c.putReferrer(ctx, it, repo, referrer); err != nil {
			return signaturesFailed(ctx, "copied", err)
		}
	}
	return nil
}

func (c *copier) putReferrer(ctx context.Context, it *item, repo ref.Ref, referrer lock.Referrer) error {
	if err := c.putByDigest(ctx, it, repo, referrer.Manifest.Digest); err != nil {
		return err
	}
	if listed, err := c.target.Push.HasReferrer(ctx, repo, referrer); listed || err != nil {
		return err
	}
	m, err := c.manifest(ctx, it, referrer.Manifest.Digest)
	if err != nil {
		return err
	}
	if referrer.Tag != "" {
		name := repo.WithTag(referrer.Tag)
		earlier, _ := c.target.Earlier.Image(it.Image.Source)
		if held, _ := c.target.Push.Resolve(ctx, name); held != "" && held != m.Digest &&
			!slices.ContainsFunc(earlier.Referrers, func(r lock.Referrer) bool { return r.Manifest.Digest == held }) {
			it.Warnings = append(it.Warnings, problem.Warning{
				Why: name.String() + " held " + held + ", and now holds the source's", Fix: "If the image was signed in the mirror, sign it again.",
			})
		}
		return c.put(ctx, name, m)
	}
	c.listing.Lock()
	defer c.listing.Unlock()
	return c.target.Push.ListReferrer(ctx, repo.WithDigest(referrer.Subject), m.AsReferrer())
}

// readBack gets each new name as a node will, and hashes the answer.
func (c *copier) readBack(ctx context.Context, it *item) error {
	for _, name := range it.stale {
		var m oci.Manifest
		var err error
		c.target.Pull.Settle(ctx, func() bool {
			m, err = c.target.Pull.Manifest(ctx, name)
			return m.Digest == it.Target.Digest || err != nil && !problem.Is(err, problem.NotFound)
		})
		if problem.Is(err, problem.NotFound) || err == nil && m.Digest != it.Target.Digest {
			return problem.New(problem.Damaged, "%s took the image, but %s doesn't come back as %s", name.Registry, name, it.Target.Digest).
				Next("Look for a cache or a proxy that alters manifests, or another job that writes this tag.")
		}
		if err != nil {
			return err
		}
	}
	return nil
}
