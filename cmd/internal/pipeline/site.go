package pipeline

import (
	"context"
	"slices"
	"sync"

	"github.com/airlift/airlift/auth"
	"github.com/airlift/airlift/cmd/internal/config"
	"github.com/airlift/airlift/cmd/internal/outdir"
	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/ref"
	"github.com/airlift/airlift/internal/registry"
	"github.com/airlift/airlift/verify"
)

const pullLoginFix = "Set AIRLIFT_PULL_USERNAME and AIRLIFT_PULL_PASSWORD to a login that can pull, and run `airlift secrets`."

// Site is a filled mirror, as a lock and an output folder describe it.
type Site struct {
	Dir  string
	Lock *lock.Lock
	// Access is what nodes get: the folder's, with the AIRLIFT_PULL_ variables laid over it.
	Access auth.Access
	// Fresh is set if the login comes from the environment, and so hasn't been tested.
	Fresh bool
	// Warnings are for whoever opened the site to print.
	Warnings []problem.Warning

	config config.Config
	notice func(string)

	mu sync.Mutex
	// seenCA holds the CAs that have vouched for the mirror.
	seenCA []byte
}

// OpenSite reads the lock and the folder. The folder need not exist.
func OpenSite(c config.Config, dir, lockFile string, notice func(string)) (*Site, error) {
	l, err := readMirrorLock(lockFile)
	if err != nil {
		return nil, err
	}
	s := &Site{Dir: dir, Lock: l, config: c, notice: notice}
	if s.Warnings, err = checkStamp(dir, lockFile, l); err != nil {
		return nil, err
	}
	if s.Access, err = outdir.ReadAccess(dir, l.Mirror); err != nil {
		return nil, err
	}
	env, err := auth.PullFromEnv()
	if err != nil {
		return nil, err
	}
	if !env.Login.IsZero() {
		s.Fresh = env.Login.Basic() != s.Access.Login.Basic()
		s.Access.Login = env.Login
	}
	if env.ClientCert != nil {
		s.Access.ClientCert, s.Access.ClientKey = env.ClientCert, env.ClientKey
	}
	if len(c.CAFiles) > 0 {
		network, err := mirrorNetwork(c, l.Mirror, l.Mirror.Registry)
		if err != nil {
			return nil, err
		}
		given, err := network.MirrorTLS()
		if err != nil {
			return nil, err
		}
		s.Access.CA = auth.JoinCAs(s.Access.CA, given.CA)
	}
	return s, nil
}

func readMirrorLock(file string) (*lock.Lock, error) {
	l, err := lock.Read(file)
	if err == nil && l.Mirror == nil {
		return nil, problem.BadInput("this is a bundle's lock, and names no mirror").At(file).
			Next("Use the lock that `airlift load` wrote, or check the bundle with `airlift verify --bundle`.")
	}
	return l, err
}

// mirrorNetwork reaches root as the run that wrote the lock was told to reach the mirror.
func mirrorNetwork(c config.Config, mirror *lock.Mirror, root ref.Root) (*auth.Network, error) {
	switch mirror.Transport {
	case lock.PlainHTTP:
		c.PlainHTTP = append(slices.Clone(c.PlainHTTP), root.Host())
	case lock.HTTPSUnverified:
		c.SkipTLSVerify = append(slices.Clone(c.SkipTLSVerify), root.Host())
	}
	return newNetwork(c, root.Host())
}

func newNetwork(c config.Config, mirror string) (*auth.Network, error) {
	return auth.NewNetwork(auth.Options{
		CAFiles: c.CAFiles, PlainHTTP: c.PlainHTTP, SkipTLSVerify: c.SkipTLSVerify,
		Mirror: mirror, ClientCert: c.ClientCert, ClientKey: c.ClientKey,
	})
}

