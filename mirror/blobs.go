package mirror

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/ref"
	"github.com/airlift/airlift/internal/registry/oci"
)

// blobs puts each blob of a run into every repository that needs it, reading it from a source once.
type blobs struct {
	*run
	spool *spool
	// elsewhere lists, by digest, other repositories of the mirror that may hold a blob.
	elsewhere map[string][]ref.Ref
	// heads has the answers from before the run's own uploads.
	heads once[ref.Ref, bool]

	mu     sync.Mutex
	states map[string]*blobState
	waits  map[*item][]*transfer
}

// blobState is locked while the blob is being placed.
type blobState struct {
	sync.Mutex
	// placed lists the repositories that this run has put it in.
	placed  []ref.Ref
	counted bool
}

func newBlobs(r *run) *blobs {
	return &blobs{
		run: r, spool: &spool{dir: r.TempDir},
		elsewhere: map[string][]ref.Ref{}, states: map[string]*blobState{}, waits: map[*item][]*transfer{},
	}
}

func (b *blobs) state(digest string) *blobState {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.states[digest] == nil {
		b.states[digest] = &blobState{}
	}
	return b.states[digest]
}

// hint notes where else the mirror may have blobs: under the images that are up to date, and those
// that an earlier run copied.
func (b *blobs) hint() {
	add := func(digest string, source ref.Ref) {
		if repo := b.target.Naming.Target(source).WithTag(""); !slices.Contains(b.elsewhere[digest], repo) {
			b.elsewhere[digest] = append(b.elsewhere[digest], repo)
		}
	}
	for digest, sources := range b.target.Elsewhere {
		for _, source := range sources {
			add(digest, source)
		}
	}
	var images []lock.Image
	for _, it := range b.items {
		if it.Err == nil && !it.needsBlobs() {
			images = append(images, it.Image)
		}
	}
	for _, image := range slices.AppendSeq(images, maps.Values(b.previous)) {
		for _, blob := range image.Blobs {
			if len(b.elsewhere[blob.Digest]) < maxHints {
				add(blob.Digest, image.Source)
			}
		}
	}
}

// A base layer may be under a thousand images, and if the first few lack it, so do the rest.
const maxHints = 3

func (b *blobs) has(ctx context.Context, repo ref.Ref, blob lock.Blob) (bool, error) {
	return b.heads.do(repo.WithDigest(blob.Digest), func() (bool, error) {
		if b.target.Repair {
			return b.sound(ctx, repo, blob)
		}
		has, err := b.target.Push.HasBlob(ctx, repo, blob)
		if problem.Is(err, problem.LoginRefused) || problem.Is(err, problem.Refused) {
			return false, nil // The upload's answer has a body, and says more.
		}
		return has, err
	})
}

// holder returns a repository of the mirror that had the blob before this run.
func (b *blobs) holder(ctx context.Context, blob lock.Blob, repos []ref.Ref) (ref.Ref, bool, error) {
	for _, repo := range slices.Concat(repos, b.elsewhere[blob.Digest]) {
		if has, err := b.has(ctx, repo, blob); has || err != nil {
			return repo, has, err
		}
	}
	return ref.Ref{}, false, nil
}

func (b *blobs) repositories(items []*item) []ref.Ref {
	var repos []ref.Ref
	for _, it := range items {
		repos = append(repos, it.repos...)
	}
	slices.SortFunc(repos, ref.Compare)
	return slices.Compact(repos)
}

// plan returns the images' blobs. It asks the mirror what it has, so that the total is known
// before the first byte.
func (b *blobs) plan(ctx context.Context, items []*item) []*transfer {
	transfers := largestFirst(items, func(it *item) []lock.Blob { return it.Image.Blobs })
	var group errgroup.Group
	group.SetLimit(imagesAtOnce)
	for _, t := range transfers {
		for _, it := range t.items {
			b.waits[it] = append(b.waits[it], t)
		}
		group.Go(func() error {
			if _, held, err := b.holder(ctx, t.blob, b.repositories(t.items)); !held && err == nil {
				b.state(t.blob.Digest).counted = true
				b.OnBytes(0, t.blob.Size)
			}
			return nil
		})
	}
	_ = group.Wait()
	return transfers
}

