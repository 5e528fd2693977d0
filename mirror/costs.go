package mirror

import (
	"context"
	"maps"
	"slices"

	"github.com/airlift/airlift/internal/lock"
)

// Cost is the bytes that a run has to read for one platform. A layer that two share counts for both.
type Cost struct {
	// Platform is empty for what belongs to none, such as charts and attestations.
	Platform string `json:"platform"`
	Bytes    int64  `json:"bytes"`
}

// reportCosts tells the caller what the images' transfers add up to, if anything.
func (r *run) reportCosts(ctx context.Context) {
	all := map[lock.Blob]bool{}
	byPlatform := map[string]map[lock.Blob]bool{}
	for _, it := range r.items {
		if len(it.transfers) == 0 {
			continue
		}
		platforms := r.platformsByBlob(ctx, it)
		for _, t := range it.transfers {
			all[t.blob] = true
			if len(platforms[t.blob.Digest]) == 0 {
				platforms[t.blob.Digest] = []string{""}
			}
			for _, platform := range platforms[t.blob.Digest] {
				if byPlatform[platform] == nil {
					byPlatform[platform] = map[lock.Blob]bool{}
				}
				byPlatform[platform][t.blob] = true
			}
		}
	}
	var costs []Cost
	for _, platform := range slices.Sorted(maps.Keys(byPlatform)) {
		costs = append(costs, Cost{Platform: platform, Bytes: sizeOf(byPlatform[platform])})
	}
	if len(costs) > 0 && r.OnCosts != nil {
		r.OnCosts(sizeOf(all), costs)
	}
}

func (r *run) platformsByBlob(ctx context.Context, it *item) map[string][]string {
	platforms := map[string][]string{}
	if len(it.Image.Children) == 0 {
		for _, blob := range it.Image.Blobs {
			platforms[blob.Digest] = it.Image.Platforms
		}
	}
	for _, child := range it.Image.Children {
		if child.Platform == "" {
			continue
		}
		m, _ := r.manifest(ctx, it, child.Digest) // Planning has read it.
		for _, blob := range m.Fields().Blobs() {
			platforms[blob.Digest] = append(platforms[blob.Digest], child.Platform)
		}
	}
	return platforms
}

func sizeOf(blobs map[lock.Blob]bool) (size int64) {
	for blob := range blobs {
		size += blob.Size
	}
	return size
}
