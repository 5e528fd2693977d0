// Command demo runs a real `airlift sync` between two registries on loopback. `make demo` runs it.
package main

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/airlift/airlift/internal/dev/testregistry"
)

//go:embed calico.yaml
var manifest []byte

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: demo PATH-TO-AIRLIFT")
		os.Exit(2)
	}
	if err := run(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(program string) error {
	program, err := filepath.Abs(program)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "airlift-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := errors.Join(
		os.WriteFile(filepath.Join(dir, "calico.yaml"), manifest, 0o644),
		os.WriteFile(filepath.Join(dir, "ca.crt"), testregistry.Identity().CA, 0o644),
	); err != nil {
		return err
	}
	command := func(args ...string) *exec.Cmd {
		cmd := exec.Command(program, args...)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), "DOCKER_CONFIG="+dir, "AIRLIFT_USERNAME=push", "AIRLIFT_PASSWORD=push-password",
			"AIRLIFT_PULL_USERNAME=pull", "AIRLIFT_PULL_PASSWORD=pull-password")
		return cmd
	}
	inputs := []string{"--kubernetes-version", "v1.34.3", "--pod-network-cidr", "192.168.0.0/16", "-f", "calico.yaml"}
	names, err := command(append([]string{"images"}, inputs...)...).Output()
	if err != nil {
		return err
	}
	images := &testregistry.Memory{}
	for _, name := range strings.Fields(string(names)) {
		_, path, _ := strings.Cut(name, "/")
		images.Put(path, testregistry.Standard(name))
	}
	upstream := testregistry.Start(images)
	defer upstream.Close()
	mirror := testregistry.Start(&testregistry.Guard{Next: &testregistry.Memory{}, Accounts: []testregistry.Account{
		{Name: "push", Password: "push-password", CanPush: true}, {Name: "pull", Password: "pull-password"},
	}})
	defer mirror.Close()

	fmt.Printf("The copy is real, but the images are small stand-ins with the real names, and calico.yaml is a sketch.\n"+
		"%s plays the public registries, and %s is the mirror, with TLS and a password.\n", upstream.Host, mirror.Host)
	sync := append(append([]string{"sync"}, inputs...), "--to", mirror.Host+"/k8s", "--ca-file", "ca.crt",
		"--source-mirror", "registry.k8s.io="+upstream.Host, "--source-mirror", "quay.io="+upstream.Host)
	for _, args := range [][]string{sync, {"verify", "--deep"}} {
		fmt.Printf("\n$ airlift %s\n", strings.Join(args, " "))
		cmd := command(args...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		if err := cmd.Run(); err != nil {
			return err
		}
	}
	rewritten, err := os.ReadFile(filepath.Join(dir, "airlift-out", "manifests", "calico.yaml"))
	fmt.Println("\nThe lines that changed in calico.yaml:")
	for line := range strings.Lines(string(rewritten)) {
		if !strings.Contains(string(manifest), "\n"+line) && !strings.HasPrefix(string(manifest), line) {
			fmt.Print("+", line)
		}
	}
	return err
}
