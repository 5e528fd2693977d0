package bench

import (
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

// copier makes the commands that copy names. Those of a tuned one run at once.
type copier struct {
	name     string
	tuned    bool
	commands func(p place, names []string, from, to string) []*exec.Cmd
}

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
	{"regsync, tuned", true, regsync("parallel: 10", ", reqConcurrent: 16")},
	{"skopeo, tuned", true, perImage("skopeo", "docker://", skopeoFlags...)},
	{"skopeo (Debian), tuned", true, perImage("skopeo-debian", "docker://", skopeoFlags...)},
}

// measure times one copy into an empty docker-registry, and checks every digest there.
func measure(b *testing.B, c copier, images work, source *tr.Server) time.Duration {
	mirror := tr.StartReal(b)
	defer mirror.Stop()
	commands := c.commands(newPlace(b), slices.Sorted(maps.Keys(images)), source.Host, mirror.Host)
	errs := make([]error, len(commands))
	var group sync.WaitGroup
	source.Reset()
	began := time.Now()
	for i, cmd := range commands {
		if group.Go(func() { errs[i] = run(cmd) }); !c.tuned {
			group.Wait()
		}
	}
	group.Wait()
	took := time.Since(began)
	if err := errors.Join(errs...); err != nil && c.tuned {
		// The registry can refuse a manifest while another process links the same blob.
		b.Logf("%s failed, and is timed again: %v", c.name, err)
		return 0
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
	return took
}

// compare runs each copier for some rounds, in turn, and takes each one's median. COPIERS, a regular
// expression, chooses among them.
func compare(b *testing.B, images work, link tr.Fault, rounds int) {
	memory := &tr.Memory{}
	for name, image := range images {
		memory.Put(name, image)
	}
	source := tr.Start(memory)
	defer source.Close()
	source.Inject(link)
	unique := float64(tr.Size(slices.Collect(maps.Values(images))...))
	chosen := slices.DeleteFunc(slices.Clone(copiers), func(c copier) bool { return !regexp.MustCompile(os.Getenv("COPIERS")).MatchString(c.name) })
	times, read := map[string][]float64{}, map[string]float64{}
	for range rounds {
		for _, c := range chosen {
			var took time.Duration
			for try := 0; took == 0; try++ {
				if took = measure(b, c, images, source); took == 0 && try == 2 {
					b.Fatalf("%s keeps failing", c.name)
				}
			}
			times[c.name], read[c.name] = append(times[c.name], took.Seconds()), float64(source.BlobBytes.Load())/unique
		}
	}
	median := func(name string) float64 { return slices.Sorted(slices.Values(times[name]))[rounds/2] }
	floor, best := unique/linkRate, map[bool]float64{}
	fmt.Printf("\n%s: %.0f MB of unique bytes\n%-24s %8s %8s %10s %11s\n", b.Name(), unique/mb, "copier", "seconds", "x floor", "x airlift", "bytes read")
	for _, c := range chosen {
		toFloor := "-"
		if link != nil {
			toFloor = fmt.Sprintf("%.2f", median(c.name)/floor)
		}
		fmt.Printf("%-24s %8.2f %8s %10.2f %10.2fx\n", c.name, median(c.name), toFloor, median(c.name)/median("airlift"), read[c.name])
		if c.name != "airlift" && (best[c.tuned] == 0 || median(c.name) < best[c.tuned]) {
			best[c.tuned] = median(c.name)
		}
	}
	b.ReportMetric(0, "ns/op")
	if link != nil {
		b.ReportMetric(median("airlift")/floor, "x-floor")
	}
	b.ReportMetric(best[false]/median("airlift"), "best-peer/airlift")
	b.ReportMetric(best[true]/median("airlift"), "best-tuned/airlift")
	b.ReportMetric(read["airlift"], "x-unique-bytes")
}

func BenchmarkShapedTenImages(b *testing.B)     { compare(b, tenImages(), shaped(), 1) }
func BenchmarkShapedLargeLayers(b *testing.B)   { compare(b, oneLargeImage(), shaped(), 1) }
func BenchmarkLoopbackTenImages(b *testing.B)   { compare(b, tenImages(), nil, 3) }
func BenchmarkLoopbackLargeLayers(b *testing.B) { compare(b, oneLargeImage(), nil, 3) }
