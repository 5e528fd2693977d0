package pipeline

import (
	"errors"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/airlift/airlift/auth"
	"github.com/airlift/airlift/cmd/internal/outdir"
	"github.com/airlift/airlift/internal/inventory"
	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/registry/oci"
	"github.com/airlift/airlift/mirror"
)

// Rewrite writes the output folder without copying, taking any digests from the lock. Unless
// toFolder is set, it only returns the outputs.
func (r *Run) Rewrite(inv *inventory.Inventory, toFolder bool) (*Outcome, error) {
	var previous *lock.Lock
	var err error
	if toFolder || r.Config.Pin || r.Config.Locked || r.Config.Lock != "" {
		if previous, err = r.previousLock(); err != nil {
			return nil, err
		}
	}
	images, unknown := withDigests(imagesOf(inv, nil), previous)
	if err := r.checkLocked(images, previous); err != nil {
		return nil, err
	}
	if r.Config.Pin && len(unknown) > 0 {
		return nil, lacking(unknown, "--pin needs its digest, and %s has none", r.LockFile, "Run `airlift sync` first, or name a lock that has it with --lock.")
	}
	f, err := r.renderUncopied(inv, images, r.secretName())
	if err != nil {
		return nil, err
	}
	outcome := &Outcome{Outputs: f.rendered.Files}
	if !toFolder {
		r.Warn(f.rendered.Warnings...)
		return outcome, nil
	}
	if err := r.spareLock(f, previous, unknown); err != nil {
		return nil, err
	}
	if err := r.grantUntested(f); err != nil {
		return nil, err
	}
	if err := r.checkFolder(inv, f); err != nil {
		return nil, err
	}
	return outcome, r.write(f, outcome)
}

// renderUncopied renders for a mirror that wasn't asked what it holds.
func (r *Run) renderUncopied(inv *inventory.Inventory, images []lock.Image, secretName string) (*folder, error) {
	f, err := r.render(inv, images, nil, secretName)
	if err != nil {
		return nil, err
	}
	f.lock.Mirror.Targets, err = mirror.Targets(f.lock.Images, r.naming, r.Config.Pin)
	return f, err
}

// withDigests fills in what a lock knows of each image, and lists those that it doesn't know.
func withDigests(images []lock.Image, l *lock.Lock) (filled, unknown []lock.Image) {
	for _, image := range images {
		old, _ := l.Image(image.Source)
		if old.Digest == "" {
			filled, unknown = append(filled, image), append(unknown, image)
			continue
		}
		old.Kubernetes = image.Kubernetes
		filled = append(filled, old)
	}
	return filled, unknown
}

func lacking(images []lock.Image, why, file, fix string) error {
	var errs []error
	for _, image := range images {
		errs = append(errs, problem.BadInput(why, file).About(image.Source.String()).Next("%s", fix))
	}
	return errors.Join(errs...)
}

// spareLock never lets a lock with digests be replaced. Beside new manifests, it must also
// describe them, or `verify` would pass a mirror that lacks their images.
func (r *Run) spareLock(f *folder, previous *lock.Lock, unknown []lock.Image) error {
	if !previous.HasDigests() {
		return nil
	}
	sameMirror := previous.Mirror != nil && reflect.DeepEqual(previous.Mirror.Naming, r.naming)
	_, inside := r.lockInFolder()
	const fix = "Run `airlift sync` to bring the lock up to date, or name another with --out or --lock."
	switch {
	case len(unknown) > 0:
		return lacking(unknown, "it isn't in %s, whose digests `rewrite` never discards", r.LockFile, fix)
	case !sameMirror && inside:
		return problem.BadInput("this lock is for another mirror or layout, and `rewrite` never discards its digests").At(r.LockFile).Next(fix)
	case !sameMirror: // It has lent its digests. The folder gets a lock of its own.
		r.LockFile = filepath.Join(r.Dir, lock.Name)
		_, err := r.previousLock()
		return err
	case inside && len(previous.Images) == len(f.lock.Images):
		// The uses and the secret may have changed. What is in the mirror hasn't.
		f.lock.Mirror.Targets, f.lock.Mirror.Transport = previous.Mirror.Targets, previous.Mirror.Transport
	default:
		f.describedBy = previous
	}
	if r.Config.Pin && !strings.Contains(string(previous.Marshal()), oci.PinTag(f.lock.Images[0].Manifest.Digest)) {
		r.Warn(problem.Warning{Why: "the pinned digests have no tags of their own, so garbage collection may take one whose tag moves", Fix: "`airlift sync --pin` adds them."})
	}
	return nil
}

// grantUntested takes the login from the environment, or else keeps the one that the folder has.
func (r *Run) grantUntested(f *folder) error {
	own, err := r.network.MirrorTLS()
	if err != nil {
		return err
	}
	stored, err := outdir.ReadAccess(r.Dir, f.lock.Mirror)
	if f.access.CA = auth.JoinCAs(stored.CA, own.CA); err != nil || r.Config.NoCredentials {
		return err
	}
	env, err := auth.PullFromEnv()
	if err != nil {
		return err
	}
	if env.Login.IsZero() && env.ClientCert == nil {
		env = stored
	} else {
		r.Warn(problem.Warning{Why: "the pull login is untested, since `rewrite` doesn't ask the mirror", Fix: "`airlift verify` tests it."})
	}
	f.access.Login, f.access.ClientCert, f.access.ClientKey = env.Login, env.ClientCert, env.ClientKey
	warnings, err := auth.ForNodes(f.access.Login)
	r.Warn(warnings...)
	return err
}
