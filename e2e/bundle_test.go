//go:build linux

package e2e

import (
	"fmt"
	"testing"

	"github.com/airlift/airlift/e2e/internal/machine"
)

var clusterInputs = fmt.Sprintf("--kubernetes-version %s --pod-network-cidr %s -f calico.yaml", newVersion, podNetwork)

// TestAirGapThroughLoad carries a bundle, in parts, to a site that has a registry. Its cluster runs
// on containerd 2.x, and has the real kube-proxy and CoreDNS.
func TestAirGapThroughLoad(t *testing.T) {
	s := newSite(t)
	s.withServices = true
	s.startUpstream(newVersion)
	s.startBasicMirror()
	desk, node := s.desk, s.addNode(newVersion)
	node.installContainerd2()
	toMirror := fmt.Sprintf("--to %s --ca-file ca.crt", mirrorRoot)

	s.step("the commands that load prints bring up a cluster", func(*testing.T) {
		desk.run("mkdir disk; airlift save %s --bundle disk/site.tar --split 30MB", clusterInputs)
		s.stopUpstream()
		desk.run("rm calico.yaml; cd disk; test $(ls | wc -l) -gt 3; sha256sum -c *sha256*; airlift verify --bundle site.tar")
		commands := desk.run("%s airlift load --bundle disk/site.tar %s", reader.forPulls(), toMirror).next()
		desk.send("airlift-out", node)
		node.install(commands)
		node.verifyCluster()
	})

	s.step("a pod resolves kubernetes.default through the cluster's DNS address", func(*testing.T) {
		node.run("kubectl get nodes -o wide").says("containerd://2.")
		node.run("kubectl -n kube-system logs deployment/coredns").says("CoreDNS-1.")
		node.run(`kubectl run lookup --restart Never --image %s/calico/cni:v3.11.2 --overrides '{"spec":{"nodeName":"node1"}}' \
			-- resolve kubernetes.default`, mirrorRoot)
		node.await("kubectl logs lookup | grep -F '[10.96.0.1]'")
		node.run("kubectl delete pod lookup; airlift node check; airlift doctor --node --cluster").omits("not confirmed")
	})

	s.step("on a node, one command also sets it up, applies the secrets and verifies", func(*testing.T) {
		desk.send("disk", node)
		desk.send("ca.crt", node)
		node.run("airlift node uninstall; kubectl -n kube-system delete secret airlift-pull")
		node.run("%s airlift load --bundle disk/site.tar %s --out again --node --cluster", reader.forPulls(), toMirror).
			says("are set up for", "Applied the secret", " 0 failed")
	})

	s.step("an Installation is applied again after its operator has filled in the pool", func(*testing.T) {
		node.write("installation.yaml", readFile("testdata/installation.yaml"))
		next := node.run("airlift rewrite installation.yaml --image calico/node:v3.32.1 --out operator %s", toMirror).next()
		const apply = "airlift() { true; }\n%s"
		node.run(apply, next)
		node.run(`kubectl patch installation default --field-manager operator --type json \
			--patch '[{"op": "add", "path": "/spec/calicoNetwork/ipPools/0/blockSize", "value": 26}]'`)
		node.try("kubectl apply --server-side -f operator/manifests").exits(1).says("conflict")
		node.run(apply, next)
	})

	s.step("sync writes the same folder", func(*testing.T) {
		desk.write("calico.yaml", readFile("testdata/calico.yaml"))
		desk.run("systemctl start upstream; %s airlift sync %s %s --out synced", reader.forPulls(), clusterInputs, toMirror)
		desk.run("diff -rq airlift-out synced")
	})
}

// TestAirGapThroughServe brings up a cluster at a site that has no registry.
func TestAirGapThroughServe(t *testing.T) {
	s := newSite(t)
	s.startUpstream(newVersion)
	desk, node := s.desk, s.addNode(newVersion)
	const source, served = "docker.io/calico/node:v3.11.2", mirrorRoot + "/calico/node:v3.11.2"
	digest := desk.run("crane digest %s", source).Stdout[:len("sha256:")+64]
	desk.run("airlift save %s --bundle site.tar", clusterInputs)
	s.stopUpstream()
	// skopeo checks every blob against its digest as it copies.
	const skopeoCopy = `skopeo --insecure-policy --tmpdir "$PWD" copy --all --preserve-digests %s dir:%[2]s; skopeo manifest-digest %[2]s/manifest.json`

	s.step("skopeo reads an image from the bundle", func(*testing.T) {
		desk.run(skopeoCopy, "oci-archive:site.tar:"+source, "from-bundle").says(digest)
	})

	s.step("the commands that serve prints bring up a cluster", func(*testing.T) {
		check(desk.Define(machine.Unit{
			Name:   "serve",
			Script: fmt.Sprintf("%s exec airlift serve --bundle site.tar --listen %s:10000 --to %s > serve.out", reader.forPulls(), mirrorIP, mirrorRoot),
			Ready:  "grep -q ^Serving serve.out",
		}))
		desk.run("systemctl start serve")
		commands := desk.run("cat serve.out").next()
		desk.send("airlift-out", node)
		node.install(commands)
		node.verifyCluster()
	})

	s.step("skopeo, crane and containerd pull from it, with the login and not without", func(*testing.T) {
		desk.run("cp airlift-out/node/ca.crt ca.crt")
		desk.try("%s digest %s", crane, served).exits(1).says("UNAUTHORIZED")
		desk.dockerLogin(reader)
		desk.run("SSL_CERT_FILE=ca.crt "+skopeoCopy, "docker://"+served, "from-serve").says(digest)
		desk.run("%[1]s validate --remote %[2]s; %[1]s digest %[2]s", crane, served).says("PASS", digest)
		desk.run("%s ls %s/calico/node", crane, mirrorRoot).says("v3.11.2")
		// A namespace of its own has none of the cluster's images.
		node.run("ctr -n other images pull --all-platforms --tlscacert airlift-out/node/ca.crt --user %s %s",
			quote(reader.user+":"+reader.password), served).says(digest)
	})

	s.step("it shuts down cleanly", func(*testing.T) {
		desk.run("systemctl stop serve; cat ../serve.log").says("serve ended: exit status 0")
	})
}
