package pipeline

import (
	"maps"
	"slices"

	"github.com/airlift/airlift/cmd/internal/outdir"
	"github.com/airlift/airlift/internal/inventory"
	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/ref"
)

// holdings is what an output folder holds, or the part of that which a run keeps.
type holdings struct {
	dir string
	// stored is the lock as it is on disk, and lock is that with the folder's own uses. Both may be nil.
	stored, lock *lock.Lock
	inputs       []outdir.Input
	files        outdir.Files
}

// unknownInput owns the images that a lock has and that the folder's record doesn't.
const unknownInput = ""

// accumulates reports whether --add joins an input's images with its earlier ones. A cluster still
// runs the older version of Kubernetes, and one --image doesn't replace another.
func accumulates(input string) bool {
	return input == outdir.Kubeadm || input == inventory.NamedImages || input == unknownInput
}

func readHoldings(dir string, l *lock.Lock) (holdings, error) {
	record, err := outdir.ReadRecord(dir)
	if err != nil {
		return holdings{}, err
	}
	h := holdings{dir: dir, stored: l, lock: withRecordedUses(l, record), inputs: record.Inputs}
	if h.files, err = outdir.ReadContent(dir); err != nil {
		return holdings{}, err
	}
	recorded := map[ref.Ref]bool{}
	for i, input := range h.inputs {
		for _, image := range input.Images {
			recorded[image] = true
		}
		if input.File != nil && h.files[input.File.Path] == nil { // The user has deleted it.
			h.inputs[i].File = nil
		}
	}
	unknown := outdir.Input{Name: unknownInput}
	for _, image := range imagesIn(l) {
		if !recorded[image.Source] {
			unknown.Images = append(unknown.Images, image.Source)
		}
	}
	if unknown.Images != nil {
		h.inputs = joinInputs(h.inputs, []outdir.Input{unknown})
	}
	return h, nil
}

func imagesIn(l *lock.Lock) []lock.Image {
	if l == nil {
		return nil
	}
	return l.Images
}

// inputsOf lists a run's own inputs: its files in the order to apply, then the others by name.
func inputsOf(inv *inventory.Inventory, files []inventory.Output) (inputs []outdir.Input) {
	images := inv.ImagesByInput()
	for _, file := range files {
		name, _ := inventory.InputAt(file.Path)
		inputs = append(inputs, outdir.Input{Name: name, Images: images[name], File: &file})
		delete(images, name)
	}
	for _, name := range slices.Sorted(maps.Keys(images)) {
		inputs = append(inputs, outdir.Input{Name: name, Images: images[name]})
	}
	return inputs
}

// joinInputs appends newer to older. An input that both have keeps its place, and becomes the newer one.
func joinInputs(older, newer []outdir.Input) []outdir.Input {
	joined := slices.Clone(older)
	for _, input := range newer {
		at := slices.IndexFunc(older, func(old outdir.Input) bool { return old.Name == input.Name })
		if at < 0 {
			joined = append(joined, input)
			continue
		}
		if accumulates(input.Name) {
			input.Images = slices.Concat(older[at].Images, input.Images)
			slices.SortFunc(input.Images, ref.Compare)
			input.Images = slices.Compact(input.Images)
		}
		joined[at] = input
	}
	return joined
}

// withRecordedUses returns the lock with the secret and the uses that the folder's manifests have.
// They differ from the lock's own after a run that had to leave the lock as it was.
func withRecordedUses(l *lock.Lock, record outdir.Record) *lock.Lock {
	if record.Secrets == nil || l == nil || l.Mirror == nil {
		return l
	}
	current, mirror := *l, *l.Mirror
	current.Images, current.Mirror = slices.Clone(l.Images), &mirror
	for i, image := range current.Images {
		if uses, named := record.Secrets.Uses[image.Source]; named {
			current.Images[i].Uses = uses
		}
	}
	mirror.SecretName, mirror.SecretNamespaces = record.Secrets.Name, secretNamespaces(current.Images)
	return &current
}

func secretNamespaces(images []lock.Image) []string {
	var namespaces []string
	for _, image := range images {
		for _, use := range image.Uses {
			if use.Secret {
				namespaces = append(namespaces, use.Namespace)
			}
		}
	}
	return sortedSet(namespaces)
}
