package pipeline

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/airlift/airlift/cmd/internal/outdir"
	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/mirror/bundle"
)

// joinFiles returns the files of both lists. A newer file replaces an older one of the same path.
func joinFiles(older, newer []lock.File) []lock.File {
	newPaths := lock.FilePaths(newer)
	rest := slices.DeleteFunc(slices.Clone(older), func(file lock.File) bool { return slices.Contains(newPaths, file.Path) })
	return append(rest, newer...)
}

// carriedAfter returns the carried files that the folder's lock lists after this run. Only a bundle
// replaces them, since no other input says anything about files. from may be nil.
func (r *Run) carriedAfter(ctx context.Context, before holdings, from *bundle.Bundle) ([]lock.File, error) {
	if from != nil && !r.Config.Add {
		return from.Lock.Files, nil
	}
	var files []lock.File
	for _, dir := range r.AddFolders {
		earlier, err := readMirrorLock(filepath.Join(dir, outdir.Lock))
		if err != nil {
			return nil, err
		}
		files = joinFiles(files, earlier.Files)
	}
	if before.stored != nil && before.stored.Mirror != nil {
		files = joinFiles(files, before.stored.Files)
	}
	var brought []lock.File
	if from != nil {
		brought = from.Lock.Files
	}
	files = joinFiles(files, brought)
	if name := lock.ClashingPath(lock.FilePaths(files)); name != "" {
		return nil, problem.BadInput("the folder and this run both need the name files/%s", name).At(r.Dir).
			Next("Name another folder with --out.")
	}
	for _, file := range files {
		if r.Config.Add && !slices.Contains(brought, file) && !outdir.HasCarried(ctx, r.Dir, file) && ctx.Err() == nil {
			r.Warn(problem.Warning{
				Where: filepath.Join(r.Dir, outdir.Carried, file.Path),
				Why:   "the lock lists this file, and it is missing or has changed",
				Fix:   "Load the bundle that carried it again, with --add.",
			})
		}
	}
	return files, ctx.Err()
}

// filesLeaving names the carried files that a run would drop from the lock, or returns "".
func filesLeaving(before, after *lock.Lock) string {
	var names []string
	for _, file := range filesIn(before) {
		if _, stays := after.File(file.Path); !stays && before.Mirror != nil {
			names = append(names, outdir.Carried+"/"+file.Path)
		}
	}
	if names == nil {
		return ""
	}
	return "the record of " + strings.Join(names, ", ") + " (no file is deleted)"
}

// filesToDeliver splits the bundles' files into those that the folder lacks, and those that it has. It
// fails for one that is in neither the folder nor the bundles.
func (r *Run) filesToDeliver(ctx context.Context, bundles Bundles) (lacking, present []lock.File, err error) {
	var errs []error
	for _, file := range bundles.Files() {
		switch {
		case outdir.HasCarried(ctx, r.Dir, file):
			present = append(present, file)
		case bundles.holderOfFile(file) != nil:
			lacking = append(lacking, file)
		default:
			errs = append(errs, problem.New(problem.NotMirrored,
				"this bundle is an update that leaves the file out, and %s lacks it or has another", r.Dir).
				About(outdir.Carried+"/"+file.Path).
				Next("Name the folder of the earlier run with --out, or first load %s into this one.",
					bundles.newest().Needs))
		}
	}
	return lacking, present, cmp.Or(ctx.Err(), errors.Join(errs...))
}

// stageFiles writes the bundles' files aside in the output folder, so that a damaged one or a full disk
// stops the run before anything else changes. The caller commits or discards them.
func (r *Run) stageFiles(ctx context.Context, bundles Bundles) (*outdir.Delivery, error) {
	lacking, present, err := r.filesToDeliver(ctx, bundles)
	if err != nil {
		return nil, err
	}
	delivery := outdir.NewDelivery(r.Dir)
	for _, file := range present {
		delivery.Keep(file)
	}
	for _, file := range lacking {
		body, err := bundles.holderOfFile(file).OpenFile(ctx, file)
		if err == nil {
			err = delivery.Stage(file, body)
			_ = body.Close()
		}
		if err != nil {
			delivery.Discard()
			return nil, err
		}
	}
	return delivery, nil
}

// filesOfLoad prepares the files of a load, and reports whether the folder lacks any. The delivery is nil if
// there is no bundle, or if the run writes nothing.
func (r *Run) filesOfLoad(ctx context.Context, from *bundle.Bundle, writes bool) (_ *outdir.Delivery, work bool, err error) {
	if from == nil || r.shard.count > 0 {
		return nil, false, nil
	}
	if writes {
		delivery, err := r.stageFiles(ctx, Bundles{{Bundle: from}})
		return delivery, false, err
	}
	lacking, _, err := r.filesToDeliver(ctx, Bundles{{Bundle: from}})
	for _, file := range lacking {
		r.Notice("would write " + filepath.Join(r.Dir, outdir.Carried, file.Path))
	}
	return nil, len(lacking) > 0, err
}
