package pipeline

import (
	"context"
	"slices"

	"github.com/airlift/airlift/internal/inventory"
	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/ref"
	"github.com/airlift/airlift/mirror"
)

// Prune lists what only the dropped locks hold, and with apply deletes it.
func (r *Run) Prune(ctx context.Context, dropFiles, keepFiles []string, keepCluster, apply bool) ([]mirror.Leftover, error) {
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
	drop, keep := locks[:len(dropFiles):len(dropFiles)], locks[len(dropFiles):]
	if keepCluster {
		used, err := r.usedByCluster(ctx, drop)
		if err != nil {
			return nil, err
		}
		keep = append(keep, used...)
	}
	leftovers, err := mirror.Leftovers(ctx, client, drop, keep)
	if err != nil {
		return nil, err
	}
	r.warnOfKubeadmImages(leftovers, drop, keep)
	r.Warn(problem.Warning{
		Why: "airlift can't see other clusters that share this mirror, and what they pull may be on this list",
		Fix: "Pass each one's lock with --keep.",
	})
	if !apply {
		return leftovers, nil
	}
	return leftovers, mirror.Delete(ctx, client, leftovers)
}

// usedByCluster returns, of each lock, the images that the cluster names by any of their names, or runs.
func (r *Run) usedByCluster(ctx context.Context, locks []*lock.Lock) (used []*lock.Lock, err error) {
	whole := r.Config
	whole.FromNamespaces = nil
	cluster, err := readCluster(ctx, whole)
	if err != nil {
		return nil, err
	}
	inv, err := inventory.Gather(ctx, inventory.Request{Cluster: cluster, Rules: r.Config.Rules})
	if err != nil {
		return nil, err
	}
	var names []ref.Ref
	for _, image := range inv.Images {
		names = append(names, image.Ref)
	}
	for _, suspect := range inv.Suspects { // What may be an image is spared too.
		if name, err := ref.Parse(suspect.Text); err == nil {
			names = append(names, name)
		}
	}
	for _, pulled := range runningDigests(cluster) {
		names = append(names, pulled...)
	}
	for _, l := range locks {
		kept := *l
		kept.Images = slices.DeleteFunc(slices.Clone(l.Images), func(image lock.Image) bool {
			target, _ := l.Target(image.Source)
			return !slices.ContainsFunc(names, func(name ref.Ref) bool { return leadsTo(name, image, target, l.Mirror.Naming) })
		})
		used = append(used, &kept)
	}
	return used, nil
}

// leadsTo reports whether a pull of name, from the mirror or through a redirect, needs the image.
func leadsTo(name ref.Ref, image lock.Image, target lock.Target, naming ref.Naming) bool {
	if name.Digest != "" {
		return name.Digest == image.Digest ||
			slices.ContainsFunc(image.Manifests(), func(m lock.Descriptor) bool { return m.Digest == name.Digest })
	}
	// The cluster may know the mirror by a host that the lock doesn't.
	return slices.ContainsFunc(target.Names, func(have ref.Ref) bool {
		return have.Tag == name.Tag && (have.Path == name.Path || have.Path == naming.Target(name).Path)
	})
}

// warnOfKubeadmImages speaks up when the locks that are kept most likely leave the cluster's own out.
func (r *Run) warnOfKubeadmImages(leftovers []mirror.Leftover, drop, keep []*lock.Lock) {
	ofKubeadm := func(image lock.Image) bool { return image.Role == lock.ControlPlane || image.Role == lock.Sandbox }
	if slices.ContainsFunc(keep, func(l *lock.Lock) bool { return slices.ContainsFunc(l.Images, ofKubeadm) }) {
		return
	}
	goes := func(leftover mirror.Leftover) bool {
		return leftover.SparedFor == "" && slices.ContainsFunc(drop, func(l *lock.Lock) bool {
			image, _ := l.Image(leftover.Source)
			return ofKubeadm(image)
		})
	}
	if slices.ContainsFunc(leftovers, goes) {
		r.Warn(problem.Warning{
			Why: "THIS DELETES KUBEADM'S IMAGES, and no kept lock has any. A cluster that runs them couldn't add a node or replace one",
			Fix: "If a cluster uses this mirror, pass --keep-cluster, or its whole lock with --keep.",
		})
	}
}
