package manifests

import (
	"os"
	"path/filepath"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	yamledit "github.com/airlift/airlift/internal/edit/yaml"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/text/charset"
	"github.com/airlift/airlift/internal/text/redact"
)

var kustomizationFiles = konfig.RecognizedKustomizationFileNames()

// kustomizationFile returns the folder's kustomization, or "".
func kustomizationFile(folder string) string {
	for _, name := range kustomizationFiles {
		if exists(folder, name) {
			return filepath.Join(folder, name)
		}
	}
	return ""
}

func isKustomization(folder string) bool { return kustomizationFile(folder) != "" }

func isComponent(folder string) bool {
	data, _ := os.ReadFile(kustomizationFile(folder)) // The build reports a file that can't be read.
	return yamledit.Text(yamledit.First(charset.Decode(data)), "kind") == types.ComponentKind
}

// watchedDisk notes what a build reads, and holds each file to the limits before kustomize, which
// has none, expands it.
type watchedDisk struct {
	filesys.FileSystem
	reader  *Reader
	refused error
}

func (w *watchedDisk) ReadFile(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > maxInputBytes {
		w.refused = tooLarge(path)
		return nil, w.refused
	}
	data, err := w.FileSystem.ReadFile(path)
	if err != nil {
		return nil, err
	}
	w.reader.noteLocal(path)
	if !isManifestName(path) {
		return data, nil
	}
	for _, piece := range yamledit.Split(data) {
		if _, err := yamledit.Parse(data[piece.Start:piece.End]); yamledit.IsLimit(err) {
			w.refused = diagnose(File{Origin: path, Data: data}, piece, err)
			return nil, w.refused
		}
	}
	return data, nil
}

func (r *Reader) kustomize(folder string) (File, error) {
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionUnspecified // As kubectl orders: namespaces and CRDs first.
	disk := &watchedDisk{FileSystem: filesys.MakeFsOnDisk(), reader: r}
	// An absolute path can't be mistaken for a git URL.
	resources, err := krusty.MakeKustomizer(options).Run(disk, realPath(folder))
	var data []byte
	if err == nil {
		data, err = resources.AsYaml()
	}
	if disk.refused != nil {
		return File{}, disk.refused
	}
	if err != nil {
		fix := "Correct it until `kubectl kustomize` builds it."
		if text := err.Error(); strings.Contains(text, "enable-helm") || strings.Contains(text, "plugin") {
			fix = "airlift runs no plugins. Build it yourself, as in `kustomize build --enable-helm DIR | airlift images -`."
		}
		return File{}, problem.BadInput("kustomize can't build this: %s", redact.URLs(err.Error())).At(folder).Next("%s", fix)
	}
	return File{Name: folderName(folder), Origin: filepath.Clean(folder) + " (built)", Data: data}, nil
}