// transfer places the blobs in order, as streams come free.
func (b *blobs) transfer(ctx context.Context, transfers []*transfer) {
	stream(ctx, b.Link, transfers, func(t *transfer) {
		peers := b.repositories(t.items)
		t.forEach(func(it *item) error { return b.place(ctx, it, t.blob, peers) })
	})
}

// wait returns once all of an image's own blobs are in place.
func (b *blobs) wait(it *item) (err error) {
	for _, t := range b.waits[it] {
		<-t.done
		err = cmp.Or(err, t.errs[slices.Index(t.items, it)])
	}
	return err
}

// place puts a blob into each of the image's repositories. peers are others that may have it. The
// caller holds a stream.
func (b *blobs) place(ctx context.Context, it *item, blob lock.Blob, peers []ref.Ref) error {
	state := b.state(blob.Digest)
	state.Lock()
	defer state.Unlock()
	for _, repo := range it.repos {
		if has, err := b.has(ctx, repo, blob); err != nil {
			return err
		} else if has || slices.Contains(state.placed, repo) {
			continue
		}
		var from ref.Ref
		held := len(state.placed) > 0
		if held {
			from = state.placed[0]
		} else {
			var err error
			from, held, err = b.holder(ctx, blob, peers)
			if err != nil {
				return err
			}
		}
		if !held && !state.counted {
			state.counted = true
			b.OnBytes(0, blob.Size)
		}
		if !b.target.DryRun {
			if err := b.write(ctx, it, repo, blob, from, held); err != nil {
				return err
			}
		}
		if !held {
			it.locked(func() { it.Bytes += blob.Size })
		}
		state.placed = append(state.placed, repo)
	}
	return nil
}

func (b *blobs) write(ctx context.Context, it *item, repo ref.Ref, blob lock.Blob, from ref.Ref, held bool) error {
	mirror := b.target.Push
	var err error
	switch {
	case !held:
		meter := &meter{report: b.OnBytes}
		err = b.upload(ctx, repo, blob, it.from, func() (io.ReadCloser, error) { return meter.watch(b.openBlob(ctx, it, blob)) })
	case !mirror.Mount(ctx, repo, blob, from):
		// The mirror's own copy is nearer than the source's.
		err = b.upload(ctx, repo, blob, from, func() (io.ReadCloser, error) { return mirror.Blob(ctx, from, blob) })
	}
	if err != nil {
		return err
	}
	var whole bool
	mirror.Settle(ctx, func() bool {
		whole, err = mirror.HasBlob(ctx, repo, blob)
		return whole || err != nil
	})
	if whole && b.target.Repair {
		whole, err = b.sound(ctx, repo, blob)
	}
	if whole || err != nil {
		return err
	}
	return stillDamaged(repo, blob.Digest)
}

func stillDamaged(repo ref.Ref, digest string) error {
	algorithm, sum, _ := strings.Cut(digest, ":")
	return problem.New(problem.Damaged, "%s took %s, but doesn't serve it back whole", repo.Registry, digest).
		Next("A registry keeps the file that it has, even a damaged one. Delete blobs/%s/%s/%s from its storage, restart it, and run `airlift sync --repair`.", algorithm, sum[:2], sum)
}

// upload streams the blob. If that goes to waste, it is kept on disk for the later tries.
func (b *blobs) upload(ctx context.Context, repo ref.Ref, blob lock.Blob, from ref.Ref, open func() (io.ReadCloser, error)) error {
	kept := b.spool.hold(blob)
	defer kept.release()
	return oci.Refetch(from.Registry, maxFetches, func() error {
		return b.target.Push.Upload(ctx, repo, blob, func(again bool) (io.ReadCloser, error) {
			if again {
				return kept.open(open)
			}
			return open()
		})
	})
}
