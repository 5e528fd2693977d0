package pipeline

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/airlift/airlift/auth"
	"github.com/airlift/airlift/cmd/internal/outdir"
	"github.com/airlift/airlift/internal/atomicfile"
	"github.com/airlift/airlift/internal/inventory"
	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/ref"
	"github.com/airlift/airlift/rewrite/node"
)

// imagesOf starts the lock's entries. Without rendered, they have no uses.
func imagesOf(inv *inventory.Inventory, rendered *inventory.Rendered) []lock.Image {
	images := make([]lock.Image, len(inv.Images))
	for i, image := range inv.Images {
		images[i] = lock.Image{Source: image.Ref, Role: image.Role, Kubernetes: image.Kubernetes}
		if rendered != nil {
			images[i].Uses = rendered.Uses[image.Ref]
		}
	}
	return images
}

// folder is an output folder, ready to write.
type folder struct {
	lock     *lock.Lock
	lockFile string
	rendered *inventory.Rendered
	access   auth.Access
	extra    outdir.Files
	// describedBy, if set, is the lock in lockFile. It covers the folder, and is left as it is.
	describedBy *lock.Lock
}

// render rewrites the inputs for images, which carry the digests if there are any, and makes their
// lock. The lock has no targets yet.
func (r *Run) render(inv *inventory.Inventory, images []lock.Image, naming ref.Naming, secretName string) (*folder, error) {
	digests := map[ref.Ref]string{}
	for _, image := range images {
		if image.Digest != "" {
			digests[image.Source] = image.Manifest.Digest
		}
	}
	rendered, err := inv.Render(inventory.RenderOptions{Naming: naming, SecretName: secretName, Digests: digests, Pin: r.Config.Pin})
	if err != nil {
		return nil, err
	}
	if err := checkNamespaces(rendered.SecretNamespaces); err != nil {
		return nil, err
	}
	images = slices.Clone(images)
	for i := range images {
		images[i].Uses = rendered.Uses[images[i].Source]
	}
	mirror := &lock.Mirror{
		Naming: naming, Transport: r.transport(), Sandbox: rendered.Sandbox,
		SecretName: secretName, SecretNamespaces: rendered.SecretNamespaces,
	}
	l := &lock.Lock{Kubernetes: inv.Kubernetes, Images: images, Mirror: mirror}
	return &folder{rendered: rendered, lock: l, lockFile: r.LockFile}, nil
}

func checkNamespaces(namespaces []string) error {
	for _, namespace := range namespaces {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return problem.BadInput("%q is not a namespace's name, so no secret can go there", namespace).
				Next("Use lower-case letters, digits and hyphens.")
		}
	}
	return nil
}

// privateFiles returns secrets/ and node/, and the lock with every namespace that gets the secret.
func privateFiles(dir string, l *lock.Lock, access auth.Access, add []string) (outdir.Files, *lock.Lock, error) {
	added := sortedSet(outdir.AddedNamespaces(dir), add)
	widened, mirror := *l, *l.Mirror
	widened.Mirror = &mirror
	mirror.SecretNamespaces = sortedSet(mirror.SecretNamespaces, added)
	if err := checkNamespaces(mirror.SecretNamespaces); err != nil {
		return nil, nil, err
	}
	files := outdir.Files{}
	files.Add(outdir.Node, node.Files(node.Settings{Lock: l, Access: access}))
	files.AddAccess(&mirror, access)
	files.AddNamespaces(added)
	return files, &widened, nil
}

func (r *Run) files(f *folder) (outdir.Files, *lock.Lock, error) {
	lockData := f.lock.Marshal()
	files, widened, err := privateFiles(r.Dir, f.lock, f.access, nil)
	if err != nil {
		return nil, nil, err
	}
	files.Add("", f.extra)
	files.AddStamp(cmp.Or(f.describedBy, f.lock))
	for _, output := range f.rendered.Files {
		files[output.Path] = output.Data
	}
	if name := outdir.Within(r.Dir, f.lockFile); name != "" && f.describedBy == nil {
		files[name] = lockData
	}
	return files, widened, nil
}

// checkFolder finds, before any copy, what would stop the folder from being written.
func (r *Run) checkFolder(inv *inventory.Inventory, f *folder) error {
	files, _, err := r.files(f)
	if err != nil {
		return err
	}
	return cmp.Or(
		outdir.Check(r.Dir, files, append(slices.Clone(inv.LocalPaths), r.ConfigFile)),
		outdir.Writable(r.Dir),
		outdir.Writable(filepath.Dir(f.lockFile)),
	)
}

func (r *Run) write(f *folder, outcome *Outcome) error {
	files, widened, err := r.files(f)
	if err != nil {
		return err
	}
	r.Warn(f.rendered.Warnings...)
	lockName := outdir.Within(r.Dir, f.lockFile)
	keep := func(name string) bool { return outdir.OfServe(name) || name == lockName }
	if err := outdir.Write(r.Dir, files, keep); err != nil {
		return err
	}
	if lockName == "" && f.describedBy == nil {
		if err := writeLock(f.lockFile, f.lock.Marshal()); err != nil {
			return err
		}
	}
	outcome.Files, outcome.LockFile = f.rendered.Files, f.lockFile
	outcome.Output = &Output{Dir: r.Dir, Lock: widened, Access: f.access, options: r.Options}
	return nil
}

func writeLock(file string, data []byte) error {
	if old, err := os.ReadFile(file); err == nil && bytes.Equal(old, data) {
		return nil
	}
	if err := atomicfile.Write(file, data, 0o644); err != nil {
		return problem.New(problem.Other, "can't write the lock: %v", err).
			Next("Check the permissions and the free space, then run the command again.")
	}
	return nil
}
