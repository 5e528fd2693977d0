package bench

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	tr "github.com/airlift/airlift/internal/dev/testregistry"
)

// work is images by PATH:TAG.
type work map[string]tr.Image

var tenImages = sync.OnceValue(func() work {
	layer := map[string]tr.Blob{}
	shared := func(seed string, size int64) tr.Blob {
		if _, made := layer[seed]; !made {
			layer[seed] = tr.Layer(seed, size*mb)
		}
		return layer[seed]
	}
	images := work{}
	for i, size := range []int64{12, 3, 25, 7, 60, 2, 18, 8, 10, 5} {
		var children []tr.Image
		for _, platform := range []string{"linux/amd64", "linux/arm64"} {
			children = append(children, tr.Single(platform,
				shared("base "+platform, 30), shared(fmt.Sprint("runtime ", i%2, platform), 10), shared(fmt.Sprint("app ", i, platform), size)))
		}
		images[fmt.Sprintf("team/app%d:1", i)] = tr.Index(children...)
	}
	return images
})

var oneLargeImage = sync.OnceValue(func() work {
	return work{"team/large:1": tr.Index(tr.Single("linux/amd64", tr.Layer("amd64", 200*mb)), tr.Single("linux/arm64", tr.Layer("arm64", 200*mb)))}
})

// copier makes the commands that copy names. Up to tunedAtOnce of a tuned one's run at once.
type copier struct {
	name     string
	tuned    bool
	commands func(p place, names []string, from, to string) []*exec.Cmd
}

const tunedAtOnce = 30

func airlift(p place, names []string, from, to string) []*exec.Cmd {
	args := []string{"sync", "--to", to, "--plain-http", to}
	for _, name := range names {
		args = append(args, "--image", from+"/"+name)
	}
	return []*exec.Cmd{p.airlift(args...)}
}

func perImage(program, scheme string, flags ...string) func(place, []string, string, string) []*exec.Cmd {
	return func(p place, names []string, from, to string) (all []*exec.Cmd) {
		for _, name := range names {
			all = append(all, p.command(program, append(slices.Clone(flags), scheme+from+"/"+name, scheme+to+"/"+name)...))
		}
		return all
	}
}

func regsync(defaults, perHost string) func(place, []string, string, string) []*exec.Cmd {
	return func(p place, names []string, from, to string) []*exec.Cmd {
		config := fmt.Sprintf("version: 1\ndefaults: {%s}\ncreds:\n- {registry: %q%s}\n- {registry: %q, tls: disabled%s}\nsync:\n", defaults, from, perHost, to, perHost)
		for _, name := range names {
			config += fmt.Sprintf("- {source: %q, target: %q, type: image}\n", from+"/"+name, to+"/"+name)
		}
		p.write("regsync.yml", config)
		return []*exec.Cmd{p.command("regsync", "once", "-c", "regsync.yml")}
	}
}

var skopeoFlags = []string{"--insecure-policy", "copy", "--all", "--preserve-digests", "--dest-tls-verify=false"}

var copiers = []copier{
	{"airlift", false, airlift},
	{"crane", false, perImage("crane", "", "copy")},
	{"regsync", false, regsync("", "")},
	{"skopeo", false, perImage("skopeo", "docker://", skopeoFlags...)},
	{"skopeo (Debian)", false, perImage("skopeo-debian", "docker://", skopeoFlags...)},
	{"crane, tuned", true, perImage("crane", "", "copy", "--jobs", "16")},
	{"regsync, tuned", true, regsync(fmt.Sprint("parallel: ", tunedAtOnce), ", reqConcurrent: 64")},
	{"skopeo, tuned", true, perImage("skopeo", "docker://", skopeoFlags...)},
	{"skopeo (Debian), tuned", true, perImage("skopeo-debian", "docker://", skopeoFlags...)},
}

// trial is one timed copy.
type trial struct {
	took                time.Duration
	requests, bytesRead int64
}

