package main

import (
	"bufio"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	tr "github.com/airlift/airlift/internal/dev/testregistry"
)

// withMounts runs a script in a mount namespace of its own.
func (w *world) withMounts(code int, script string) output {
	w.t.Helper()
	err := exec.Command("unshare", "--map-root-user", "--mount", "true").Run()
	if err != nil && os.Getenv("CI") != "true" {
		w.t.Skip("this needs user namespaces")
	}
	command := w.command("unshare", "--map-root-user --mount sh -ec")
	command.Args = append(command.Args, script)
	return w.finish(code, command)
}

// awaitFiles waits until that many files match the pattern.
func (w *world) awaitFiles(pattern string, count int) {
	w.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if matches, _ := filepath.Glob(w.path(pattern)); len(matches) == count {
			return
		}
	}
	w.t.Fatalf("%s never matched %d files", pattern, count)
}

func TestASecondRunWaitsForTheNodeAndAKillFreesIt(t *testing.T) {
	w := newWorld(t)
	w.run(0, "sync app.yaml"+toMirror)
	w.run(0, "node install --root .")
	// The next install stops where it first runs containerd.
	w.write("etc/containerd/config.toml", "")
	w.write("usr/bin/containerd", "#!/bin/sh\ntouch "+w.path("started")+"\nwhile kill -0 $PPID; do sleep 0.1; done\n")
	first, second := w.command("airlift", "node install --root ."), w.command("airlift", "node uninstall --root .")
	if err := first.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = first.Process.Kill() })
	w.awaitFiles("started", 1)

	stderr, _ := second.StderrPipe()
	if err := second.Start(); err != nil {
		t.Fatal(err)
	}
	if line, _ := bufio.NewReader(stderr).ReadString('\n'); !strings.HasPrefix(line, "Waiting for another airlift") {
		t.Fatalf("the second run said %q", line)
	}
	w.file("var/lib/kubelet/config.json", "PULLMARK")
	_ = first.Process.Kill()
	_ = first.Wait()
	if err := second.Wait(); err != nil {
		t.Fatal(err)
	}
	w.lacks("var/lib/kubelet/config.json", "run/airlift-node.lock")
}

// Each pass has one more page of room, so the disk fills at every write in turn.
func TestAFullDiskChangesAllOfANodesFilesOrNone(t *testing.T) {
	w := newWorld(t)
	w.run(0, "sync app.yaml"+toMirror)
	w.unset("AIRLIFT_PULL_USERNAME", "AIRLIFT_PULL_PASSWORD")
	w.write("stock/etc/containerd/config.toml", "version = 2\n"+strings.Repeat("# Ours.\n", 600))
	w.withMounts(0, `mkdir root
		for pages in $(seq 2 60); do
			mount -t tmpfs -o nr_blocks=$pages tmpfs root
			cp -a stock/. root
			airlift node install --root root && exec grep -q PULLMARK root/etc/containerd/config.toml
			diff -r stock root
			umount root
		done
		exit 1`).err("no space left")
}

func TestNoPasswordOutlivesAKilledInstall(t *testing.T) {
	w := newWorld(t)
	w.run(0, "sync app.yaml"+toMirror)
	w.write("bin/systemctl", "#!/bin/sh\n[ $1 != restart ] || kill -9 $PPID\n")
	w.write("node/config.toml", "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.registry]\nconfig_path = '"+w.path("node/certs.d")+"'\n")
	w.write("node/lib/keep", "")
	// This is a live node, whose every file lies in node/.
	const live = `mount --bind node/lib /var/lib; mount -t tmpfs tmpfs /run; PATH=$PWD/bin:$PATH
		install="airlift node install --runtime containerd --containerd-config $PWD/node/config.toml"; `
	before := w.tree("node")
	w.withMounts(0, live+"$install --no-restart")
	w.guard.SetAccounts(tr.Account{Name: "puller", Password: "rotated"})
	w.env["AIRLIFT_PULL_PASSWORD"] = "rotated"

	const killed = "! $install; find node -name '*.tmp' | grep -q .; "
	w.withMounts(0, live+killed+"! grep -r PULLMARK node")
	w.withMounts(0, live+"$install --no-restart; ! find node -name '*.tmp' | grep .")

	w.withMounts(0, live+killed+"airlift node uninstall --no-restart")
	if after := w.tree("node"); !maps.Equal(before, after) {
		t.Errorf("the uninstall left %v", after)
	}
}

func TestAReadOnlyConfigGetsCommandsThatWork(t *testing.T) {
	w := newWorld(t)
	w.run(0, "sync app.yaml"+toMirror)
	w.write("root/usr/share/containerd/config.toml", "version = 2\noom_score = -999\n")
	w.write("root/usr/lib/systemd/system/containerd.service",
		"[Service]\nEnvironment=CONTAINERD_CONFIG=/usr/share/containerd/config.toml\nExecStart=/usr/bin/containerd --config ${CONTAINERD_CONFIG}\n")
	const install = "mount --bind -o ro root/usr root/usr; airlift node install --root root"
	_, commands, _ := strings.Cut(w.withMounts(2, install).err("read-only").stderr, "run this again:\n")
	w.lacks("root/etc", "root/var")

	inTree := strings.NewReplacer(" /", " root/", "systemctl", "true")
	w.withMounts(0, inTree.Replace(commands)+install)
	w.file("root/etc/containerd/config.toml", "oom_score", "PULLMARK")
}

func TestTheCRISocketReachesKubeadmAndTheNode(t *testing.T) {
	w := newWorld(t)
	kubeadm := tr.Program(t, "kubeadm")
	const rewrite = "rewrite --kubernetes-version v1.34.3 --to $MIRROR --ca-file ca.crt"
	w.write("root/etc/containerd/config.toml", "")
	w.write("root/lib/systemd/system/cri-docker.service", "[Service]\nExecStart=/usr/bin/cri-dockerd\n")
	w.run(0, rewrite)
	w.run(0, "node install --root root --dry-run").err("--cri-socket unix:///run/cri-dockerd.sock")

	w.run(2, rewrite+" --cri-socket cri-dockerd").err("--cri-socket")
	w.run(0, rewrite+" --cri-socket /run/cri-dockerd.sock")
	w.run(0, "node install --root root --dry-run").err("!--cri-socket")
	w.finish(0, w.command(kubeadm, "config migrate --old-config airlift-out/kubeadm.yaml")).out("criSocket: unix:///run/cri-dockerd.sock")
}
