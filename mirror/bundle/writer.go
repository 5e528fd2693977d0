package bundle

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/ref"
	"github.com/airlift/airlift/internal/registry/oci"
)

// Options describes a bundle to write.
type Options struct {
	// Path is a folder if it is one already or ends in a slash, and else a tar.
	Path string
	// Split is the size of each part, or 0 for one file.
	Split int64
	// Since is the lock of the bundle that the far side already has, and SinceName names that bundle.
	Since     *lock.Lock
	SinceName string

	Kubernetes []string
	Charts     []lock.Chart
	Inputs     Inputs
}

// entry is a file of the bundle: either data, or a blob that comes later.
type entry struct {
	name string
	data []byte
	blob lock.Blob
}

func (e entry) size() int64 { return max(e.blob.Size, int64(len(e.data))) }

// container is an unfinished bundle on disk, under a name of its own.
type container interface {
	begin(entries []entry) error
	// stored opens what an interrupted run left of a blob, or returns nil.
	stored(e entry) io.ReadCloser
	put(e entry, content io.Reader) error
	// commit gives the bundle its name, and returns its files.
	commit(ctx context.Context) ([]string, error)
	io.Closer
}

// Writer is a mirror.Archive. Until Commit, any earlier bundle at the same path stays whole.
type Writer struct {
	options Options
	to      container
	entries []entry
	lock    []byte
}

// NewWriter checks the path, and writes nothing yet.
func NewWriter(options Options) (*Writer, error) {
	path := filepath.Clean(options.Path)
	info, err := os.Stat(path)
	isFolder := err == nil && info.IsDir() || os.IsPathSeparator(options.Path[len(options.Path)-1])
	foreign := problem.BadInput("this is not a bundle, and airlift won't replace it").Next("Name a new file or an empty folder with --bundle.")
	switch {
	case isFolder && options.Split > 0:
		return nil, problem.BadInput("a folder can't be split").At("--split").Next("Name a tar file with --bundle.")
	case strings.ContainsAny(filepath.Base(path), "\\\r\n"):
		return nil, problem.BadInput("a bundle's name can't hold a backslash or a line break").At("--bundle")
	case path == "-":
		return nil, problem.BadInput("a bundle is written in place, and can't go to stdout").At("--bundle").Next("Name a file.")
	case err == nil && !replaceable(path, info):
		return nil, foreign.At(path)
	case options.Split > 0 && exists(partPath(path, 1)) && !startsBundle(partPath(path, 1)):
		return nil, foreign.At(partPath(path, 1))
	case options.Split > 0 && exists(path+sumsSuffix) && !listsParts(path+sumsSuffix):
		return nil, foreign.At(path + sumsSuffix)
	case isFolder:
		path, err := filepath.Abs(path)
		return &Writer{options: options, to: &folderWriter{path: path}}, err
	}
	return &Writer{options: options, to: &tarWriter{path: path, split: options.Split}}, nil
}

func replaceable(path string, info fs.FileInfo) bool {
	if info.IsDir() {
		entries, err := os.ReadDir(path)
		_, headerErr := os.Stat(filepath.Join(path, headerFile))
		foreign := slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
			return !slices.Contains([]string{layoutFile, indexFile, lock.Name, "airlift", "blobs"}, e.Name())
		})
		return err == nil && (len(entries) == 0 || headerErr == nil && !foreign)
	}
	return info.Mode().IsRegular() && (info.Size() == 0 || startsBundle(path))
}

// startsBundle reports whether a file is a bundle's tar, or its first part.
func startsBundle(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, 2*block+len(headerFile))
	n, _ := io.ReadFull(file, start)
	return bytes.HasPrefix(start, []byte(layoutFile)) && (n < len(start) || bytes.HasSuffix(start, []byte(headerFile)))
}

// listsParts reports whether a file is the checksums of a bundle's parts.
func listsParts(path string) bool {
	data, _ := os.ReadFile(path)
	sums, _ := parseSums(data)
	return slices.ContainsFunc(slices.Collect(maps.Keys(sums)), func(name string) bool { return strings.HasSuffix(name, partPath("", 1)) })
}

// Begin implements mirror.Archive.
func (w *Writer) Begin(ctx context.Context, images []lock.Image, manifests []oci.Manifest) (map[string]bool, error) {
	l := &lock.Lock{Kubernetes: w.options.Kubernetes, Charts: w.options.Charts, Images: slices.Clone(images)}
	w.lock = l.Marshal()
	w.entries = w.layOut(l.Images, manifests)
	if err := w.to.begin(w.entries); err != nil {
		return nil, w.failed(err)
	}
	needed := map[string]bool{}
	for _, e := range w.entries {
		if e.blob.Digest == "" {
			continue
		}
		whole := false
		if body := w.to.stored(e); body != nil {
			whole = drain(ctx, io.Discard, oci.Verify(body, e.blob)) == nil
			_ = body.Close()
		}
		needed[e.blob.Digest] = !whole
	}
	return needed, ctx.Err()
}

