package pipeline

import (
	"context"

	"github.com/airlift/airlift/auth"
	"github.com/airlift/airlift/cmd/internal/config"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/ref"
	"github.com/airlift/airlift/internal/registry"
)

const pullVariables = "AIRLIFT_PULL_USERNAME and AIRLIFT_PULL_PASSWORD"

// connectToPush checks the mirror's TLS and the push login. With no push login, one for pulling
// will do for a run that has nothing to push.
func (r *Run) connectToPush(ctx context.Context, root ref.Root, sample ref.Ref) (*registry.Client, error) {
	if _, err := auth.PushFromEnv(); err != nil {
		return nil, err
	}
	pull, err := auth.PullFromEnv()
	if err != nil {
		return nil, err
	}
	client := registry.New(registry.Options{
		Network: r.network, Named: []string{root.Host()}, Notice: r.Notice, Link: r.link,
		LoginFix: "Run `airlift login " + root.Host() + "`, or set AIRLIFT_USERNAME and AIRLIFT_PASSWORD.",
		Login: func(repository string) (auth.Login, error) {
			login, err := r.pushLogin(repository)
			if login.IsZero() && !pull.Login.IsZero() {
				return pull.Login, nil
			}
			return login, err
		},
	})
	asks, err := client.CheckLogin(ctx, root)
	if login, _ := r.pushLogin(string(root)); err == nil && asks && login.IsZero() && pull.Login.IsZero() {
		// Otherwise a private mirror would look empty.
		err = client.CanRead(ctx, sample)
	}
	return client, err
}

// grant is what goes into secrets and onto nodes.
type grant struct {
	auth.Access
	// client pulls as a node will. It is nil with --no-credentials.
	client *registry.Client
	// anonymous is set if the mirror needs no login to pull.
	anonymous bool
}

// decideGrant chooses and tests the nodes' login, in the order that the manual gives. sample is a
// name in the mirror, which need not exist yet.
func (r *Run) decideGrant(ctx context.Context, sample ref.Ref) (grant, error) {
	own, err := r.network.MirrorTLS()
	if err != nil || r.Config.NoCredentials {
		return grant{Access: auth.Access{CA: own.CA}}, err
	}
	access, err := auth.PullFromEnv()
	if err != nil {
		return grant{}, err
	}
	access.CA = own.CA
	if r.Config.SharePushLogin && access.ClientCert == nil {
		access.ClientCert, access.ClientKey = own.ClientCert, own.ClientKey
	}
	root := r.naming.Registry
	if access.Login.IsZero() {
		anonymous := grant{Access: access, client: r.puller(access), anonymous: true}
		open, err := r.allowsAnonymous(ctx, anonymous.client, sample)
		if open || err != nil && own.ClientCert == nil {
			return anonymous, err
		}
		if access.Login, err = r.pushLogin(string(root)); err != nil {
			return grant{}, err
		}
		if !r.Config.SharePushLogin || access.Login.IsZero() {
			return grant{}, needsChoice(root, own.ClientCert != nil && access.ClientCert == nil)
		}
	}
	warnings, err := auth.ForNodes(access.Login)
	if err != nil {
		return grant{}, err
	}
	r.Warn(warnings...)
	g := grant{Access: access, client: r.puller(access)}
	if _, err = g.client.CheckLogin(ctx, root); err != nil && own.ClientCert != nil && access.ClientCert == nil {
		err = problem.From(err).Next(clientCertFix)
	}
	return g, err
}

const clientCertFix = "If nodes need a client certificate, name its files in AIRLIFT_PULL_CLIENT_CERT and AIRLIFT_PULL_CLIENT_KEY."

func needsChoice(root ref.Root, withCert bool) error {
	fix := "Choose one:\n" +
		"- set " + pullVariables + " to a login that can only pull;\n" +
		"- pass --share-push-login, although whoever reads that login could replace kube-apiserver;\n" +
		"- pass --no-credentials, and create the secret yourself or later with `airlift secrets`."
	if withCert {
		fix += "\n" + clientCertFix
	}
	return problem.BadInput("%s needs a login to pull, and airlift has none to give to the cluster", root.Host()).Next("%s", fix)
}

func (r *Run) puller(access auth.Access) *registry.Client {
	return registry.New(registry.Options{
		Network: r.network.AsNode(access), Login: registry.Fixed(access.Login), Named: []string{r.naming.Registry.Host()},
		Notice: r.Notice, Link: r.link, LoginFix: "Nodes would be refused too. Set " + pullVariables + " to a login that can pull from " + string(r.naming.Registry) + ".",
	})
}

func (r *Run) allowsAnonymous(ctx context.Context, client *registry.Client, sample ref.Ref) (bool, error) {
	asks, err := client.CheckLogin(ctx, r.naming.Registry)
	// A registry may ask for a login at its door and still have public repositories, or the reverse.
	if login, _ := r.pushLogin(string(r.naming.Registry)); (err == nil || problem.Is(err, problem.LoginRefused)) && (asks || !login.IsZero()) {
		err = client.CanRead(ctx, sample)
	}
	if problem.Is(err, problem.LoginRefused) {
		return false, nil
	}
	return err == nil, err
}

// CheckLogin tests a login against a registry, and reports whether the registry asks for one at all.
func CheckLogin(ctx context.Context, c config.Config, host string, login auth.Login, notice func(string)) (bool, error) {
	network, err := newNetwork(c, host)
	if err != nil {
		return false, err
	}
	client := registry.New(registry.Options{
		Network: network, Login: registry.Fixed(login), Named: []string{host}, Notice: notice,
		LoginFix: "Check the user name and the password. Nothing was stored.",
	})
	return client.CheckLogin(ctx, ref.Root(host))
}
