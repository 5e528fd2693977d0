package pipeline

import (
	"context"

	"github.com/airlift/airlift/auth"
	"github.com/airlift/airlift/cmd/internal/outdir"
	"github.com/airlift/airlift/internal/problem"
)

// Renew tests today's login, and writes secrets/ and node/ again, for the namespaces in add too.
// With no new login, the folder's own is used. The site's lock then lists every namespace.
func (s *Site) Renew(ctx context.Context, add []string, warn func(...problem.Warning)) error {
	if err := checkNamespaces(add); err != nil {
		return err
	}
	mirror := s.Lock.Mirror
	env, err := auth.PullFromEnv()
	if err != nil {
		return err
	}
	if s.config.SharePushLogin && env.Login.IsZero() {
		if s.Access.Login, err = new(Run).pushLogin(string(mirror.Registry)); err != nil {
			return err
		}
	}
	warnings, err := s.TestAccess(ctx)
	if s.Access.Login.IsZero() && problem.Is(err, problem.LoginRefused) {
		return problem.BadInput("%s needs a login to pull, and airlift has none to give to the cluster", mirror.Registry.Host()).
			Next("Set %s, or pass --share-push-login.", pullVariables)
	}
	if err != nil {
		return err
	}
	warn(warnings...)
	if mirror.SecretName == "" && !s.Access.Login.IsZero() {
		warn(problem.Warning{Why: "the manifests name no pull secret, so only node/ gets the login", Fix: "Run `airlift sync` with this login to add one."})
	}
	s.Access.CA = auth.JoinCAs(s.Access.CA, s.seenCA)
	files, widened, err := privateFiles(s.Dir, s.Lock, s.Access, add)
	if err != nil {
		return err
	}
	s.Lock = widened
	return outdir.Write(s.Dir, files, func(name string) bool { return ofServe(name) || !outdir.Private(name) })
}