// layOut puts the blobs before the lock and the inputs, so that an edit to a manifest doesn't move
// what an interrupted run has stored.
func (w *Writer) layOut(images []lock.Image, manifests []oci.Manifest) []entry {
	bodies := map[string][]byte{}
	for _, m := range manifests {
		bodies[m.Digest] = m.Body
	}
	blobs, small := map[string]lock.Blob{}, map[string][]byte{}
	for _, image := range images {
		for _, m := range image.AllManifests() {
			small[blobPath(m.Digest)] = bodies[m.Digest]
		}
		for _, blob := range image.AllBlobs() {
			blobs[blob.Digest] = blob
		}
	}
	head, _ := json.MarshalIndent(header{Version: version, Since: w.omit(blobs)}, "", "  ")
	texts := map[string][]byte{
		layoutFile: []byte(`{"imageLayoutVersion":"1.0.0"}`), headerFile: head,
		indexFile: index(images), lock.Name: w.lock, descriptionFile: w.options.Inputs.Description,
	}
	for name, data := range w.options.Inputs.Files {
		texts[inputsFolder+name] = data
	}
	sums := map[string]string{}
	for name, data := range texts {
		sums[name], small[name] = hexSum(data), data
	}
	small[sumsFile] = formatSums(sums)

	entries := []entry{{name: layoutFile, data: small[layoutFile]}, {name: headerFile, data: head}}
	delete(small, layoutFile)
	delete(small, headerFile)
	for _, blob := range slices.SortedFunc(maps.Values(blobs), func(a, b lock.Blob) int {
		return cmp.Or(cmp.Compare(b.Size, a.Size), strings.Compare(a.Digest, b.Digest))
	}) {
		if small[blobPath(blob.Digest)] == nil {
			entries = append(entries, entry{name: blobPath(blob.Digest), blob: blob})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(small)) {
		entries = append(entries, entry{name: name, data: small[name]})
	}
	return entries
}

// omit removes from blobs those that the earlier lock's images hold, and says where each can be found.
func (w *Writer) omit(blobs map[string]lock.Blob) *base {
	if w.options.Since == nil {
		return nil
	}
	const enough = 3
	holders := map[string][]ref.Ref{}
	for _, image := range w.options.Since.Images {
		for _, blob := range image.AllBlobs() {
			if have := holders[blob.Digest]; len(have) < enough && !slices.Contains(have, image.Source) {
				holders[blob.Digest] = append(have, image.Source)
			}
		}
	}
	since := &base{Name: w.options.SinceName, Omitted: []omitted{}}
	for _, digest := range slices.Sorted(maps.Keys(blobs)) {
		if holders[digest] != nil {
			since.Omitted = append(since.Omitted, omitted{blobs[digest], holders[digest]})
			delete(blobs, digest)
		}
	}
	return since
}

// Put implements mirror.Archive.
func (w *Writer) Put(blob lock.Blob, content io.Reader) error {
	return w.failed(w.to.put(entry{name: blobPath(blob.Digest), blob: blob}, content))
}

// Lock returns the bundle's lock, once Begin has been called.
func (w *Writer) Lock() []byte { return w.lock }

// Saved describes a finished bundle.
type Saved struct {
	Files []string
	Size  int64
	Lock  []byte
}

// Commit finishes the bundle, once every blob that Begin asked for has been Put.
func (w *Writer) Commit(ctx context.Context) (Saved, error) {
	saved := Saved{Lock: w.lock}
	for _, e := range w.entries {
		saved.Size += e.size()
		if e.blob.Digest == "" {
			if err := w.to.put(e, bytes.NewReader(e.data)); err != nil {
				return Saved{}, w.failed(err)
			}
		}
	}
	var err error
	saved.Files, err = w.to.commit(ctx)
	if tar, ok := w.to.(*tarWriter); ok {
		saved.Size = tar.parts.size()
	}
	return saved, w.failed(err)
}

// Close releases the files. An unfinished bundle stays on disk for the next run to resume.
func (w *Writer) Close() error { return w.to.Close() }

// failed explains an error of the disk, and passes on the source's.
func (w *Writer) failed(err error) error {
	if _, known := errors.AsType[*problem.Error](err); known || err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return problem.New(problem.Other, "can't write the bundle: %v", err).
		Next("Check the free space and the permissions, and run the same command to resume. FAT32 needs --split 4GB. Any earlier bundle is untouched.")
}
