package pipeline

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"slices"

	"github.com/airlift/airlift/internal/inventory"
	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/ref"
	"github.com/airlift/airlift/internal/registry"
	"github.com/airlift/airlift/internal/registry/oci"
	"github.com/airlift/airlift/mirror"
	"github.com/airlift/airlift/mirror/bundle"
)

// Sync copies the inventory's images and writes the output folder. With check, it only works out
// what it would copy. A shard writes no folder.
func (r *Run) Sync(ctx context.Context, inv *inventory.Inventory, check bool) (*Outcome, error) {
	return r.sync(ctx, inv, nil, check)
}

// OpenBundle opens the bundle that the settings name, and its inputs.
func (r *Run) OpenBundle(ctx context.Context) (*bundle.Bundle, *inventory.Inventory, error) {
	if err := r.RequireBundle(); err != nil {
		return nil, nil, err
	}
	b, err := bundle.Open(ctx, r.Config.Bundle)
	if err != nil {
		return nil, nil, err
	}
	inv, err := inventory.Restore(b.Inputs.Description, b.Inputs.Files)
	if err != nil {
		_ = b.Close()
		return nil, nil, err
	}
	r.warnOf(inv)
	return b, inv, nil
}

// Load is Sync, with a bundle as the source.
func (r *Run) Load(ctx context.Context, b *bundle.Bundle, inv *inventory.Inventory, check bool) (*Outcome, error) {
	return r.sync(ctx, inv, b, check)
}

func (r *Run) sync(ctx context.Context, inv *inventory.Inventory, from *bundle.Bundle, check bool) (*Outcome, error) {
	previous, err := r.previousLock(r.LockFile)
	if err != nil {
		return nil, err
	}
	draft, err := r.render(inv, imagesOf(inv, nil), r.naming, r.secretName())
	if err != nil {
		return nil, err
	}
	r.warnOfIdleOverrides(draft.lock.Images)
	images, writes := draft.lock.Images, !check && r.shard.count == 0
	if err := r.checkLocked(images, previous); err != nil {
		return nil, err
	}
	if writes {
		if err := r.checkFolder(inv, draft); err != nil {
			return nil, err
		}
	}
	target, nodes, err := r.connect(ctx, images, writes)
	if err != nil {
		return nil, err
	}
	target.DryRun, target.Earlier = check, previous
	job := r.job(r.share(images), previous)
	if from != nil {
		if err := from.CheckParts(ctx); err != nil {
			return nil, err
		}
		job.Source, job.FromBundle = limited{from, r.link}, true
		job.Previous, job.Locked = from.Lock, true
		job.Platforms, job.RefreshSignatures = nil, false
		target.Elsewhere, target.Absent = from.Omitted, from.Absent
	}
	job.OnResult = func(result mirror.Result) { r.Image(r.describe(result, previous)) }
	r.Start(len(job.Images))
	results, err := mirror.Copy(ctx, job, target)
	if err != nil {
		return nil, err
	}
	outcome, err := r.account(inv, results, previous)
	if err != nil || !writes {
		return outcome, err
	}
	return outcome, r.finish(inv, results, nodes, outcome)
}

// limited applies --limit-rate to a bundle.
type limited struct {
	oci.Source
	link *registry.Link
}

func (l limited) Blob(ctx context.Context, name ref.Ref, blob lock.Blob) (io.ReadCloser, error) {
	body, err := l.Source.Blob(ctx, name, blob)
	if err != nil {
		return nil, err
	}
	return l.link.Throttle(ctx, body), nil
}

// connect checks TLS and logins, so that a run doesn't fail late for an early reason.
func (r *Run) connect(ctx context.Context, images []lock.Image, writes bool) (mirror.Target, puller, error) {
	sample := r.naming.Target(images[0].Source)
	push, err := r.connectToPush(ctx, r.network, r.naming.Registry, sample)
	var nodes puller
	if err == nil && writes {
		nodes, err = r.connectAsNode(ctx, sample)
	}
	return mirror.Target{
		Naming: r.naming, Push: push, Pull: cmp.Or(nodes.client, push), Pin: r.Config.Pin, Repair: r.Config.Repair,
	}, nodes, err
}

// share returns this shard's images. It goes by the name in the mirror, so that an image keeps its
// shard whatever else is in the run, and two that clash meet in one.
func (r *Run) share(images []lock.Image) []lock.Image {
	if r.shard.count == 0 {
		return images
	}
	return slices.DeleteFunc(slices.Clone(images), func(image lock.Image) bool {
		name := r.naming.Target(image.Source)
		if name.Tag != "" {
			name.Digest = ""
		}
		sum := sha256.Sum256([]byte(r.naming.Relative(name) + ":" + name.Identifier()))
		return binary.BigEndian.Uint64(sum[:])%uint64(r.shard.count) != uint64(r.shard.index)
	})
}

func (r *Run) finish(inv *inventory.Inventory, results []mirror.Result, nodes puller, outcome *Outcome) error {
	var images []lock.Image
	var targets []lock.Target
	for _, result := range results {
		images, targets = append(images, result.Image), append(targets, result.Target)
	}
	secretName := r.secretName()
	if nodes.anonymous {
		secretName = ""
	}
	f, err := r.render(inv, images, r.naming, secretName)
	if err != nil {
		return err
	}
	f.lock.Mirror.Targets, f.access = targets, nodes.Access
	return r.write(f, outcome)
}
