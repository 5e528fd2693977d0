package pipeline

import (
	"cmp"
	"errors"
	"io"
	"strings"

	"github.com/airlift/airlift/auth"
	"github.com/airlift/airlift/cmd/internal/config"
	"github.com/airlift/airlift/internal/lock"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/ref"
	"github.com/airlift/airlift/internal/registry"
	"github.com/airlift/airlift/mirror"
)

const (
	defaultSecretName = "airlift-pull"
	defaultJobs       = 12
)

// Events is how a run reports as it goes. Each function must be set, and safe for concurrent use.
type Events struct {
	Warn   func(...problem.Warning)
	Notice func(string)
	// Start is told how many images will be worked on, Bytes adds to those done and to their total,
	// and Image is told of each image as it ends.
	Start func(images int)
	Bytes func(done, total int64)
	Image func(ImageReport)
}

// Options is one command's settings.
type Options struct {
	Config                    config.Config
	ConfigFile, Dir, LockFile string
	Stdin                     io.Reader
	// RangesFromLock matches ranges of tags against the lock, as --locked does, and not the registry.
	RangesFromLock bool
	Events
}

// Run holds settings that have been checked, and the connections that its stages share.
type Run struct {
	Options
	// naming is zero without --to.
	naming        ref.Naming
	shard, shards int
	network       *auth.Network
	keychain      auth.Keychain
	link          *registry.Link
	upstreams     mirror.Upstreams
}

// New checks the settings. It touches no network.
func New(options Options) (*Run, error) {
	r := &Run{Options: options}
	if err := errors.Join(r.parseNaming(), r.parseCopying(), r.parseCaches(), r.checkPaths()); err != nil {
		return nil, err
	}
	var err error
	if r.network, err = newNetwork(r.Config, r.naming.Registry.Host()); err != nil {
		return nil, err
	}
	named := []string{r.naming.Registry.Host()}
	for _, cache := range r.upstreams.Caches {
		named = append(named, cache.Host())
	}
	r.upstreams.Client = registry.New(registry.Options{Network: r.network, Login: r.sourceLogin, Named: named, Notice: r.Notice, Link: r.link})
	return r, nil
}

// sourceLogin also serves a source that is another prefix of the mirror's own registry.
func (r *Run) sourceLogin(repository string) (auth.Login, error) {
	if host, _, _ := strings.Cut(repository, "/"); host == r.naming.Registry.Host() {
		return r.pushLogin(repository)
	}
	return r.keychain.Find(repository)
}

func (r *Run) pushLogin(repository string) (auth.Login, error) {
	if login, err := auth.PushFromEnv(); err != nil || !login.IsZero() {
		return login, err
	}
	return r.keychain.Find(repository)
}

func (r *Run) transport() lock.Transport {
	switch host := r.naming.Registry.Host(); {
	case r.network.Plain(host):
		return lock.PlainHTTP
	case r.network.Unverified(host):
		return lock.HTTPSUnverified
	}
	return lock.HTTPS
}

func (r *Run) secretName() string {
	if r.Config.NoPullSecret {
		return ""
	}
	return cmp.Or(r.Config.SecretName, defaultSecretName)
}

func (r *Run) job(images []lock.Image, previous *lock.Lock) mirror.Job {
	c := r.Config
	return mirror.Job{
		Images: images, Source: r.upstreams, Link: r.link, Previous: previous, Locked: c.Locked, OnTagMoved: c.OnTagMoved,
		Platforms: c.Platforms, NoSignatures: c.NoSignatures, RefreshSignatures: c.RefreshSignatures, TempDir: c.TempDir,
		OnBytes: r.Bytes,
	}
}
