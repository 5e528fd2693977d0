package testregistry

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Program returns the path of a real program. Without it the test is skipped, or in CI fails.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatalf("%s is not installed", name)
	}
	if err != nil {
		t.Skipf("%s is not installed", name)
	}
	return path
}

// Real is the distribution project's registry, as Debian packages it, on plain HTTP. As a handler,
// it is a proxy for it, so that a Server can add TLS and faults.
type Real struct {
	http.Handler
	Host    string
	storage string
	config  string
	command *exec.Cmd
}

// StartReal starts an empty one, which ends with the test.
func StartReal(t testing.TB) *Real {
	t.Helper()
	program, dir := Program(t, "docker-registry"), t.TempDir()
	r := &Real{storage: filepath.Join(dir, "storage"), config: filepath.Join(dir, "config.yml")}
	t.Cleanup(r.Stop)
	// Another process may take the port between our look and the registry's start.
	for range 5 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		r.Host = listener.Addr().String()
		_ = listener.Close()
		settings := fmt.Sprintf("version: 0.1\nlog: {level: error, accesslog: {disabled: true}}\nhttp: {addr: %q, relativeurls: true}\n"+
			"storage: {filesystem: {rootdirectory: %q}, delete: {enabled: true}}\n", r.Host, r.storage)
		if err := os.WriteFile(r.config, []byte(settings), 0o600); err != nil {
			t.Fatal(err)
		}
		r.command = exec.Command(program, "serve", r.config)
		if err := r.command.Start(); err != nil {
			t.Fatal(err)
		}
		if r.answers() {
			proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: r.Host})
			proxy.ErrorLog = log.New(io.Discard, "", 0)
			proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 256, IdleConnTimeout: time.Minute}
			r.Handler = proxy
			return r
		}
		r.Stop()
	}
	t.Fatal("docker-registry didn't start")
	return nil
}

func (r *Real) answers() bool {
	for range 500 {
		if response, err := http.Get("http://" + r.Host + "/v2/"); err == nil {
			_ = response.Body.Close()
			return response.Header.Get("Docker-Distribution-Api-Version") != ""
		}
		time.Sleep(20 * time.Millisecond)
	}
	return false
}

// Stop ends the registry, and frees its storage.
func (r *Real) Stop() {
	if r.command != nil && r.command.Process != nil {
		_ = r.command.Process.Kill()
		_ = r.command.Wait()
	}
	_ = os.RemoveAll(r.storage)
}

// BlobFile returns where the registry keeps a blob.
func (r *Real) BlobFile(digest string) string {
	sum := strings.TrimPrefix(digest, "sha256:")
	return filepath.Join(r.storage, "docker/registry/v2/blobs/sha256", sum[:2], sum, "data")
}

// CollectGarbage runs the registry's own collector.
func (r *Real) CollectGarbage(t testing.TB) {
	t.Helper()
	if output, err := exec.Command(r.command.Path, "garbage-collect", r.config).CombinedOutput(); err != nil {
		t.Fatalf("garbage-collect: %v\n%s", err, output)
	}
}
