package pipeline

import (
	"github.com/airlift/airlift/auth"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/ref"
)

const (
	pullVariables = "AIRLIFT_PULL_USERNAME and AIRLIFT_PULL_PASSWORD"
	clientCertFix = "If nodes need a client certificate, " +
		"name its files in AIRLIFT_PULL_CLIENT_CERT and AIRLIFT_PULL_CLIENT_KEY."
)

// credentialSources is where the credentials for secrets and nodes may come from, besides the
// AIRLIFT_PULL_ variables.
type credentialSources struct {
	// folder is what the output folder holds already.
	folder auth.Access
	// own is what this machine uses for the mirror. Its CAs go to nodes, and the rest only with share.
	own auth.Access
	// share is --share-push-login, and withhold is --no-credentials.
	share, withhold bool
}

// pullCredentials is what goes into secrets and onto nodes.
type pullCredentials struct {
	auth.Access
	// fresh is set if the environment gave a login that the folder doesn't have.
	fresh bool
}

// choose is the one place that decides what nodes get. The environment comes first, then this
// machine's own credentials if they are shared, then the folder's.
func (s credentialSources) choose() (pullCredentials, error) {
	var chosen pullCredentials
	chosen.CA = auth.JoinCAs(s.folder.CA, s.own.CA)
	if s.withhold {
		return chosen, nil
	}
	env, err := auth.PullFromEnv()
	if err != nil {
		return chosen, err
	}
	candidates := []auth.Access{env, s.folder}
	if s.share {
		candidates = []auth.Access{env, s.own, s.folder}
	}
	for _, candidate := range candidates {
		if chosen.Login.IsZero() {
			chosen.Login = candidate.Login
		}
		if chosen.ClientCert == nil {
			chosen.ClientCert, chosen.ClientKey = candidate.ClientCert, candidate.ClientKey
		}
	}
	chosen.fresh = !env.Login.IsZero() && env.Login.Basic() != s.folder.Login.Basic()
	return chosen, nil
}

// chooseForNodes is choose for credentials that are about to be written. It refuses a login that
// kubelet can't use, and warns of one that won't last.
func (s credentialSources) chooseForNodes(warn func(...problem.Warning)) (pullCredentials, error) {
	chosen, err := s.choose()
	if err != nil {
		return chosen, err
	}
	warnings, err := auth.ForNodes(chosen.Login)
	warn(warnings...)
	return chosen, err
}

// pushLogin returns the login for pushing to a repository of the mirror.
func pushLogin(keychain *auth.Keychain, repository string) (auth.Login, error) {
	login, err := auth.PushFromEnv()
	if err != nil || !login.IsZero() {
		return login, err
	}
	return keychain.Find(repository)
}

// fixForLogin returns the advice for a refusal of login. It is usual, unless the login is the environment's for pushing.
func fixForLogin(login auth.Login, usual string) string {
	if push, _ := auth.PushFromEnv(); push.IsZero() || login != push {
		return usual
	}
	return "Check AIRLIFT_USERNAME and AIRLIFT_PASSWORD. While they are set, a login from `airlift login` isn't used."
}

func noLoginForCluster(root ref.Root) *problem.Error {
	return problem.BadInput("%s needs a login to pull, and airlift has none to give to the cluster", root.Host())
}
