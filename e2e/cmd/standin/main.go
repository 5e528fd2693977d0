// Command standin is the program in the test images whose real programs can't be had offline. It
// does, by the name that it is run under, the least that a cluster needs of each.
package main

import (
	"bytes"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// On a test node, these two plugins are ptp and host-local under Calico's names.
const cniConfig = `{
  "cniVersion": "0.3.1",
  "name": "k8s-pod-network",
  "plugins": [{"type": "calico", "ipam": {"type": "calico-ipam", "subnet": "192.168.%d.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]
}
`

func main() {
	if len(os.Args) == 3 && os.Args[1] == "resolve" {
		resolve(os.Args[2])
		return
	}
	switch filepath.Base(os.Args[0]) {
	case "pause":
		if len(os.Args) > 1 { // Before an upgrade, kubeadm runs it with -v as a Job.
			return
		}
	case "install-cni":
		// Each node takes the subnet that is numbered as its address is.
		address := netip.MustParseAddr(os.Getenv("NODE_IP")).As4()
		place("/host/etc/cni/net.d/10-calico.conflist", fmt.Sprintf(cniConfig, address[3]))
		return
	case "calico-node":
		place("/var/lib/calico/nodename", os.Getenv("NODENAME"))
	case "coredns":
		for _, port := range []string{":8080", ":8181"} { // kubeadm's probes of health and readiness.
			go func() {
				log.Fatal(http.ListenAndServe(port, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
			}()
		}
	case "kube-proxy":
		runRealProxy()
	case "tripwire":
		// A probe must never get here. With the host's network, this would reach the test.
		if resp, err := http.Get(os.Getenv("TRIPWIRE")); err == nil {
			_ = resp.Body.Close()
		}
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, os.Interrupt)
	<-stop
}

// resolve asks the pod's name server until it answers.
func resolve(name string) {
	for ; ; time.Sleep(time.Second) {
		addresses, err := net.LookupHost(name)
		fmt.Println(addresses, err)
		if err == nil {
			return
		}
	}
}

// runRealProxy becomes kube-proxy, if the image has it. It is told to leave the size of the
// connection table alone, which is the host's and not the machine's.
func runRealProxy() {
	const program, config = "/real/kube-proxy", "/config.conf"
	if _, err := os.Stat(program); err != nil {
		return
	}
	text, err := os.ReadFile("/var/lib/kube-proxy/config.conf")
	if err != nil || !bytes.Contains(text, []byte("maxPerCore: null")) {
		log.Fatal("kube-proxy's config is not kubeadm's: ", err)
	}
	place(config, strings.Replace(string(text), "maxPerCore: null", "maxPerCore: 0", 1))
	log.Fatal(syscall.Exec(program, append(os.Args, "--config="+config), os.Environ()))
}

// place keeps the runtime, which watches the folder, from reading half a file.
func place(file, text string) {
	if err := os.WriteFile(file+".new", []byte(text), 0o644); err != nil {
		log.Fatal(err)
	}
	if err := os.Rename(file+".new", file); err != nil {
		log.Fatal(err)
	}
}
