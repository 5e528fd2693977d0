package pipeline

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/airlift/airlift/auth"
	"github.com/airlift/airlift/internal/inventory"
	"github.com/airlift/airlift/internal/kube"
	"github.com/airlift/airlift/internal/kube/live"
	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/pull"
	"github.com/airlift/airlift/internal/ref"
	"github.com/airlift/airlift/verify"
)

// UpstreamPulls lists how pods pull the mirrored images that they name upstream. A private mirror may
// refuse a pod whose own secret has a login for the upstream, so only then are those secrets read.
func UpstreamPulls(ctx context.Context, client *kube.Client, inv *inventory.Inventory, used []UsedImage, private bool) ([]verify.UpstreamPull, error) {
	workloads := map[string]*live.Workload{}
	for _, w := range inv.Cluster.Workloads {
		workloads[w.String()] = w
	}
	secrets := podSecrets{client: client, read: map[string]*corev1.Secret{}}
	var pulls []verify.UpstreamPull
	for i, image := range used {
		// `node install` gives the runtime the mirror's own name for the pause image.
		if image.Standing != Mirrored || inv.Images[i].Role == lock.Sandbox {
			continue
		}
		first := len(pulls)
		for _, name := range image.Workloads {
			w := cmp.Or(workloads[name], &live.Workload{})
			wanted := verify.UpstreamPull{Image: image.Image, Proof: image.Proof, Nodes: map[string]bool{}}
			if private {
				wanted.Secret, wanted.Login = secrets.loginFor(ctx, w, image.Image)
			}
			at := slices.IndexFunc(pulls[first:], func(p verify.UpstreamPull) bool { return p.Login == wanted.Login })
			if at < 0 {
				at, pulls = len(pulls)-first, append(pulls, wanted)
			}
			if running := w.Running[image.Image]; running != nil {
				maps.Copy(pulls[first+at].Nodes, running.Nodes)
			}
		}
	}
	return pulls, errors.Join(secrets.errs...)
}

// podSecrets reads each pull secret once.
type podSecrets struct {
	client *kube.Client
	read   map[string]*corev1.Secret
	errs   []error
}

// loginFor returns the first of a workload's secrets that has a login for image, and that login.
func (s *podSecrets) loginFor(ctx context.Context, w *live.Workload, image ref.Ref) (string, auth.Login) {
	for _, name := range w.PullSecrets {
		id := w.Namespace + "/" + name
		if _, asked := s.read[id]; !asked {
			secret, err := kube.Secrets.Get(ctx, s.client, w.Namespace, name)
			s.read[id] = cmp.Or(secret, &corev1.Secret{})
			if err != nil && !kube.IsNotFound(err) {
				s.errs = append(s.errs, problem.From(err).About(w.String()).
					Next("A login for the upstream in that secret would keep its pods from the mirror. To test that, allow `get` on it."))
			}
		}
		if logins, err := pull.SecretLogins(s.read[id], image); err == nil {
			logins[0].Origin = image.Registry // A probe's copy of a login is for one registry.
			return id, logins[0]
		}
	}
	return "", auth.Login{}
}
