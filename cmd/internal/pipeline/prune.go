package pipeline

import (
	"context"
	"slices"

	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/mirror"
)

// Prune lists what only the dropped locks hold, and with apply deletes it.
func (r *Run) Prune(ctx context.Context, dropFiles, keepFiles []string, apply bool) ([]mirror.Leftover, error) {
	if apply { // A run that is writing a kept lock may be about to need what would be deleted.
		var claims []claim
		for _, file := range keepFiles {
			claims = append(claims, fileClaim(file))
		}
		release, err := r.claim(ctx, claims...)
		if err != nil {
			return nil, err
		}
		defer release()
	}
	var locks []*lock.Lock
	for _, file := range slices.Concat(dropFiles, keepFiles) {
		l, err := readMirrorLock(file)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(l.Images, func(image lock.Image) bool { return image.Digest == "" }) {
			return nil, problem.BadInput("this lock is from `rewrite`, and doesn't say what is in the mirror").At(file).Next("Name the lock of a `sync` or a `load`.")
		}
		// A kept lock that calls the mirror by another name would keep nothing.
		locks = append(locks, l)
		if l.Mirror.Registry.Host() != locks[0].Mirror.Registry.Host() {
			return nil, problem.BadInput("this lock is for %s, and %s is for %s", l.Mirror.Registry.Host(), dropFiles[0], locks[0].Mirror.Registry.Host()).
				At(file).Next("Prune one registry at a time.")
		}
	}
	where := locks[0].Mirror
	network, err := mirrorNetwork(r.Config, where, where.Registry)
	if err == nil {
		network, err = trustFolder(network, r.Dir)
	}
	if err != nil {
		return nil, err
	}
	client, err := r.connectToPush(ctx, network, where.Registry, where.Target(locks[0].Images[0].Source))
	if err != nil {
		return nil, err
	}
	leftovers, err := mirror.Leftovers(ctx, client, locks[:len(dropFiles)], locks[len(dropFiles):])
	if err != nil {
		return nil, err
	}
	r.Warn(problem.Warning{
		Why: "airlift can't see other clusters that share this mirror, and what they pull may be on this list",
		Fix: "Pass each one's lock with --keep.",
	})
	if !apply {
		return leftovers, nil
	}
	return leftovers, mirror.Delete(ctx, client, leftovers)
}