// measure times one copy into an empty docker-registry, and checks every digest there.
func measure(b *testing.B, c copier, images work, source *tr.Server, via route) trial {
	mirror := tr.StartReal(b)
	defer mirror.Stop()
	front, to := via.front(b, mirror), mirror.Host
	if via.mirror != nil {
		to = front.Host
	}
	commands := c.commands(newPlace(b), slices.Sorted(maps.Keys(images)), source.Host, to)
	errs := make([]error, len(commands))
	var group errgroup.Group
	group.SetLimit(1)
	if c.tuned {
		group.SetLimit(tunedAtOnce)
	}
	source.Reset()
	began := time.Now()
	for i, cmd := range commands {
		group.Go(func() error {
			errs[i] = run(cmd)
			return nil
		})
	}
	_ = group.Wait()
	took := time.Since(began)
	if err := errors.Join(errs...); err != nil && c.tuned {
		// The registry can refuse a manifest while another process links the same blob.
		b.Logf("%s failed, and is timed again: %v", c.name, err)
		return trial{}
	} else if err != nil {
		b.Fatal(err)
	}
	for name, image := range images {
		request, _ := http.NewRequest(http.MethodHead, "http://"+mirror.Host+"/v2/"+strings.Replace(name, ":", "/manifests/", 1), nil)
		request.Header.Set("Accept", image.MediaType)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			b.Fatal(err)
		}
		if _ = response.Body.Close(); response.Header.Get("Docker-Content-Digest") != image.Digest {
			b.Fatalf("%s didn't copy %s unchanged", c.name, name)
		}
	}
	return trial{took, int64(len(source.Requests("", "")) + len(front.Requests("", ""))), source.BlobBytes.Load()}
}

// compare runs each copier for some rounds, in turn, and takes each one's median. COPIERS, a regular
// expression, chooses among them.
func compare(b *testing.B, images work, via route, rounds int) {
	source := via.startSource(b, images)
	unique := float64(tr.Size(slices.Collect(maps.Values(images))...))
	chosen := slices.DeleteFunc(slices.Clone(copiers), func(c copier) bool {
		return !regexp.MustCompile(os.Getenv("COPIERS")).MatchString(c.name) || via.tunedOnly && !c.tuned && c.name != "airlift"
	})
	trials := map[string][]trial{}
	for range rounds {
		for _, c := range chosen {
			var t trial
			for try := 0; t.took == 0; try++ {
				if try == maxTries {
					b.Fatalf("%s keeps failing", c.name)
				}
				t = measure(b, c, images, source, via)
			}
			trials[c.name] = append(trials[c.name], t)
		}
	}
	median := func(name string) trial {
		return slices.SortedFunc(slices.Values(trials[name]), func(a, b trial) int { return cmp.Compare(a.took, b.took) })[rounds/2]
	}
	ours, floor, best := median("airlift"), unique/linkRate, map[bool]float64{}
	fmt.Printf("\n%s: %.0f MB of unique bytes\n%-24s %8s %10s %11s %18s\n", b.Name(), unique/mb,
		"copier", "seconds", "x airlift", "bytes read", "requests an image")
	for _, c := range chosen {
		t, requests := median(c.name), "-"
		if via.mirror != nil { // Otherwise the mirror's aren't seen.
			requests = fmt.Sprintf("%.1f", float64(t.requests)/float64(len(images)))
		}
		ratio := t.took.Seconds() / ours.took.Seconds()
		fmt.Printf("%-24s %8.2f %10.2f %10.2fx %18s\n", c.name, t.took.Seconds(), ratio, float64(t.bytesRead)/unique, requests)
		if c.name != "airlift" && (best[c.tuned] == 0 || ratio < best[c.tuned]) {
			best[c.tuned] = ratio
		}
	}
	b.ReportMetric(0, "ns/op")
	if via.shaped {
		b.ReportMetric(ours.took.Seconds()/floor, "x-floor")
	}
	if !via.tunedOnly {
		b.ReportMetric(best[false], "best-peer/airlift")
	}
	b.ReportMetric(best[true], "best-tuned/airlift")
	b.ReportMetric(float64(ours.bytesRead)/unique, "x-unique-bytes")
}

const maxTries = 5

func shapedSource() route { return route{source: shaped(), shaped: true} }
func shapedMirror() route { return route{mirror: shaped(), shaped: true, tunedOnly: true} }

func BenchmarkShapedTenImages(b *testing.B)      { compare(b, tenImages(), shapedSource(), 1) }
func BenchmarkShapedLargeLayers(b *testing.B)    { compare(b, oneLargeImage(), shapedSource(), 1) }
func BenchmarkFarMirrorTenImages(b *testing.B)   { compare(b, tenImages(), shapedMirror(), 1) }
func BenchmarkFarMirrorLargeLayers(b *testing.B) { compare(b, oneLargeImage(), shapedMirror(), 1) }
func BenchmarkLoopbackTenImages(b *testing.B)    { compare(b, tenImages(), route{}, 3) }
func BenchmarkLoopbackLargeLayers(b *testing.B)  { compare(b, oneLargeImage(), route{}, 3) }
