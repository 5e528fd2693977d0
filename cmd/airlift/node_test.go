package main

import (
	"testing"

	tr "github.com/airlift/airlift/internal/dev/testregistry"
)

func TestANodeGetsOnlyALoginThatWorks(t *testing.T) {
	const install = "node install --root root"
	w := newWorld(t)
	w.write("root/etc/containerd/config.toml", "version = 2\n")
	holds := func(password string) {
		t.Helper()
		w.file("root/etc/containerd/config.toml", `password = "`+password)
		w.file("root/var/lib/kubelet/config.json", `"password": "`+password)
	}
	w.run(0, "sync app.yaml"+toMirror)
	w.upstream.Close()
	w.run(0, install)
	holds("PULLMARK")

	w.guard.SetAccounts(tr.Account{Name: "puller", Password: "rotated"})
	w.env["AIRLIFT_PULL_PASSWORD"] = "mistyped"
	w.run(1, install).err("refused")
	holds("PULLMARK")

	w.env["AIRLIFT_PULL_PASSWORD"] = "rotated"
	w.run(0, install).out("restart containerd")
	holds("rotated")

	// The folder still has the old password, which must not come back.
	w.unset("AIRLIFT_PULL_USERNAME", "AIRLIFT_PULL_PASSWORD")
	w.run(1, install).err("refused the login from airlift-out/node/config.json")
	holds("rotated")
}
