package main

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	tr "github.com/airlift/airlift/internal/dev/testregistry"
)

// TestRandomSequences runs seeded sequences of commands against one folder, bundle and mirror, with
// moved tags, deletions, kills and overlapping runs. It checks them with plain JSON, tar and HTTP,
// and with none of airlift's own readers.
func TestRandomSequences(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := &sequence{world: newWorld(t), random: rand.New(rand.NewPCG(seed, 13))}
			s.setUp()
			for range 30 {
				s.step()
				if t.Failed() {
					t.Fatalf("after:\n%s", strings.Join(s.log, "\n"))
				}
			}
		})
	}
}

type sequence struct {
	*world
	random *rand.Rand
	log    []string
	// inputs are those that the folder must hold.
	inputs []string
	// damaged is set from a deletion in the mirror until a run has succeeded in spite of it.
	damaged bool
}

var sequenceInputs = []string{"a", "b", "c"}

func (s *sequence) setUp() {
	for _, name := range sequenceInputs {
		s.write(name+".yaml", strings.NewReplacer("shop/web", "shop/"+name, "namespace: shop", "namespace: "+name).Replace(appManifest))
		s.images.Put("shop/"+name+":1", tr.Standard(name))
	}
	s.inputs = []string{"a"}
	s.run(0, "sync a.yaml"+toMirror)
	s.run(0, "save b.yaml --bundle b.tar"+viaUpstream)
	s.write("old.lock", s.read("airlift-out/airlift.lock"))
}

func (s *sequence) pick() string { return sequenceInputs[s.random.IntN(len(sequenceInputs))] }

func (s *sequence) step() {
	input, add := s.pick(), []string{"", " --add"}[s.random.IntN(2)]
	syncLine := "sync " + input + ".yaml" + add + toMirror
	switch s.random.IntN(11) {
	case 0, 1:
		s.command(syncLine, add, input)
	case 2:
		s.command("rewrite "+input+".yaml"+toMirror, "", input)
	case 3:
		s.command("save "+input+".yaml --bundle b.tar"+viaUpstream, " --add")
	case 4:
		s.command("load --bundle b.tar --ca-file ca.crt --to $MIRROR/k8s"+add, add, s.bundledInput())
	case 5:
		s.command("secrets", " --add")
	case 6:
		s.command("prune --drop old.lock --keep airlift-out/airlift.lock --yes", " --add")
		s.write("old.lock", s.read("airlift-out/airlift.lock"))
	case 7:
		name := []string{"shop/" + input + ":1", "library/redis:7"}[s.random.IntN(2)]
		s.log = append(s.log, "move "+name)
		s.images.Put(name, tr.Standard(fmt.Sprint(len(s.log))))
	case 8:
		s.deleteFromMirror()
	case 9:
		line := []string{syncLine, "save " + input + ".yaml --bundle b.tar" + viaUpstream}[s.random.IntN(2)]
		s.log = append(s.log, "kill "+line)
		if !s.killAt(1+s.random.Int64N(12), line) && line == syncLine {
			s.inputs = s.manifests() // It ended before that request.
		}
		s.check(false)
	case 10:
		other := s.pick()
		s.log = append(s.log, "add "+input+" and "+other+" at once")
		first, second := s.start("sync --add "+input+".yaml"+toMirror), s.start("sync --add "+other+".yaml"+toMirror)
		first.succeeds()
		second.succeeds()
		s.inputs, s.damaged = append(s.inputs, input, other), false
		s.check(true)
	}
}

// command runs a line that, if it succeeds, leaves the folder with these inputs, or adds them to it.
func (s *sequence) command(line, add string, inputs ...string) {
	before, cmd := s.tree("airlift-out"), s.world.command("airlift", line)
	printed, err := cmd.CombinedOutput()
	s.log = append(s.log, fmt.Sprintf("%s: %v", line, err))
	fills := strings.HasPrefix(line, "sync") || strings.HasPrefix(line, "load")
	switch {
	case err == nil && add == "":
		s.inputs = inputs
	case err == nil:
		s.inputs = append(s.inputs, inputs...)
	case !maps.Equal(before, s.tree("airlift-out")):
		s.t.Errorf("a run that failed has changed the folder:\n%s", printed)
	case !s.damaged && !strings.Contains(string(printed), "never discards"):
		s.t.Errorf("it failed for no reason:\n%s", printed)
	}
	s.damaged = s.damaged && (err != nil || !fills)
	s.check(err == nil && fills)
}

type plainLock struct {
	Images []struct {
		Source   string
		Manifest struct{ Digest string }
	}
	Mirror struct {
		Targets []struct {
			Names  []string
			Digest string
		}
	}
}

func (s *sequence) parseLock(text string) (l plainLock) {
	if err := json.Unmarshal([]byte(text), &l); err != nil || len(l.Images) == 0 {
		s.t.Fatalf("the lock isn't whole: %v", err)
	}
	return l
}

