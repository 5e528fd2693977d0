package pipeline

import (
	"context"
	"crypto/tls"
	"net"
	"os"
	"path/filepath"
	"strings"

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

// A generated certificate is kept, so that nodes still trust the server after a restart. Its key
// stays out of node/, which goes to every node.
const (
	serveCA   = "serve-ca.crt"
	serveCert = "secrets/serve/tls.crt"
	serveKey  = "secrets/serve/tls.key"
)

func ofServe(name string) bool { return name == serveCA || name == serveCert || name == serveKey }

// Server is a bundle's registry, bound to its address but not yet serving.
type Server struct {
	// Outcome has the output folder, if a name was given with --to.
	Outcome
	URL string
	// CAFile is where a generated CA was saved, or "".
	CAFile string

	listener    net.Listener
	registry    *serve.Registry
	certificate *tls.Certificate
}

// Run serves until ctx ends.
func (s *Server) Run(ctx context.Context) error {
	return serve.Run(ctx, s.listener, s.registry, s.certificate)
}

// Serve checks the bundle, takes the address and writes the files.
func (r *Run) Serve(ctx context.Context, b *bundle.Bundle, inv *inventory.Inventory) (_ *Server, err error) {
	if b.Needs != "" {
		return nil, problem.BadInput("this bundle is an update, and lacks the layers that are in %s", b.Needs).At(r.Config.Bundle).
			Next("Serve a whole bundle, saved without --since.")
	}
	access, err := auth.PullFromEnv()
	if err != nil {
		return nil, err
	}
	s := &Server{registry: serve.New(b, access.Login)}
	if s.listener, err = net.Listen("tcp", r.Config.Listen); err != nil {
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
	files, err := r.secure(s, &access)
	if err != nil {
		return nil, err
	}
	images, unknown := withDigests(imagesOf(inv, nil), b.Lock)
	if len(unknown) > 0 {
		return nil, lacking(unknown, "the inputs name it, and %s doesn't hold it", r.Config.Bundle, "Save the bundle again.")
	}
	if r.naming.Registry == "" {
		if err := r.serveUnnamed(s, inv, images); err != nil || len(files) == 0 {
			return s, err
		}
		return s, outdir.Write(r.Dir, files, func(string) bool { return true })
	}
	return s, r.serveNamed(s, inv, images, access, files)
}

func (r *Run) serveNamed(s *Server, inv *inventory.Inventory, images []lock.Image, access auth.Access, files outdir.Files) error {
	secretName := r.secretName()
	if access.Login.IsZero() {
		secretName = ""
	}
	f, err := r.renderUncopied(inv, images, secretName)
	if err != nil {
		return err
	}
	s.add(f.lock.Images, f.lock.Mirror.Targets, r.naming)
	if f.extra, f.access.CA = files, access.CA; !r.Config.NoCredentials {
		f.access.Login = access.Login
	}
	if err := r.checkFolder(inv, f); err != nil {
		return err
	}
	return r.write(f, &s.Outcome)
}

// serveUnnamed gives each image its names in the host layout, which never clash, and in the path
// layout unless those do.
func (r *Run) serveUnnamed(s *Server, inv *inventory.Inventory, images []lock.Image) error {
	for _, layout := range []ref.Layout{ref.LayoutHost, ref.LayoutPath} {
		r.naming = ref.Naming{Registry: "serve.invalid", PullFrom: "serve.invalid", Layout: layout}
		f, err := r.render(inv, images, nil, "")
		if err != nil {
			return err
		}
		targets, err := mirror.Targets(f.lock.Images, r.naming, false)
		if err != nil {
			r.Warn(problem.Warning{Why: "two images share a path", Fix: "Pull them with their registry in the name, as ADDRESS/docker.io/library/nginx."})
			break
		}
		s.add(f.lock.Images, targets, r.naming)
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

// secure settles the server's TLS, adds its CA to access, and returns the files to keep.
func (r *Run) secure(s *Server, access *auth.Access) (outdir.Files, error) {
	c, address := r.Config, s.listener.Addr().String()
	s.URL = "https://" + address
	if r.transport() == lock.PlainHTTP || r.naming.Registry == "" && r.network.Plain(c.Listen) {
		s.URL = "http://" + address
		return nil, nil
	}
	var names []string
	for _, host := range []string{r.naming.Registry.Host(), r.naming.PullFrom.Host()} {
		if name, _, err := net.SplitHostPort(host); err == nil {
			names = append(names, name)
		} else if host != "" {
			names = append(names, strings.Trim(host, "[]"))
		}
	}
	var identity serve.Identity
	var files outdir.Files
	var err error
	if c.TLSCert != "" || c.TLSKey != "" {
		identity, err = r.givenIdentity(names)
	} else {
		identity, err = r.generatedIdentity(names)
		files, s.CAFile = outdir.Files{serveCA: identity.CA, serveCert: identity.Cert, serveKey: identity.Key}, filepath.Join(r.Dir, serveCA)
	}
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(identity.Cert, identity.Key)
	s.certificate, access.CA = &pair, identity.CA
	return files, err
}

func (r *Run) givenIdentity(names []string) (serve.Identity, error) {
	c := r.Config
	own, err := r.network.MirrorTLS()
	if err != nil {
		return serve.Identity{}, err
	}
	if c.TLSCert == "" || c.TLSKey == "" {
		return serve.Identity{}, problem.BadInput("--tls-cert and --tls-key go together").Next("Give both, or neither to have a certificate generated.")
	}
	var identity serve.Identity
	if identity.Cert, err = os.ReadFile(c.TLSCert); err == nil {
		identity.Key, err = os.ReadFile(c.TLSKey)
	}
	if identity.CA = auth.JoinCAs(own.CA, serve.SelfSigned(identity.Cert)); err == nil {
		if r.transport() == lock.HTTPSUnverified {
			names = nil
		}
		err = identity.Check(names)
	}
	if err != nil {
		return identity, problem.BadInput("nodes couldn't use this certificate: %v", err).At(c.TLSCert).
			Next("It must be valid for the name in --to. If a private CA signed it, give that with --ca-file.")
	}
	return identity, nil
}

func (r *Run) generatedIdentity(names []string) (serve.Identity, error) {
	read := func(name string) []byte {
		data, _ := os.ReadFile(filepath.Join(r.Dir, name))
		return data
	}
	if host, _, _ := net.SplitHostPort(r.Config.Listen); host != "" && !net.ParseIP(host).IsUnspecified() {
		names = append(names, host)
	}
	names = append(names, "localhost", "127.0.0.1", "::1")
	kept := serve.Identity{CA: read(serveCA), Cert: read(serveCert), Key: read(serveKey)}
	if kept.Check(names) == nil {
		return kept, nil
	}
	if kept.CA != nil {
		r.Warn(problem.Warning{Why: "the saved certificate doesn't fit this name, so there is a new CA", Fix: "Run `airlift node install` again on each node."})
	}
	hostname, _ := os.Hostname()
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok {
			names = append(names, network.IP.String())
		}
	}
	return serve.Generate(append(names, hostname))
}
