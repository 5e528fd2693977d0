package bench

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	tr "github.com/airlift/airlift/internal/dev/testregistry"
)

var hugeLayer = sync.OnceValue(func() tr.Blob { return tr.HugeLayer("huge", 5000*mb) })

// pair is a source, and a mirror that hashes what it is sent and keeps none of it.
func pair(b *testing.B) (images *tr.Memory, source, mirror *tr.Server) {
	images = &tr.Memory{}
	source, mirror = tr.Start(images), tr.Start(&tr.Memory{Forget: true})
	b.Cleanup(source.Close)
	b.Cleanup(mirror.Close)
	// With some latency, a single stream is slow enough for ranges, which is when buffers are in use.
	source.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get("Range") != "" {
			time.Sleep(latency)
		}
		next.ServeHTTP(w, r)
	})
	b.ReportMetric(0, "ns/op")
	return images, source, mirror
}

func BenchmarkMemoryHugeLayer(b *testing.B) {
	images, source, mirror := pair(b)
	images.Put("huge:1", tr.Single("linux/amd64", hugeLayer()))
	p := newPlace(b)
	b.ReportMetric(p.peakMB(p.airlift("sync", "--image", source.Host+"/huge:1", "--to", mirror.Host)), "sync-peak-MB")
}

func BenchmarkMemoryManyImages(b *testing.B) {
	images, source, mirror := pair(b)
	var list strings.Builder
	for i := range 3000 {
		images.Put(fmt.Sprintf("app%d:1", i), tr.Standard(fmt.Sprint(i)))
		fmt.Fprintf(&list, "%s/app%d:1\n", source.Host, i)
	}
	p := newPlace(b)
	p.write("images.list", list.String())
	for _, metric := range []string{"cold-peak-MB", "again-peak-MB"} {
		b.ReportMetric(p.peakMB(p.airlift("sync", "images.list", "--to", mirror.Host)), metric)
	}
}

func BenchmarkMemoryBundle(b *testing.B) {
	images, source, mirror := pair(b)
	images.Put("huge:1", tr.Single("linux/amd64", hugeLayer(), tr.Layer("first", 20*mb)))
	p, name := newPlace(b), source.Host+"/huge:1"
	b.ReportMetric(p.peakMB(p.airlift("save", "--image", name, "--bundle", "site.tar", "--split", "2GB")), "save-peak-MB")
	b.ReportMetric(p.peakMB(p.airlift("load", "--bundle", "site.tar", "--to", mirror.Host)), "load-peak-MB")

	changed := tr.Layer("second", 20*mb)
	images.Put("huge:1", tr.Single("linux/amd64", hugeLayer(), changed))
	p.peakMB(p.airlift("save", "--image", name, "--bundle", "update.tar", "--since", "site.tar.lock"))
	p.peakMB(p.airlift("load", "--bundle", "update.tar", "--to", mirror.Host))
	info, err := os.Stat(filepath.Join(p.dir, "update.tar"))
	if err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(float64(info.Size()-changed.Size)/1000, "update-beyond-layer-kB")
}

func BenchmarkMemoryCarriedFile(b *testing.B) {
	images, source, mirror := pair(b)
	images.Put("small:1", tr.Standard("small"))
	images.Put("huge:1", tr.Single("linux/amd64", hugeLayer()))
	p, file := newPlace(b), "https://"+source.Host+"/v2/huge/blobs/"+hugeLayer().Digest+",name=huge"
	b.ReportMetric(p.peakMB(p.airlift("save", "--image", source.Host+"/small:1", "--carry", file, "--bundle", "site.tar")), "save-peak-MB")
	b.ReportMetric(p.peakMB(p.airlift("load", "--bundle", "site.tar", "--to", mirror.Host)), "load-peak-MB")
}
