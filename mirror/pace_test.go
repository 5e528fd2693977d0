package mirror

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	tr "github.com/airlift/airlift/internal/dev/testregistry"
)

// peekBody returns a request's body, and leaves it to be read again.
func peekBody(r *http.Request) []byte {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body
}

func (r *rig) addSmall(count int) {
	for i := range count {
		r.add(fmt.Sprintf("app%d:1", i), tr.Standard(fmt.Sprint(i)))
	}
}

func TestColdCopyMakesFewRequests(t *testing.T) {
	t.Parallel()
	const images = 30
	r := newRig(t, &tr.Memory{})
	r.addSmall(images)
	r.copy()
	if made := len(r.source.Requests("", "")) + len(r.mirror.Requests("", "")); made > 42*images {
		t.Errorf("it made %d requests for %d images", made, images)
	}
	r.whole()
}

func TestSharedLayerIsMountedEverywhereAtOnce(t *testing.T) {
	t.Parallel()
	const images = 20
	r := newRig(t, &tr.Memory{})
	r.addSmall(images)
	base := strings.TrimPrefix(tr.Layer("base amd64", 20_000).Digest, "sha256:")
	var open atomic.Int64
	all := make(chan struct{})
	r.mirror.Inject(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if strings.HasSuffix(request.URL.Query().Get("mount"), base) {
			if open.Add(1) == images-1 {
				close(all)
			}
			select {
			case <-all:
			case <-request.Context().Done():
				t.Error("the mounts came one by one")
			}
		}
		next.ServeHTTP(w, request)
	})
	r.copy()
	fired(t, &open, images-1)
}

func TestSlowSourceHoldsUpNoOtherImage(t *testing.T) {
	t.Parallel()
	r := newRig(t, &tr.Memory{})
	r.addSmall(2)
	done := make(chan struct{})
	r.job.OnResult = func(result Result) {
		if result.Image.Source.Path == "app1" {
			close(done)
		}
	}
	r.source.Inject(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if strings.Contains(request.URL.Path, "/app0/") {
			select {
			case <-done:
			case <-request.Context().Done():
				t.Error("the other image waited for this one")
			}
		}
		next.ServeHTTP(w, request)
	})
	r.copy()
	r.whole()
}

func TestExplicitJobsBoundSmallRequests(t *testing.T) {
	t.Parallel()
	r := newRig(t, &tr.Memory{})
	r.addSmall(10)
	r.streams = 2
	var mu sync.Mutex
	var open, most int
	r.mirror.Inject(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		mu.Lock()
		open++
		most = max(most, open)
		mu.Unlock()
		next.ServeHTTP(w, request) // The answer is small, and is sent only once this function returns.
		mu.Lock()
		open--
		mu.Unlock()
	})
	r.copy()
	if most > r.streams {
		t.Errorf("%d requests were open at once", most)
	}
}

func TestRepairReadsASharedLayerOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, &tr.Memory{})
	size := r.addTypical()
	r.job.Previous = r.copy()
	r.target.Repair = true
	r.copy()
	if read := r.mirror.BlobBytes.Load(); read != size {
		t.Errorf("it read %d bytes from the mirror, want %d", read, size)
	}
}
