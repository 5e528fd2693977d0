package main

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/airlift/airlift/cmd/internal/pipeline"
	"github.com/airlift/airlift/internal/credential"
	"github.com/airlift/airlift/internal/kube"
	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/verify"
)

// applySecrets gives the pull secret to each namespace that needs it. The folder must have secrets.
func applySecrets(ctx context.Context, c *call, out *pipeline.Output) error {
	client, err := c.connectCluster()
	if err != nil {
		return err
	}
	mirror, login := out.Lock.Mirror, out.Access.Login
	owner := login.Username + " at " + mirror.PullFrom.Host()
	before := secretOwners(ctx, client, mirror)
	done, err := verify.ApplySecrets(ctx, client, mirror, login)
	report(c, "appliedSecrets", append([]string{}, done...))
	if len(done) > 0 {
		c.changed = true
		c.say("Applied the secret %s in %s.", mirror.SecretName, strings.Join(done, ", "))
	}
	replaced := map[string][]string{}
	for _, namespace := range done {
		if old := before[namespace]; old != "" && old != owner {
			replaced[old] = append(replaced[old], namespace)
		}
	}
	for _, old := range slices.Sorted(maps.Keys(replaced)) {
		c.warn(problem.Warning{
			Where: "the secret " + mirror.SecretName + " in " + strings.Join(replaced[old], ", "),
			Why:   "it held the login of " + old + ", and now holds that of " + owner,
			Fix: "If that was another team's, their pods now pull with your login. " +
				"To keep apart, sync with a --secret-name of your own, and have them run `airlift secrets --cluster`.",
		})
	}
	return err
}

// secretOwners says, by namespace, whose logins the secret holds now. It leaves out what can't be read.
func secretOwners(ctx context.Context, client *kube.Client, mirror *lock.Mirror) map[string]string {
	owners := map[string]string{}
	for _, namespace := range mirror.SecretNamespaces {
		secret, err := kube.Secrets.Get(ctx, client, namespace, mirror.SecretName)
		if err == nil {
			owners[namespace] = strings.Join(credential.Owners(secret.Data[corev1.DockerConfigJsonKey]), " and ")
		} else if kube.Status(err).Code == 0 { // The server doesn't answer, as the apply will say.
			break
		}
	}
	return owners
}
