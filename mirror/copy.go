package mirror

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/ref"
	"github.com/airlift/airlift/internal/registry/oci"
)

// Copy brings the mirror up to date. One image's failure is in its Result, and doesn't stop the
// others. The error is for what stops the whole run before anything is written.
func Copy(ctx context.Context, job Job, target Target) ([]Result, error) {
	if target.Absent != nil { // A caller may name a bundle by Absent alone.
		job.FromBundle = true
	}
	c := &copier{run: newRun(job, &target)}
	c.blobs = newBlobs(c.run)
	if err := c.plan(ctx); err != nil {
		return nil, err
	}
	c.blobs.hint()
	if err := c.checkAbsent(ctx); err != nil {
		return nil, err
	}
	var pending []*item
	for _, it := range c.items {
		if it.Err == nil && it.needsBlobs() {
			pending = append(pending, it)
		}
	}
	var group sync.WaitGroup
	transfers := c.blobs.plan(ctx, pending)
	group.Go(func() { c.blobs.transfer(ctx, transfers) })
	// Signatures are looked for while the layers flow, so they add nothing to a cold copy's time.
	c.each(ctx, every, c.findReferrers)
	slots := make(chan struct{}, imagesAtOnce)
	for _, it := range c.items {
		group.Go(func() {
			if it.Err == nil {
				it.Err = c.blobs.wait(it)
			}
			slots <- struct{}{}
			defer func() { <-slots }()
			if it.Err == nil {
				it.Err = c.publish(ctx, it)
			}
			c.report(it)
		})
	}
	group.Wait()
	return c.results(), ctx.Err()
}

// copier is a run whose destination is a registry.
type copier struct {
	*run
	blobs *blobs
	puts  once[ref.Ref, struct{}]
	// listing guards the fallback tags, which are read, changed and written.
	listing sync.Mutex
}

// plan settles every image's digest and names, and which of those names need work.
func (c *copier) plan(ctx context.Context) error {
	c.each(ctx, func(it *item) bool { return !it.Target.Adopted }, c.resolve)
	c.each(ctx, func(it *item) bool { return it.Target.Adopted }, c.adopt)
	var resolved []*item
	var images []lock.Image
	for _, it := range c.items {
		if it.Err == nil {
			resolved, images = append(resolved, it), append(images, it.Image)
		}
	}
	targets, err := Targets(images, c.target.Naming, c.target.Pin)
	if err != nil {
		return err
	}
	for i, it := range resolved {
		it.Target = targets[i]
	}
	c.each(ctx, every, c.compare)
	return ctx.Err()
}

// adopt resolves a reference that is already under the mirror's root. Where this run is about to
// put an image there, the reference means that image.
func (c *copier) adopt(ctx context.Context, it *item) error {
	for _, other := range c.items {
		if other.Target.Adopted || other.Err != nil {
			continue
		}
		byDigest := it.home.Digest == other.Image.Manifest.Digest
		byTag := it.home.Digest == "" && other.Image.Source.Digest == "" && it.home.Tag == other.Image.Source.Tag
		if (byDigest || byTag) && slices.Contains(other.repos, it.home.WithTag("")) {
			it.reuse(other.Image)
			it.Image.Referrers, it.from, it.source, it.settled = nil, other.from, other.source, true
			it.Was = c.previous[it.Image.Source].Digest
			return nil
		}
	}
	if err := c.resolve(ctx, it); err != nil {
		return err
	}
	it.tagged, it.tagKnown = it.Image.Digest, c.target.Pull == c.target.Push
	if len(it.Image.Platforms) > 0 && !it.kept {
		if err := oci.RequirePlatforms(c.Platforms, it.Image.Platforms); err != nil {
			return err
		}
	}
	for _, blob := range it.Image.Blobs {
		if has, err := c.blobs.has(ctx, it.repos[0], blob); err != nil {
			return err
		} else if !has && !it.foreign[blob.Digest] {
			return problem.New(problem.Damaged, "it is named in the mirror already, but the mirror lacks its blob %s", blob.Digest).
				Next("Run `airlift sync --repair` on the original manifests, which name the image's source.")
		}
	}
	return nil
}

// compare finds the image's names that don't point at it yet.
func (c *copier) compare(ctx context.Context, it *item) error {
	var names []ref.Ref
	for _, name := range it.Target.Names {
		digest := it.tagged
		if !it.tagKnown || name != it.home {
			var err error
			digest, err = c.lookUp(ctx, name)
			if err != nil {
				return err
			}
		}
		if digest != it.Target.Digest {
			// A pinned reference mustn't move a tag that others may pull by.
			if source := it.Image.Source; digest != "" && source.Digest != "" && name.Tag == source.Tag {
				continue
			}
			if digest != "" {
				if err := c.checkOverwrite(ctx, it, name, digest); err != nil {
					return err
				}
			}
			it.stale = append(it.stale, name)
		}
		names = append(names, name)
	}
	it.Target.Names = names
	if c.target.Repair || len(it.stale) == 0 {
		return c.inspect(ctx, it)
	}
	return nil
}

func (it *item) needsBlobs() bool { return len(it.stale) > 0 || it.damaged }

// findReferrers also decides whether signatures alone are work.
func (c *copier) findReferrers(ctx context.Context, it *item) error {
	if it.kept {
		return nil
	}
	if it.needsBlobs() && c.NoSignatures {
		it.Image.Referrers, it.Image.ReferrersSkipped = nil, true
	}
	// What the lock remembers may have been replaced since, so an image that is copied anew is asked anew.
	if it.settled && (!it.needsBlobs() || c.Locked || c.NoSignatures || it.Target.Adopted) {
		return nil
	}
	// With no lock to say, the mirror's own are the image's: they were pushed before its tag.
	if !it.needsBlobs() && !c.RefreshSignatures && c.previous[it.Image.Source].Digest != it.Image.Digest && !c.target.Repair {
		if err := c.discover(ctx, it, c.target.Push, it.home); err != nil {
			return err
		}
		return c.inspectReferrers(ctx, it)
	}
	if err := c.discover(ctx, it, it.source, it.from); err != nil || it.needsBlobs() {
		return err
	}
	return c.inspectReferrers(ctx, it)
}

// checkAbsent makes sure that the mirror has each needed blob that the source lacks.
func (c *copier) checkAbsent(ctx context.Context) error {
	if c.target.Absent == nil {
		return nil
	}
	var mu sync.Mutex
	var missing []error
	c.each(ctx, (*item).needsBlobs, func(ctx context.Context, it *item) error {
		for _, blob := range it.Image.AllBlobs() {
			absent := c.target.Absent(blob)
			if absent == nil {
				continue
			}
			if _, held, err := c.blobs.holder(ctx, blob, it.repos); err != nil {
				return err
			} else if !held {
				mu.Lock()
				defer mu.Unlock()
				missing = append(missing, problem.From(absent).About(it.Image.Source.String()))
				return nil
			}
		}
		return nil
	})
	slices.SortFunc(missing, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return errors.Join(missing...)
}
