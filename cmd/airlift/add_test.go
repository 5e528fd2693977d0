package main

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	tr "github.com/airlift/airlift/internal/dev/testregistry"
)

const metricsManifest = `apiVersion: v1
kind: Pod
metadata: {name: metrics, namespace: monitoring}
spec:
  containers:
    - {name: metrics, image: "quay.io/tools/metrics:1"}
    - {name: cache, image: "redis:7"}
`

const fullInstall = "app.yaml --kubernetes-version v1.34.3"

// newInstalledWorld has synced kubeadm's seven images and the shop's two.
func newInstalledWorld(t *testing.T, flags string) *world {
	w := newWorld(t)
	w.addKubeadmImages("v1.34.3")
	w.write("metrics.yaml", metricsManifest)
	w.images.Put("tools/metrics:1", tr.Standard("metrics"))
	w.run(0, "sync "+fullInstall+" "+flags+toMirror)
	return w
}

// holds checks the lock's number of images, and that it has the named ones, or with ! lacks them.
func (w *world) holds(file string, count int, names ...string) {
	w.t.Helper()
	var sources []string
	for _, image := range w.lock(file).Images {
		sources = append(sources, image.Source.String())
	}
	output{w: w}.match(file, strings.Join(sources, "\n"), names)
	if len(sources) != count {
		w.t.Errorf("%s has %d images, want %d: %v", file, len(sources), count, sources)
	}
}

func (w *world) holdsBoth() {
	w.t.Helper()
	w.holds("airlift-out/airlift.lock", 10, "kube-apiserver", "shop/web", "tools/metrics")
	w.file("airlift-out/airlift.lock", `"sandbox": ".*/pause:`, `(?s)"secretNamespaces": \[\s+"monitoring",\s+"shop"\s+\]`)
	w.file("airlift-out/INSTALL.md", `(?s)kubeadm init --config kubeadm.yaml.*manifests/app.yaml.*manifests/metrics.yaml`)
	for _, name := range []string{"kubeadm.yaml", "manifests/app.yaml", "manifests/metrics.yaml"} {
		w.file("airlift-out/"+name, w.mirror.Host)
	}
	w.file("airlift-out/secrets/secret-shop.yaml", "airlift-pull")
	w.file("airlift-out/secrets/secret-monitoring.yaml", "airlift-pull")
}

func TestAddKeepsAllThatTheFolderHolds(t *testing.T) {
	for _, command := range []string{"sync", "load", "rewrite"} {
		t.Run(command, func(t *testing.T) {
			w := newInstalledWorld(t, "")
			w.run(0, "save metrics.yaml --bundle metrics.tar"+viaUpstream)
			// The earlier inputs, their sources and the pull login are all gone.
			_ = os.Remove(w.path("app.yaml"))
			w.images.Remove("shop/web", tr.Standard("web").Digest)
			w.unset("AIRLIFT_PULL_USERNAME", "AIRLIFT_PULL_PASSWORD")
			w.upstream.Reset()
			line := command + " --add metrics.yaml" + viaUpstream
			if command == "load" {
				line = "load --add --bundle metrics.tar"
			}
			w.run(0, line).err("!drops").out("apply .*metrics.yaml", "apply .*secrets", "!app.yaml", "!kubeadm init", "!^gone")
			w.holdsBoth()
			if asked := slices.Concat(w.upstream.Requests("", "shop/web"), w.upstream.Requests("", "kube-")); asked != nil {
				t.Errorf("the source was asked for kept images: %v", asked)
			}
			if command == "rewrite" {
				w.run(1, "verify").err("tools/metrics")
				w.run(0, "sync --add --image redis:7"+viaUpstream)
			}
			w.run(0, "verify --deep").out("10 of 10")
		})
	}
}

func TestAddedInputReplacesItsEarlierSelf(t *testing.T) {
	w := newInstalledWorld(t, "--image quay.io/tools/metrics:1")
	w.images.Put("shop/web:2", tr.Standard("web 2"))
	w.images.Put("tools/other:1", tr.Standard("other"))
	w.write("newer/app.yaml", strings.ReplaceAll(appManifest, "web:1", "web:2"))
	w.run(0, "sync --add newer/app.yaml --image quay.io/tools/other:1"+viaUpstream).out("^gone +quay.io/shop/web:1")
	w.holds("airlift-out/airlift.lock", 11, "web:2", "!web:1", "tools/metrics", "tools/other")
	w.file("airlift-out/manifests/app.yaml", "web:2")

	// The cluster still runs the older Kubernetes.
	w.addKubeadmImages("v1.34.4")
	w.run(0, "sync --add --kubernetes-version v1.34.4"+viaUpstream).out("^  kubeadm upgrade apply v1.34.4", "node install", "!^  kubeadm init")
	w.file("airlift-out/airlift.lock", "kube-apiserver:v1.34.3", "kube-apiserver:v1.34.4")
	w.file("airlift-out/kubeadm.yaml", "v1.34.4")
	w.run(0, "verify")
}

