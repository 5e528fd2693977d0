package pipeline

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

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

// addedNamespaces lists those that `secrets --namespace` has covered, so that each rotation renews them too.
const addedNamespaces = "secrets/added-namespaces.txt"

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
	rendered *inventory.Rendered
	access   auth.Access
	extra    outdir.Files
	// describedBy, if set, is a lock on disk that covers the folder, and is left as it is.
	describedBy *lock.Lock
}

// render rewrites the inputs for images, which carry the digests if there are any, and makes their lock.
func (r *Run) render(inv *inventory.Inventory, images []lock.Image, targets []lock.Target, secretName string) (*folder, error) {
	digests := map[ref.Ref]string{}
	for _, image := range images {
		if image.Digest != "" {
			digests[image.Source] = image.Manifest.Digest
		}
	}
	rendered, err := inv.Render(inventory.RenderOptions{Naming: r.naming, SecretName: secretName, Digests: digests, Pin: r.Config.Pin})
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
	return &folder{rendered: rendered, lock: &lock.Lock{Kubernetes: inv.Kubernetes, Images: images, Mirror: &lock.Mirror{
		Naming: r.naming, Transport: r.transport(), SecretName: secretName,
		SecretNamespaces: rendered.SecretNamespaces, Sandbox: rendered.Sandbox, Targets: targets,
	}}}, nil
}

func checkNamespaces(namespaces []string) error {
	for _, namespace := range namespaces {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return problem.BadInput("%q is not a namespace's name, so no secret can go there", namespace).Next("Use lower-case letters, digits and hyphens.")
		}
	}
	return nil
}

func (r *Run) lockInFolder() (string, bool) {
	rel, err := filepath.Rel(absolute(r.Dir), absolute(r.LockFile))
	return filepath.ToSlash(rel), err == nil && filepath.IsLocal(rel)
}

// privateFiles returns secrets/ and node/, and the lock with every namespace that gets the secret.
func privateFiles(dir string, l *lock.Lock, access auth.Access, add []string) (outdir.Files, *lock.Lock, error) {
	data, _ := os.ReadFile(filepath.Join(dir, addedNamespaces))
	added := slices.Compact(slices.Sorted(slices.Values(append(strings.Fields(string(data)), add...))))
	if err := checkNamespaces(slices.Concat(added, l.Mirror.SecretNamespaces)); err != nil {
		return nil, nil, err
	}
	widened, mirror := *l, *l.Mirror
	mirror.SecretNamespaces = slices.Compact(slices.Sorted(slices.Values(slices.Concat(mirror.SecretNamespaces, added))))
	widened.Mirror = &mirror
	files := outdir.Files{}
	files.Add("node", node.Files(node.Settings{Lock: l, Access: access}))
	files.AddAccess(&mirror, access)
	if len(added) > 0 {
		files[addedNamespaces] = []byte(strings.Join(added, "\n") + "\n")
	}
	return files, &widened, nil
}

func (r *Run) files(f *folder) (outdir.Files, *lock.Lock, error) {
	lockData := f.lock.Marshal()
	files, widened, err := privateFiles(r.Dir, f.lock, f.access, nil)
	if err != nil {
		return nil, nil, err
	}
	files.Add("", f.extra)
	files[stampFile] = stamp(cmp.Or(f.describedBy, f.lock))
	for _, output := range f.rendered.Files {
		files[output.Path] = output.Data
	}
	if name, inside := r.lockInFolder(); inside && f.describedBy == nil {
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
	return cmp.Or(outdir.Check(r.Dir, files, append(slices.Clone(inv.LocalPaths), r.ConfigFile)), outdir.Writable(r.Dir), outdir.Writable(filepath.Dir(r.LockFile)))
}

func (r *Run) write(f *folder, outcome *Outcome) error {
	files, widened, err := r.files(f)
	if err != nil {
		return err
	}
	r.Warn(f.rendered.Warnings...)
	lockName, inside := r.lockInFolder()
	if err := outdir.Write(r.Dir, files, func(name string) bool {
		return ofServe(name) || f.describedBy != nil && inside && name == lockName
	}); err != nil {
		return err
	}
	if !inside && f.describedBy == nil {
		if err := writeLock(r.LockFile, f.lock.Marshal()); err != nil {
			return err
		}
	}
	outcome.Outputs = f.rendered.Files
	outcome.Site = &Site{Dir: r.Dir, Lock: widened, Access: f.access, config: r.Config, notice: r.Notice}
	return nil
}

func writeLock(file string, data []byte) error {
	if old, err := os.ReadFile(file); err == nil && bytes.Equal(old, data) {
		return nil
	}
	if err := atomicfile.Write(file, data, 0o644); err != nil {
		return problem.New(problem.Other, "can't write the lock: %v", err).Next("Check the permissions and the free space, then run the command again.")
	}
	return nil
}
