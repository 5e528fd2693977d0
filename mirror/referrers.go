package mirror

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/ref"
	"github.com/airlift/airlift/internal/registry/oci"
)

// An SBOM may be signed, and that signature attested. Nobody goes deeper.
const maxReferrerDepth = 3

// discover looks for the signatures, attestations and SBOMs of an image and of its children, in
// the repository at of source.
func (r *run) discover(ctx context.Context, it *item, source oci.Source, at ref.Ref) error {
	var subjects []string
	for _, m := range it.Image.Manifests() {
		// A subset's index is our own, so nobody has signed it.
		if m != it.Image.Manifest || m.Digest == it.Image.Digest {
			subjects = append(subjects, m.Digest)
		}
	}
	var all []lock.Referrer
	for range maxReferrerDepth {
		found, err := r.referrersOf(ctx, it, source, at, subjects)
		if err != nil {
			return signaturesFailed(ctx, "read", err)
		}
		all, subjects = append(all, found...), nil
		for _, referrer := range found {
			subjects = append(subjects, referrer.Manifest.Digest)
		}
	}
	slices.SortFunc(all, func(a, b lock.Referrer) int {
		return cmp.Or(cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Tag, b.Tag), cmp.Compare(a.Manifest.Digest, b.Manifest.Digest))
	})
	it.Image.Referrers, it.Image.ReferrersSkipped = slices.CompactFunc(all, sameReferrer), false
	return nil
}

// signaturesFailed explains why signatures can't be "read" or "copied".
func signaturesFailed(ctx context.Context, verb string, err error) error {
	if ctx.Err() != nil {
		return err
	}
	p := problem.From(err)
	return problem.New(p.Cause, "its signatures can't be %s: %s", verb, p.Why).
		Next("%s Or go without them: --no-signatures.", p.Fix)
}

func sameReferrer(a, b lock.Referrer) bool {
	return a.Subject == b.Subject && a.Tag == b.Tag && a.Manifest == b.Manifest
}

func (r *run) referrersOf(ctx context.Context, it *item, source oci.Source, at ref.Ref, subjects []string) ([]lock.Referrer, error) {
	var mu sync.Mutex
	var found []lock.Referrer
	add := func(subject, tag, digest string) error {
		m, err := r.manifest(ctx, it, digest)
		if problem.Is(err, problem.NotFound) { // A fallback tag outlives the referrers that it lists.
			return nil
		}
		if err != nil || !refersTo(m, subject, tag) {
			return err
		}
		content, err := r.walk(ctx, it, m)
		mu.Lock()
		defer mu.Unlock()
		found = append(found, lock.Referrer{Subject: subject, Tag: tag, Content: content})
		return err
	}
	var group errgroup.Group
	for _, subject := range subjects {
		for _, suffix := range []string{".sig", ".att", ".sbom"} {
			group.Go(func() error {
				tag := oci.FallbackTag(subject) + suffix
				digest, err := source.Resolve(ctx, at.WithTag(tag))
				// The image itself could be read, so a refusal is this registry's way to say "no such tag".
				if problem.Is(err, problem.NotFound) || problem.Is(err, problem.LoginRefused) || problem.Is(err, problem.Refused) {
					return nil
				}
				if err != nil {
					return err
				}
				return add(subject, tag, digest)
			})
		}
		group.Go(func() error {
			digests, err := source.Referrers(ctx, at.WithDigest(subject))
			if problem.Is(err, problem.LoginRefused) || problem.Is(err, problem.Refused) {
				return nil
			}
			for _, digest := range digests {
				err = cmp.Or(err, add(subject, "", digest))
			}
			return err
		})
	}
	err := group.Wait()
	return found, err
}
