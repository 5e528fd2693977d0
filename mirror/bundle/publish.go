package bundle

import (
	"errors"
	"io/fs"
	"os"
)

// pendingSums is written once all of a split bundle's parts are whole, and renamed after them. While
// it exists, the new bundle is the one that counts, whichever of its parts have their names yet.
func pendingSums(stem string) string { return stem + partialSuffix + sumsSuffix }

// pendingPart returns the file that holds a part of the bundle that pendingSums lists.
func pendingPart(stem string, number int) string {
	if unnamed := partPath(stem+partialSuffix, number); exists(unnamed) {
		return unnamed
	}
	return partPath(stem, number)
}

// publishParts gives a pending split bundle its names, and returns them. It needs no room on the
// disk, and can be repeated. With none pending, it does nothing.
func publishParts(stem string) (files []string, err error) {
	data, err := os.ReadFile(pendingSums(stem))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	sums, _ := parseSums(data)
	for number := 1; number <= len(sums); number++ {
		files = append(files, partPath(stem, number))
		err := os.Rename(partPath(stem+partialSuffix, number), partPath(stem, number))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if len(sums) > 0 {
		removeOthers(stem, len(sums))
	}
	return append(files, stem+sumsSuffix), os.Rename(pendingSums(stem), stem+sumsSuffix)
}

// publishWhole gives a bundle of one file its name, and removes the parts that it replaces.
func publishWhole(path string) error {
	if err := os.Rename(path+partialSuffix, path); err != nil {
		return err
	}
	if startsBundle(partPath(path, 1)) {
		removeOthers(path, 0)
	}
	return nil
}

// removeOthers removes what a bundle of more parts, or one of the other form, left under a name.
func removeOthers(stem string, parts int) {
	if parts > 0 {
		_ = os.Remove(stem)
	}
	for number := parts + 1; os.Remove(partPath(stem, number)) == nil; {
		number++
	}
}
