package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	tr "github.com/airlift/airlift/internal/dev/testregistry"
)

const (
	mb         = 1_000_000
	latency    = 50 * time.Millisecond
	streamRate = 10 * mb
	linkRate   = 60 * mb
)

// place is a folder and an environment that reach nothing but loopback.
type place struct {
	b   *testing.B
	dir string
}

func newPlace(b *testing.B) place {
	p := place{b, b.TempDir()}
	p.write("ca.crt", string(tr.Identity().CA))
	return p
}

func (p place) write(name, text string) {
	if err := os.WriteFile(filepath.Join(p.dir, name), []byte(text), 0o600); err != nil {
		p.b.Fatal(err)
	}
}

func (p place) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = p.dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + p.dir, "XDG_RUNTIME_DIR=" + p.dir, "SSL_CERT_FILE=" + filepath.Join(p.dir, "ca.crt"),
		"HTTPS_PROXY=http://127.0.0.1:1", "HTTP_PROXY=http://127.0.0.1:1",
		"_CONTAINERS_ROOTLESS_UID=1000", // skopeo then keeps its blob cache under HOME, even as root.
	}
	cmd.Stdout = &bytes.Buffer{}
	cmd.Stderr = cmd.Stdout
	return cmd
}

func (p place) airlift(args ...string) *exec.Cmd {
	if os.Getenv("AIRLIFT") == "" {
		p.b.Fatal("AIRLIFT must name the built program: run `make bench`")
	}
	return p.command(os.Getenv("AIRLIFT"), args...)
}

func run(cmd *exec.Cmd) error {
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%v: %w\n%s", cmd.Args, err, cmd.Stdout)
	}
	return nil
}

var highWater = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// peakMB runs a command, and returns its peak resident memory. The kernel's own figure at exit would
// include this process's, which the child inherits until it starts the program.
func (p place) peakMB(cmd *exec.Cmd) float64 {
	peak, err := p.watch(cmd)
	if err != nil {
		p.b.Fatalf("%v\n%s", err, cmd.Stdout)
	}
	return peak
}

// watch is peakMB for a command that may fail.
func (p place) watch(cmd *exec.Cmd) (peak float64, _ error) {
	if err := cmd.Start(); err != nil {
		p.b.Fatal(err)
	}
	done := make(chan error)
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case err := <-done:
			return peak, err
		case <-time.After(5 * time.Millisecond):
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
			if m := highWater.FindSubmatch(status); m != nil {
				kB, _ := strconv.ParseFloat(string(m[1]), 64)
				peak = max(peak, kB*1024/mb)
			}
		}
	}
}