// Connect returns a client that pulls with login, and the mirror's root for it: the name that was
// pushed to, or where this machine can't reach that, the name that nodes use.
func (s *Site) Connect(ctx context.Context, login auth.Login) (*registry.Client, ref.Root, error) {
	client, err := s.connect(ctx, s.Lock.Mirror.Registry, login)
	if other := s.Lock.Mirror.PullFrom; problem.Is(err, problem.Unreachable) && other != s.Lock.Mirror.Registry {
		if client, err := s.connect(ctx, other, login); !problem.Is(err, problem.Unreachable) {
			return client, other, err
		}
	}
	return client, s.Lock.Mirror.Registry, err
}

func (s *Site) connect(ctx context.Context, root ref.Root, login auth.Login) (*registry.Client, error) {
	network, err := mirrorNetwork(s.config, s.Lock.Mirror, root)
	if err != nil {
		return nil, err
	}
	own, err := network.MirrorTLS()
	if err != nil {
		return nil, err
	}
	access := s.Access
	if access.ClientCert == nil {
		access.ClientCert, access.ClientKey = own.ClientCert, own.ClientKey
	}
	network = network.AsNode(access)
	client := registry.New(registry.Options{
		Network: network, Login: registry.Fixed(login), LoginFix: pullLoginFix,
		Named: []string{root.Host()}, Notice: s.notice,
	})
	if _, err := client.CheckLogin(ctx, root); err != nil {
		return nil, err
	}
	seen, err := network.MirrorTLS()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seenCA = seen.CA
	return client, err
}

// TestLogin asks the mirror for an image with login. The image may have either of the mirror's names.
func (s *Site) TestLogin(ctx context.Context, login auth.Login, image ref.Ref) error {
	client, root, err := s.Connect(ctx, login)
	if err != nil {
		return err
	}
	_, err = client.Resolve(ctx, root.Join(s.Lock.Mirror.Relative(image), image))
	if problem.Is(err, problem.NotFound) {
		return problem.New(problem.NotMirrored, "the mirror doesn't have %s", image).Next("Run `airlift sync --repair`.")
	}
	return err
}

// TestAccess checks that the login in Access is fit for nodes, and can pull from each repository.
func (s *Site) TestAccess(ctx context.Context) ([]problem.Warning, error) {
	warnings, err := auth.ForNodes(s.Access.Login)
	if err != nil {
		return nil, err
	}
	client, root, err := s.Connect(ctx, s.Access.Login)
	if err != nil {
		return nil, err
	}
	tested := map[string]bool{}
	for _, target := range s.Lock.Mirror.Targets {
		for _, name := range target.Names {
			if tested[name.Path] {
				continue
			}
			tested[name.Path] = true
			// An image that is missing is for `verify` to report. Here only the login is in question.
			if _, err := client.Resolve(ctx, root.Join(s.Lock.Mirror.Relative(name), name)); err != nil && !problem.Is(err, problem.NotFound) {
				return nil, err
			}
		}
	}
	return warnings, nil
}

// VerifyMirror checks the mirror against the lock with the nodes' login, or where there is none and
// one is needed, with the push login. It returns each image's failure or nil, in the lock's order.
func (s *Site) VerifyMirror(ctx context.Context, deep bool, events Events) ([]error, error) {
	check := verify.MirrorCheck{Lock: s.Lock, Deep: deep, OnBytes: events.Bytes}
	run := func(login auth.Login) (errs []error, err error) {
		if check.Client, check.Root, err = s.Connect(ctx, login); err != nil {
			return nil, err
		}
		return verify.Mirror(ctx, check), ctx.Err()
	}
	errs, err := run(s.Access.Login)
	refused := slices.ContainsFunc(append(errs, err), func(err error) bool { return problem.Is(err, problem.LoginRefused) })
	// After --no-credentials the pull login is managed elsewhere. A mirror that was open must still be.
	if !refused || !s.Access.Login.IsZero() || s.Lock.Mirror.SecretName == "" {
		return errs, err
	}
	push, pushErr := new(Run).pushLogin(string(s.Lock.Mirror.Registry))
	if pushErr != nil || push.IsZero() {
		return errs, err
	}
	events.Warn(problem.Warning{
		Why: "there is no pull login here, so the mirror is checked with the push login, which says nothing of what nodes can pull",
		Fix: "Set " + pullVariables + " to test theirs.",
	})
	return run(push)
}