func TestAddRefusesWhatWouldBreakKeptManifests(t *testing.T) {
	w := newInstalledWorld(t, "--lock site.lock")
	before := w.tree("airlift-out")
	const add = "sync --add metrics.yaml" + viaUpstream
	w.run(2, add+"--lock site.lock --to $MIRROR/other").err("another --to")
	w.run(2, add+"--lock site.lock --layout flat").err("another --to")
	w.run(2, add+"--lock site.lock --secret-name other").err("name the secret airlift-pull")
	w.run(2, add+"--to $MIRROR/k8s").err("needs the lock")
	w.images.Put("shop/web:1", tr.Standard("another team's"))
	w.run(2, "sync --add --lock site.lock --image docker.io/shop/web:1 --on-tag-moved update"+viaUpstream).err("would both be")
	if !maps.Equal(before, w.tree("airlift-out")) {
		t.Error("the folder has changed")
	}
}

func TestAddLeavesADigestThatAKeptManifestPins(t *testing.T) {
	w := newInstalledWorld(t, "--pin")
	w.images.Put("library/redis:7", tr.Standard("newer redis"))
	w.run(0, "sync --add metrics.yaml"+viaUpstream).err("redis:7 stays at its digest")
	w.file("airlift-out/airlift.lock", tr.Standard("redis").Digest, "!"+tr.Standard("newer redis").Digest)
	w.run(0, "verify")
}

func TestAddToAFolderThatHasNoRecord(t *testing.T) {
	w := newInstalledWorld(t, "")
	// The first release wrote neither of these.
	_ = os.Remove(w.path("airlift-out/.airlift-inputs"))
	_ = os.Remove(w.path("airlift-out/INSTALL.md"))
	for range 2 {
		w.run(0, "sync --add metrics.yaml"+viaUpstream)
		w.holdsBoth()
	}
}

func TestReplacingRunKeepsTheEarlierFolder(t *testing.T) {
	for _, command := range []string{"sync", "rewrite"} {
		t.Run(command, func(t *testing.T) {
			w := newWorld(t)
			w.addKubeadmImages("v1.34.3")
			w.write("metrics.yaml", metricsManifest)
			w.images.Put("tools/metrics:1", tr.Standard("metrics"))
			w.run(0, command+" "+fullInstall+toMirror)
			before := w.tree("airlift-out")
			w.run(2, command+" metrics.yaml --strict"+toMirror).err("would drop kubeadm's images, app.yaml", "--add")
			if !maps.Equal(before, w.tree("airlift-out")) {
				t.Error("--strict changed the folder")
			}

			result := w.run(0, command+" metrics.yaml"+toMirror).err("drops kubeadm's images, app.yaml")
			w.holds("airlift-out/airlift.lock", 2)
			w.lacks("airlift-out/kubeadm.yaml", "airlift-out/manifests/app.yaml")
			for name, text := range w.tree("airlift-out/earlier") {
				if strings.Contains(name, "secret") || strings.Contains(text, "PULLMARK") || strings.Contains(text, "auths") {
					t.Errorf("the earlier copy has %s", name)
				}
			}
			w.run(0, command+" metrics.yaml"+toMirror).err("!drops")

			_, printed, _ := strings.Cut(result.stderr, "To have both, run:\n")
			printed, _, _ = strings.Cut(strings.TrimSpace(printed), "\n")
			w.upstream.Close()
			w.run(0, strings.TrimPrefix(printed, "airlift ")).err("!drops")
			w.holdsBoth()
		})
	}
}