func (s *sequence) manifests() (names []string) {
	for name := range s.tree("airlift-out/manifests") {
		names = append(names, strings.TrimSuffix(name, ".yaml"))
	}
	return slices.Sorted(slices.Values(names))
}

// check compares the folder with its lock and with the mirror, and the bundle with its own lock. Only
// after a run that filled the mirror must the tags agree too, since a killed run may have moved one.
func (s *sequence) check(filled bool) {
	s.inputs = slices.Compact(slices.Sorted(slices.Values(s.inputs)))
	if got := s.manifests(); !slices.Equal(got, s.inputs) {
		s.t.Errorf("the folder has %v, want %v", got, s.inputs)
	}
	var names []string
	for _, target := range s.parseLock(s.read("airlift-out/airlift.lock")).Mirror.Targets {
		names = append(names, target.Names...)
		tagged := strings.TrimPrefix(target.Names[0], s.mirror.Host+"/")
		if filled && s.stored.Tagged(tagged) != target.Digest {
			s.t.Errorf("%s is %q in the mirror, and %s in the lock", tagged, s.stored.Tagged(tagged), target.Digest)
		}
		if !s.damaged {
			s.walk("the mirror", target.Digest, true, s.inMirror(target.Names[0]))
		}
	}
	for _, input := range s.inputs {
		s.file("airlift-out/secrets/secret-"+input+".yaml", "dockerconfigjson")
		for _, m := range regexp.MustCompile(`image: (\S+)`).FindAllStringSubmatch(s.read("airlift-out/manifests/"+input+".yaml"), -1) {
			if !slices.Contains(names, m[1]) {
				s.t.Errorf("%s.yaml names %s, which the lock lacks", input, m[1])
			}
		}
	}
	bundle := s.untar()
	if bundle["airlift.lock"] != s.read("b.tar.lock") {
		s.t.Error("the lock beside the bundle is not the bundle's")
	}
	for _, image := range s.parseLock(bundle["airlift.lock"]).Images {
		s.walk("the bundle", image.Manifest.Digest, true, func(digest string, _ bool) string {
			return bundle["blobs/"+strings.Replace(digest, ":", "/", 1)]
		})
	}
}

// walk hashes a manifest and all below it, and returns their digests.
func (s *sequence) walk(where, digest string, isManifest bool, read func(digest string, isManifest bool) string) []string {
	content := read(digest, isManifest)
	if fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content))) != digest {
		s.t.Errorf("%s lacks %s", where, digest)
		return nil
	}
	type descriptor struct{ Digest string }
	var manifest struct {
		Config            *descriptor
		Layers, Manifests []descriptor
	}
	if isManifest {
		_ = json.Unmarshal([]byte(content), &manifest)
	}
	if manifest.Config != nil {
		manifest.Layers = append(manifest.Layers, *manifest.Config)
	}
	digests := []string{digest}
	for i, child := range slices.Concat(manifest.Manifests, manifest.Layers) {
		digests = append(digests, s.walk(where, child.Digest, i < len(manifest.Manifests), read)...)
	}
	return digests
}

func (s *sequence) repositoryOf(name string) string {
	repository, _, _ := strings.Cut(strings.TrimPrefix(name, s.mirror.Host+"/"), ":")
	return repository
}

func (s *sequence) inMirror(name string) func(digest string, isManifest bool) string {
	return func(digest string, isManifest bool) string {
		kind := map[bool]string{true: "/manifests/", false: "/blobs/"}[isManifest]
		answer := httptest.NewRecorder()
		s.stored.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/v2/"+s.repositoryOf(name)+kind+digest, nil))
		return answer.Body.String()
	}
}

func (s *sequence) deleteFromMirror() {
	if s.damaged {
		return
	}
	targets := s.parseLock(s.read("airlift-out/airlift.lock")).Mirror.Targets
	target := targets[s.random.IntN(len(targets))]
	digests := s.walk("the mirror", target.Digest, true, s.inMirror(target.Names[0]))
	digest := digests[s.random.IntN(len(digests))]
	s.stored.Remove(s.repositoryOf(target.Names[0]), digest)
	s.log, s.damaged = append(s.log, "delete "+digest+" of "+target.Names[0]), true
}

func (s *sequence) untar() map[string]string {
	files := map[string]string{}
	reader := tar.NewReader(strings.NewReader(s.read("b.tar")))
	for header, err := reader.Next(); err == nil; header, err = reader.Next() {
		data, _ := io.ReadAll(reader)
		files[header.Name] = string(data)
	}
	return files
}

func (s *sequence) bundledInput() string {
	files := s.untar()
	at := slices.IndexFunc(sequenceInputs, func(name string) bool { return files["airlift/inputs/manifests/"+name+".yaml"] != "" })
	return sequenceInputs[at]
}
