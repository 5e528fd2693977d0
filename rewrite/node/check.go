package node

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/airlift/airlift/auth"
	"github.com/airlift/airlift/internal/kube"
	"github.com/airlift/airlift/internal/lock"
	nodechange "github.com/airlift/airlift/internal/node/change"
	nodeconfig "github.com/airlift/airlift/internal/node/config"
	"github.com/airlift/airlift/internal/node/cri"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/ref"
)

const pullTimeout = 30 * time.Minute

// Report is the outcome of Check.
type Report struct {
	// Runtime is its name and version.
	Runtime string
	Pulls   []Pull
	// Problems are settings that a pull doesn't test, and that are wrong.
	Problems []*problem.Error
}

// Pull is the outcome for one name.
type Pull struct {
	Image string
	// Skipped says why no pull was tried.
	Skipped string
	Failure *problem.Error
}

// puller is the part of a runtime that Check uses.
type puller interface {
	Version(ctx context.Context) (string, error)
	Pull(ctx context.Context, image string, login auth.Login) error
	Digests(ctx context.Context, image string) ([]string, error)
}

// Check has the node's runtime pull every image of the lock with nothing but the node's own
// settings, as kubeadm's preflight does. It needs no cluster. progress is told of each pull as it
// ends, and may be nil.
func Check(ctx context.Context, s Settings, o Options, progress func(Pull)) (Report, error) {
	tree, changes, rt, err := open(s, o)
	if err != nil {
		return Report{}, err
	}
	client := cri.Dial(tree.Real(rt.Socket))
	defer client.Close()
	var target puller = client
	if rt.Name == nodeconfig.Dockershim {
		target = dockerCLI{socket: tree.Real(rt.Socket)}
	}
	var report Report
	if report.Runtime, err = version(ctx, target, rt, tree.Real(rt.Socket)); err != nil {
		return Report{}, err
	}
	svc := services{tree: tree, runtime: rt, sandbox: s.sandbox()}
	kubeletLogins, problems := s.checkSettings(ctx, svc, changes, o)
	report.Problems = problems

	logins := []auth.Login{{}}
	if rt.Name == nodeconfig.CRIDockerd && len(kubeletLogins) > 0 {
		// It has none of its own, and gets kubelet's.
		logins = kubeletLogins
	}
	untested := len(kubeletLogins) > 0
	for _, wanted := range s.pulls(changes.State.Redirect == string(s.Lock.Mirror.PullFrom)) {
		pull := s.pull(ctx, target, wanted, logins)
		if untested && pull.Failure == nil && pull.Skipped == "" && wanted.name.Registry == s.host() {
			untested = false
			if failure := s.pull(ctx, target, wanted, kubeletLogins).Failure; failure != nil {
				report.Problems = append(report.Problems, failure.About("kubelet's login"))
			}
		}
		if ctx.Err() != nil {
			return report, ctx.Err()
		}
		if report.Pulls = append(report.Pulls, pull); progress != nil {
			progress(pull)
		}
	}
	if !slices.ContainsFunc(report.Pulls, func(p Pull) bool { return p.Skipped == "" }) {
		report.Problems = append(report.Problems, problem.New(problem.Unsupported, "the lock has no image that a Linux node pulls, so nothing was tested").
			Next("Check that --dir or --lock names the right run."))
	}
	return report, nil
}

func version(ctx context.Context, target puller, rt nodeconfig.Runtime, socket string) (string, error) {
	callCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	name, err := target.Version(callCtx)
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case errors.Is(err, cri.ErrNotServed):
		return "", problem.New(problem.Unsupported, "%s runs, but its CRI plugin is disabled or did not load", rt.Name).At(socket).
			Next("Run `airlift node install`. If that changes nothing, `journalctl -u %s` says why the plugin failed.", rt.Unit)
	case err != nil:
		return "", problem.New(problem.Unreachable, "%s doesn't answer: %v", rt.Name, err).At(socket).
			Next("Start it with `systemctl start %s`, and run this as root.", rt.Unit)
	}
	return name, nil
}

const (
	reinstall = "Run `airlift node install` on this node."
	ipv6Fix   = "Give the mirror a host name, in DNS or /etc/hosts, and sync with that as --pull-from."
)

func (s Settings) checkSettings(ctx context.Context, svc services, changes *nodechange.Set, o Options) ([]auth.Login, []*problem.Error) {
	tree, rt := svc.tree, svc.runtime
	setup, err := nodeconfig.ReadSetup(tree, rt, o.ContainerdConfig, s.Lock.Mirror.PullFrom)
	problems := problem.All(err)
	running, _ := svc.runningSandbox(ctx)
	switch {
	case s.sandbox() != "" && setup.SandboxFile != "" && setup.Sandbox != s.sandbox():
		problems = append(problems, problem.New(problem.PauseImage, "the pause image is %s, not the mirror's %s",
			cmp.Or(setup.Sandbox, rt.Name+"'s built-in one"), s.sandbox()).At(tree.Real(setup.SandboxFile)).Next(reinstall))
	case svc.differs(running):
		problems = append(problems, problem.New(problem.PauseImage, "%s still runs with the pause image %s", rt.Name, running).
			Next("Restart it: `systemctl restart %s`.", rt.Unit))
	case changes.Unread(rt.Unit, rt.Socket):
		problems = append(problems, problem.New(problem.Other, "%s has not been restarted since its settings changed", rt.Name).
			Next("Run `airlift node install`, which restarts it."))
	}

	kubelet := nodeconfig.ReadKubelet(tree)
	file, logins, err := nodeconfig.LoginsFor(tree, kubelet.LoginFiles(), s.Lock.Mirror.PullFrom)
	problems = append(problems, problem.All(err)...)
	// The docker program can't be handed a login to try, so there it is only compared.
	if err == nil && s.hasLogin() && (len(logins) == 0 || rt.Name == nodeconfig.Dockershim && !nodeconfig.HasLogin(logins, s.Access.Login)) {
		problems = append(problems, problem.New(problem.LoginRefused, "kubelet doesn't have the pull login for %s, as happens after `kubeadm reset`", s.host()).
			At(tree.Real(cmp.Or(file, kubelet.LoginFile))).Next(reinstall))
	}
	return logins, problems
}

