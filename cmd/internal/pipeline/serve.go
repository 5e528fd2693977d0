package pipeline

import (
	"context"
	"crypto/tls"
	"net"

	"github.com/airlift/airlift/auth"
	"github.com/airlift/airlift/cmd/internal/outdir"
	"github.com/airlift/airlift/internal/inventory"
	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/ref"
	"github.com/airlift/airlift/internal/registry/serve"
	"github.com/airlift/airlift/mirror"
	"github.com/airlift/airlift/mirror/bundle"
)

// Server is a bundle's registry, bound to its address but not yet serving.
type Server struct {
	// Outcome has the output folder, if a name was given with --to.
	Outcome
	URL string
	// CAFile is where a generated CA was saved, or "".
	CAFile string
	// User is the name that must log in, or "" if anyone can pull.
	User string

	listener    net.Listener
	registry    *serve.Registry
	certificate *tls.Certificate
}

// Run serves until ctx ends and the pulls in flight have finished.
func (s *Server) Run(ctx context.Context) error {
	return serve.Run(ctx, s.listener, s.registry, s.certificate)
}

// Serve checks the bundle, takes the address and writes the files.
func (r *Run) Serve(ctx context.Context, b *bundle.Bundle, inv *inventory.Inventory) (_ *Server, err error) {
	if b.Needs != "" {
		return nil, problem.BadInput("this bundle is an update, and lacks the layers that are in %s", b.Needs).At(r.Config.Bundle).
			Next("Serve a whole bundle, saved without --since.")
	}
	s := &Server{}
	s.listener, err = net.Listen("tcp", r.Config.Listen)
	if err != nil {
		return nil, problem.BadInput("%v", err).At("--listen").Next("Give a free address of this machine, such as :5000.")
	}
	defer func() {
		if err != nil {
			_ = s.listener.Close()
		}
	}()
	if err := b.Check(ctx); err != nil {
		return nil, err
	}
	images, _ := withDigests(imagesOf(inv, nil), withCharts(b.Lock, inv))
	release, err := r.ClaimFolder(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	var access auth.Access
	access.Login, err = r.serveLogin()
	if err != nil {
		return nil, err
	}
	s.registry, s.User = serve.New(chartStore{b, inv.Artifacts}, access.Login), access.Login.Username
	files, err := r.setUpTLS(s, &access)
	if err != nil {
		return nil, err
	}
	if r.naming.Registry != "" {
		return s, r.serveNamed(s, inv, images, access, files)
	}
	if err := r.serveUnnamed(s, inv, images); err != nil || len(files) == 0 {
		return s, err
	}
	return s, outdir.Write(r.Dir, files, func(string) bool { return true })
}

// serveLogin returns the login to require: the environment's, or else the one that the folder gave to
// nodes. With --no-credentials it is still required, and only isn't written.
func (r *Run) serveLogin() (auth.Login, error) {
	var sources credentialSources
	previous, err := readMirrorLock(r.LockFile)
	if err == nil {
		sources.folder, err = outdir.ReadAccess(r.Dir, previous.Mirror)
		if err != nil {
			return auth.Login{}, err
		}
	}
	chosen, err := sources.chooseForNodes(r.Warn)
	if err == nil && chosen.Login.IsZero() && previous != nil && previous.Mirror.SecretName != "" {
		r.Warn(problem.Warning{
			Where: r.Dir,
			Why:   "its manifests name a pull secret, but it holds no login, so anyone can now pull from this server",
			Fix:   "Set " + pullVariables + ", and start it again.",
		})
	}
	return chosen.Login, err
}

func (r *Run) serveNamed(s *Server, inv *inventory.Inventory, images []lock.Image, access auth.Access, files outdir.Files) error {
	secretName := r.secretName()
	if access.Login.IsZero() {
		secretName = ""
	}
	f, err := r.renderUncopied(inv, images, renderSettings{naming: r.naming, secretName: secretName})
	if err != nil {
		return err
	}
	s.add(f.lock.Images, f.lock.Mirror.Targets, r.naming)
	f.content.Add("", files)
	f.access.CA, f.served = access.CA, true
	if !r.Config.NoCredentials {
		f.access.Login = access.Login
	}
	before, err := r.holdingsByLock(r.LockFile)
	if err != nil {
		return err
	}
	if err := r.checkFolder(inv, before, f); err != nil {
		return err
	}
	return r.write(before, f, &s.Outcome)
}

// serveUnnamed gives each image its names in the host layout, which never clash, and in the path
// layout unless those do.
func (r *Run) serveUnnamed(s *Server, inv *inventory.Inventory, images []lock.Image) error {
	for _, layout := range []ref.Layout{ref.LayoutHost, ref.LayoutPath} {
		naming := ref.Naming{Registry: "serve.invalid", PullFrom: "serve.invalid", Layout: layout}
		f, err := r.render(inv, images, renderSettings{naming: naming})
		if err != nil {
			return err
		}
		targets, err := mirror.Targets(f.lock.Images, naming, false)
		if err != nil {
			r.Warn(problem.Warning{Why: "two images share a path", Fix: "Pull them with their registry in the name, as ADDRESS/docker.io/library/nginx."})
			break
		}
		s.add(f.lock.Images, targets, naming)
	}
	return nil
}

func (s *Server) add(images []lock.Image, targets []lock.Target, naming ref.Naming) {
	for i, image := range images {
		for _, name := range targets[i].Names {
			s.registry.Add(image, name)
			s.registry.Add(image, naming.PullFrom.Join(naming.Relative(name), name))
		}
	}
}
