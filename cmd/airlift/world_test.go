package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	tr "github.com/airlift/airlift/internal/dev/testregistry"
	"github.com/airlift/airlift/internal/lock"
)

// The test program is also `airlift`, on PATH.
func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"airlift": main}) }

// The passwords are marked, so that a leak can be searched for, and hold all that quoting gets wrong.
const (
	pushPassword = `PUSHMARK$HOME:"it's"\ é`
	pullPassword = `PULLMARK$(id):"it's"\ ü`
)

const appManifest = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  template:
    spec:
      containers:
        - name: web
          image: quay.io/shop/web:1
        - name: cache
          image: redis:7
`

// world is a folder, an upstream that stands for the public registries, and a mirror with a password.
type world struct {
	t                *testing.T
	dir              string
	env              map[string]string
	images, stored   *tr.Memory
	upstream, mirror *tr.Server
	guard            *tr.Guard
	// printed is all the output so far.
	printed bytes.Buffer
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	return startWorld(t, t.TempDir())
}

func startWorld(t *testing.T, dir string) *world {
	w := &world{t: t, dir: dir, images: &tr.Memory{}, stored: &tr.Memory{}}
	w.guard = &tr.Guard{Next: w.stored, Accounts: []tr.Account{{Name: "robot$push", Password: pushPassword, CanPush: true}, {Name: "puller", Password: pullPassword}}}
	w.upstream, w.mirror = tr.Start(w.images), tr.Start(w.guard)
	t.Cleanup(w.upstream.Close)
	t.Cleanup(w.mirror.Close)
	home := t.TempDir()
	w.env = map[string]string{
		"HOME": home, "DOCKER_CONFIG": filepath.Join(home, "docker"), "XDG_RUNTIME_DIR": filepath.Join(home, "run"), "PATH": os.Getenv("PATH"),
		// Go never sends loopback through a proxy, so this seals off every other address.
		"HTTPS_PROXY": "http://127.0.0.1:1", "HTTP_PROXY": "http://127.0.0.1:1",
		"AIRLIFT_USERNAME": "robot$push", "AIRLIFT_PASSWORD": pushPassword, "AIRLIFT_PULL_USERNAME": "puller", "AIRLIFT_PULL_PASSWORD": pullPassword,
		// Otherwise each run under -race ends with a pause of a second.
		"GORACE": "atexit_sleep_ms=0 " + os.Getenv("GORACE"),
		"MIRROR": w.mirror.Host, "UPSTREAM": w.upstream.Host,
	}
	w.write("ca.crt", string(tr.Identity().CA))
	w.write("app.yaml", appManifest)
	w.images.Put("shop/web:1", tr.Standard("web"))
	w.images.Put("library/redis:7", tr.Standard("redis"))
	return w
}

// The flags that reach the upstream, and those that also reach the mirror.
const (
	viaUpstream = " --ca-file ca.crt --source-mirror quay.io=$UPSTREAM --source-mirror docker.io=$UPSTREAM --source-mirror registry.k8s.io=$UPSTREAM "
	toMirror    = viaUpstream + " --to $MIRROR/k8s "
)

func (w *world) path(name string) string { return filepath.Join(w.dir, name) }

func (w *world) write(name, text string) {
	w.t.Helper()
	if !filepath.IsAbs(name) {
		name = w.path(name)
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		w.t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(text), 0o755); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) read(name string) string {
	w.t.Helper()
	data, err := os.ReadFile(w.path(name))
	if err != nil {
		w.t.Fatal(err)
	}
	return string(data)
}

func (w *world) lacks(names ...string) {
	w.t.Helper()
	for _, name := range names {
		if _, err := os.Lstat(w.path(name)); err == nil {
			w.t.Errorf("%s exists", name)
		}
	}
}

func (w *world) lock(name string) *lock.Lock {
	w.t.Helper()
	l, err := lock.Read(w.path(name))
	if err != nil {
		w.t.Fatal(err)
	}
	return l
}

// tree returns every file below a folder.
func (w *world) tree(dir string) map[string]string {
	files := map[string]string{}
	_ = fs.WalkDir(os.DirFS(w.path(dir)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files[name] = w.read(filepath.Join(dir, name))
		}
		return nil
	})
	return files
}

func (w *world) unset(names ...string) {
	for _, name := range names {
		delete(w.env, name)
	}
}

func (w *world) expand(text string) string {
	return os.Expand(text, func(name string) string { return w.env[name] })
}

// handOver tells the race detector that what a test has set on its stand-in servers comes before the
// requests of the program that it starts next. The detector can't see through exec, but it does
// order a write to any file before a later read from any socket.
func (w *world) handOver() {
	if err := os.WriteFile(os.DevNull, []byte("\n"), 0o600); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) command(program, line string) *exec.Cmd {
	w.handOver()
	cmd := exec.Command(program, strings.Fields(w.expand(line))...)
	cmd.Dir = w.dir
	for name, value := range w.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

type output struct {
	w              *world
	stdout, stderr string
}

// run runs airlift, which must exit with code.
func (w *world) run(code int, line string, stdin ...string) output {
	w.t.Helper()
	cmd := w.command("airlift", line)
	cmd.Stdin = strings.NewReader(strings.Join(stdin, ""))
	return w.finish(code, cmd)
}

func (w *world) finish(code int, cmd *exec.Cmd) output {
	w.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	fmt.Fprint(&w.printed, &stdout, &stderr)
	if cmd.ProcessState == nil || cmd.ProcessState.ExitCode() != code {
		w.t.Fatalf("%v: %v, want exit %d\n%s%s", cmd.Args, err, code, &stderr, &stdout)
	}
	if testing.Verbose() {
		w.t.Logf("$ %s\n%s%s", strings.Join(cmd.Args, " "), &stderr, &stdout)
	}
	return output{w, stdout.String(), stderr.String()}
}

func (o output) match(stream, text string, patterns []string) output {
	o.w.t.Helper()
	for _, pattern := range patterns {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if regexp.MustCompile("(?m)"+pattern).MatchString(text) == negated {
			o.w.t.Errorf("%s matches %q: %t\n%s", stream, pattern, negated, text)
		}
	}
	return o
}

// out and err check stdout and stderr against patterns. One that starts with ! must not match.
func (o output) out(patterns ...string) output {
	o.w.t.Helper()
	return o.match("stdout", o.stdout, patterns)
}

func (o output) err(patterns ...string) output {
	o.w.t.Helper()
	return o.match("stderr", o.stderr, patterns)
}

func (w *world) file(name string, patterns ...string) {
	w.t.Helper()
	output{w: w}.match(name, w.read(name), patterns)
}

func (o output) json() (document map[string]any) {
	o.w.t.Helper()
	if err := json.Unmarshal([]byte(o.stdout), &document); err != nil {
		o.w.t.Fatalf("stdout isn't one JSON document: %v\n%s", err, o.stdout)
	}
	return document
}

// useReal puts the real registry behind the mirror's address.
func (w *world) useReal() { w.guard.Next = tr.StartReal(w.t) }

func (w *world) addKubeadmImages(version string) {
	w.t.Helper()
	for name := range strings.FieldsSeq(w.run(0, "images --kubernetes-version "+version).stdout) {
		_, path, _ := strings.Cut(name, "/")
		w.images.Put(path, tr.Standard(path))
	}
}

func (w *world) wroteNothingToMirror() {
	w.t.Helper()
	for _, request := range w.mirror.Requests("", "/v2/") {
		if request.Method != http.MethodGet && request.Method != http.MethodHead {
			w.t.Errorf("the mirror got %s %s", request.Method, request.Path)
		}
	}
}

// TestScripts runs the stories in testdata/script. Each has a world, and these commands:
//
//	exits CODE ARGS...     runs airlift
//	configure ARGS...      writes an airlift.yaml for the upstream and the mirror
//	upstream PATH:TAG SEED publishes an image, and puts its digest in $DIGEST
//	mirrored PATH:TAG [DIGEST]
func TestScripts(t *testing.T) {
	worldOf := func(ts *testscript.TestScript) *world { return ts.Value("world").(*world) }
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			w := startWorld(t, env.WorkDir)
			env.Values["world"] = w
			for name, value := range w.env {
				env.Setenv(name, value)
			}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				got := "exit status 0"
				if err := ts.Exec("airlift", args[1:]...); err != nil {
					got = err.Error()
				}
				if got != "exit status "+args[0] {
					ts.Fatalf("%s, want %s", got, args[0])
				}
			},
			"configure": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(ts.Exec("airlift", append(strings.Fields("init"+worldOf(ts).expand(toMirror)), args...)...))
			},
			"upstream": func(ts *testscript.TestScript, _ bool, args []string) {
				image := tr.Standard(args[1])
				worldOf(ts).images.Put(args[0], image)
				ts.Setenv("DIGEST", image.Digest)
			},
			"mirrored": func(ts *testscript.TestScript, negated bool, args []string) {
				got := worldOf(ts).stored.Tagged(args[0])
				if (got == "") != negated || len(args) > 1 && got != args[1] {
					ts.Fatalf("%s is %q in the mirror", args[0], got)
				}
			},
		},
	})
}