type wantedPull struct {
	name  ref.Ref
	image lock.Image
}

// pulls has the upstream names too where they are redirected.
func (s Settings) pulls(redirected bool) []wantedPull {
	var pulls []wantedPull
	for _, image := range s.Lock.Images {
		if image.Role == lock.Artifact {
			continue
		}
		uses := image.Uses
		if len(uses) == 0 {
			uses = []lock.Use{{}}
		}
		for _, use := range uses {
			pulls = append(pulls, wantedPull{s.Lock.Mirror.PullName(image, use), image})
		}
		if redirected && s.redirectable(image.Source) {
			pulls = append(pulls, wantedPull{image.Source, image})
		}
	}
	slices.SortStableFunc(pulls, func(a, b wantedPull) int { return ref.Compare(a.name, b.name) })
	return slices.CompactFunc(pulls, func(a, b wantedPull) bool { return a.name == b.name })
}

func (s Settings) pull(ctx context.Context, target puller, wanted wantedPull, logins []auth.Login) Pull {
	pull := Pull{Image: wanted.name.String()}
	platforms := wanted.image.Platforms
	has := func(prefix string) bool {
		return len(platforms) == 0 || slices.ContainsFunc(platforms, func(p string) bool { return strings.HasPrefix(p+"/", prefix+"/") })
	}
	if !has("linux") && has("windows") {
		pull.Skipped = "for Windows only"
		return pull
	}
	// A runtime pulls a lone manifest whatever it was built for.
	if !has("linux/" + runtime.GOARCH) {
		pull.Failure = problem.New(problem.WrongPlatform, "the mirror has it for %s, and this node is linux/%s", strings.Join(platforms, ", "), runtime.GOARCH).
			Next("%s", pullFixes[problem.WrongPlatform])
		return pull
	}
	ctx, cancel := context.WithTimeout(ctx, pullTimeout)
	defer cancel()
	var err error
	for _, login := range logins {
		if err = target.Pull(ctx, pull.Image, login); err == nil {
			break
		}
	}
	var digests []string
	if err == nil {
		digests, err = target.Digests(ctx, pull.Image)
	}
	locked := func(m lock.Descriptor) bool { return slices.Contains(digests, m.Digest) }
	switch {
	case err != nil:
		pull.Failure = s.pullFailure(wanted.name, err)
	case wanted.image.Manifest.Digest != "" && !slices.ContainsFunc(wanted.image.Manifests(), locked):
		pull.Failure = problem.New(problem.TagMoved, "the runtime pulled something other than what the lock records").
			Next("The tag has been pushed again since. Run `airlift sync`, and use the folder that it writes.")
	}
	return pull
}

var pullFixes = map[problem.Cause]string{
	problem.NotMirrored:   "Run `airlift sync` again.",
	problem.Damaged:       "`airlift verify --deep` finds the damaged blobs.",
	problem.LoginRefused:  "Run `airlift node install` with today's pull login, and restart the runtime if it says so.",
	problem.UnknownCA:     "Run `airlift sync` with --ca-file, and then `airlift node install` on this node.",
	problem.Unreachable:   "Check this node's DNS, route and proxy settings for the mirror. If nodes know it by another name, sync with --pull-from.",
	problem.WrongPlatform: "Run `airlift sync` with this node's platform, or use an image that is built for it.",
}

// pullFailure keeps the end of the runtime's message. The rest repeats the image's name, and would
// keep equal failures from being printed together.
func (s Settings) pullFailure(name ref.Ref, err error) *problem.Error {
	message := err.Error()
	if s.hasLogin() {
		message = strings.ReplaceAll(message, s.Access.Login.Basic(), "********")
	}
	cause := kube.PullCause(message)
	if i := strings.LastIndex(message, name.String()); i >= 0 {
		message = cmp.Or(strings.TrimLeft(message[i+len(name.String()):], `": `), message)
	}
	message = strings.NewReplacer("/"+name.Path+"/manifests/"+name.Identifier(), "/…").Replace(message)
	fix := cmp.Or(pullFixes[cause], "The runtime's own log has more.")
	if cause == problem.UnknownCA && len(s.Access.CA) > 0 {
		fix = reinstall + " If that changes nothing, the mirror's certificate is not from the output folder's CA."
	}
	if strings.HasPrefix(name.Registry, "[") && strings.Contains(message, "invalid reference format") {
		fix = ipv6Fix
	}
	if name.Registry != s.host() {
		fix = "This name is redirected, and the runtime falls back to the upstream when the mirror fails. " + reinstall
	}
	return problem.New(cause, "the runtime can't pull it: %s", message).Next("%s", fix)
}