func TestAddAfterTheLockHasMovedOn(t *testing.T) {
	newer := tr.Standard("newer web")
	moveOn := func(t *testing.T, flags string) *world {
		w := newInstalledWorld(t, flags)
		w.images.Put("shop/web:1", newer)
		w.run(0, "lock "+fullInstall+viaUpstream+flags).out("^moved").err("!drops")
		return w
	}
	t.Run("by tag", func(t *testing.T) {
		w := moveOn(t, "")
		w.run(0, "sync --add metrics.yaml"+viaUpstream).err("!another team's")
		w.holdsBoth()
		if got := w.stored.Tagged("k8s/shop/web:1"); got != newer.Digest {
			t.Errorf("the mirror has %s, and the lock %s", got, newer.Digest)
		}
	})
	t.Run("pinned", func(t *testing.T) {
		w := moveOn(t, "--pin")
		w.run(2, "sync --add metrics.yaml"+viaUpstream).err("app.yaml pins " + tr.Standard("web").Digest)
		w.run(0, "sync --add --pin app.yaml metrics.yaml"+viaUpstream)
		w.file("airlift-out/manifests/app.yaml", newer.Digest)
	})
	t.Run("with no record", func(t *testing.T) {
		w := moveOn(t, "--pin")
		_ = os.Remove(w.path("airlift-out/.airlift-inputs"))
		w.run(2, "sync --add metrics.yaml"+viaUpstream).err("lock has changed since")
	})
}

func TestLockSaysWhenItLosesAnInputOfTheFolder(t *testing.T) {
	w := newInstalledWorld(t, "")
	w.run(2, "lock metrics.yaml --strict"+viaUpstream).err("drops the images of .*app.yaml")
	w.run(0, "lock metrics.yaml"+viaUpstream).err("drops the images of .*app.yaml", "kubeadm.yaml")
	w.run(0, "lock metrics.yaml"+viaUpstream).err("!drops")
	w.run(0, "secrets").out("shop", "monitoring")
	w.run(2, "sync metrics.yaml --strict"+toMirror).err("would drop kubeadm's images, app.yaml")
	w.run(0, "sync --add metrics.yaml"+viaUpstream)
	w.holdsBoth()
}

func TestUpgradeThatWasLockedFirstIsStillAnUpgrade(t *testing.T) {
	w := newInstalledWorld(t, "")
	w.addKubeadmImages("v1.34.4")
	const inputs = "app.yaml --kubernetes-version v1.34.4"
	w.run(0, "lock "+inputs+viaUpstream)
	w.run(0, "sync --locked "+inputs+toMirror).out("^  kubeadm upgrade apply v1.34.4")
}

func TestRejoinRefusesAnOlderPin(t *testing.T) {
	w := newInstalledWorld(t, "--pin")
	w.images.Put("library/redis:7", tr.Standard("newer redis"))
	printed := w.run(0, "sync metrics.yaml --pin"+toMirror).stderr
	rejoin := regexp.MustCompile(`sync --add-folder \S+`).FindString(printed)
	w.run(2, rejoin).err("app.yaml pins "+tr.Standard("redis").Digest, "Give that input again")
	w.run(0, rejoin+" --pin app.yaml"+viaUpstream).out("!kubeadm init")
	w.holdsBoth()
}

func TestAnotherProjectsFileOfTheSameNameIsNotReplacedInSilence(t *testing.T) {
	w := newInstalledWorld(t, "")
	w.write("other/app.yaml", strings.ReplaceAll(metricsManifest, "redis:7", "quay.io/tools/metrics:1"))
	w.run(2, "sync --add other/app.yaml --strict"+viaUpstream).err("the earlier app.yaml", "another name")
	w.run(0, "sync --add other/app.yaml"+viaUpstream).err("drops the earlier app.yaml", "airlift-out/earlier/")

	w.run(0, "sync --out two app.yaml other/app.yaml"+toMirror)
	w.run(0, "sync --out two --add other/app.yaml"+viaUpstream).err("other-app.yaml stays, and may be an earlier version of app.yaml")
}

func TestNamedImagesDoNotLeaveInSilence(t *testing.T) {
	w := newWorld(t)
	w.images.Put("library/redis:8", tr.Standard("redis 8"))
	w.run(0, "sync --image redis:7"+toMirror)
	w.run(0, "sync --image redis:8 --strict"+toMirror).err("!drops")
	w.run(0, "sync --image quay.io/shop/web:1"+toMirror).err("drops the images of --image")
	w.run(0, "sync app.yaml --strict"+toMirror).err("!drops")
}

func TestAddRemembersASettledSuspect(t *testing.T) {
	const script = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: setup}\ndata:\n  run.sh: crictl pull quay.io/tools/metrics:"
	w := newInstalledWorld(t, "")
	w.write("setup.yaml", script+"1\n")
	w.run(2, "sync --add setup.yaml --strict"+viaUpstream).err("quay.io/tools/metrics:1")
	w.run(0, "sync --add setup.yaml --strict --image quay.io/tools/metrics:1"+viaUpstream)
	w.run(0, "sync --add setup.yaml --strict"+viaUpstream).out("is up to date")

	w.write("setup.yaml", script+"2\n")
	w.run(2, "sync --add setup.yaml --strict"+viaUpstream).err("quay.io/tools/metrics:2")
}
