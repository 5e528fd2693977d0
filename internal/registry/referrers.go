package registry

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/ref"
	"github.com/airlift/airlift/internal/registry/oci"
)

// Referrers returns the digests of the manifests whose subject is name's digest.
func (c *Client) Referrers(ctx context.Context, name ref.Ref) ([]string, error) {
	h := c.host(name.Registry)
	var entries []oci.Descriptor
	noAPI := h.noReferrersAPI.Load()
	if !noAPI {
		err := c.pages(ctx, request{repo: name, path: "referrers/" + name.Digest}, func(body []byte) error {
			var page oci.Fields
			err := json.Unmarshal(body, &page)
			entries = append(entries, page.Manifests...)
			return err
		})
		if err != nil && (ctx.Err() != nil || problem.Is(err, problem.Unreachable) || problem.Is(err, problem.Quota)) {
			return nil, err
		}
		// Registries without the API answer 404, but also 400, 401, 405 or a page of HTML. One that
		// has it says so in JSON when only the repository is missing.
		if status, ok := errors.AsType[*statusError](err); ok && status.status == http.StatusNotFound && !strings.Contains(status.text, "_UNKNOWN") {
			h.noReferrersAPI.Store(true)
		}
		noAPI = err != nil
	}
	if noAPI {
		var err error
		entries, err = c.fallbackReferrers(ctx, name)
		if err != nil {
			return nil, err
		}
	}
	var digests []string
	for _, entry := range entries {
		if lock.ValidDigest(entry.Digest) {
			digests = append(digests, entry.Digest)
		}
	}
	slices.Sort(digests)
	return slices.Compact(digests), nil
}

func (c *Client) fallbackReferrers(ctx context.Context, subject ref.Ref) ([]oci.Descriptor, error) {
	// A HEAD comes first, because Docker Hub counts a GET.
	digest, err := c.Resolve(ctx, subject.WithTag(oci.FallbackTag(subject.Digest)))
	if problem.Is(err, problem.NotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	index, err := c.Manifest(ctx, subject.WithDigest(digest))
	return index.Fields().Manifests, err
}

// ListReferrer adds an entry to the fallback tag of subject, for a registry with no referrers API.
func (c *Client) ListReferrer(ctx context.Context, subject ref.Ref, entry oci.Descriptor) error {
	entries, err := c.fallbackReferrers(ctx, subject)
	if err != nil || slices.ContainsFunc(entries, func(e oci.Descriptor) bool { return e.Digest == entry.Digest }) {
		return err
	}
	return c.PutManifest(ctx, subject.WithTag(oci.FallbackTag(subject.Digest)), oci.NewIndex(append(entries, entry)))
}

// HasReferrer reports whether a client that looks for the referrer in repo will find it.
func (c *Client) HasReferrer(ctx context.Context, repo ref.Ref, referrer lock.Referrer) (bool, error) {
	if referrer.Tag == "" {
		digests, err := c.Referrers(ctx, repo.WithDigest(referrer.Subject))
		return slices.Contains(digests, referrer.Manifest.Digest), err
	}
	digest, err := c.Resolve(ctx, repo.WithTag(referrer.Tag))
	if problem.Is(err, problem.NotFound) {
		return false, nil
	}
	return digest == referrer.Manifest.Digest, err
}
