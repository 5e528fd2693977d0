package testregistry

import (
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

// Other tests trust this registry, so a client that isn't ours checks it.
func TestAnotherClientPullsAndPushesAsItsAccountAllows(t *testing.T) {
	memory, image := &Memory{}, Standard("a")
	memory.Put("a:1", image)
	accounts := []Account{{Name: "reader", Password: "right"}, {Name: "writer", Password: "right", CanPush: true}}
	server := StartOn("127.0.0.1:0", &Guard{Next: memory, Accounts: accounts}, nil)
	defer server.Close()
	as := func(user, password string) remote.Option {
		return remote.WithAuth(&authn.Basic{Username: user, Password: password})
	}
	from, _ := name.ParseReference(server.Host + "/a:1")
	to, _ := name.ParseReference(server.Host + "/b:1")

	if _, err := remote.Index(from, as("reader", "wrong")); err == nil {
		t.Error("a wrong password could pull")
	}
	index, err := remote.Index(from, as("reader", "right"))
	if err != nil {
		t.Fatal(err)
	}
	if err := validate.Index(index); err != nil {
		t.Errorf("the stand-in image isn't valid: %v", err)
	}
	if err := remote.WriteIndex(to, index, as("reader", "right")); err == nil {
		t.Error("a reader could push")
	}
	if err := remote.WriteIndex(to, index, as("writer", "right")); err != nil {
		t.Fatal(err)
	}
	if got := memory.Tagged("b:1"); got != image.Digest {
		t.Errorf("the copy is %q, want %s", got, image.Digest)
	}
}
