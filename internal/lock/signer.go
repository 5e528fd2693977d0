package lock

// Signer records that cosign found a digest signed, and all that it was asked. A later run skips
// cosign only if it would ask exactly the same.
type Signer struct {
	Digest string `json:"digest"`
	// Key is the SHA-256 of a public key, or the URI of one in a key service.
	Key            string `json:"key,omitempty"`
	Identity       string `json:"identity,omitempty"`
	IdentityRegexp string `json:"identityRegexp,omitempty"`
	Issuer         string `json:"issuer,omitempty"`
	IgnoreTlog     bool   `json:"ignoreTlog,omitempty"`
}

// String says who signed.
func (s Signer) String() string {
	switch {
	case s.Key != "":
		return "the key " + s.Key
	case s.IdentityRegexp != "":
		return "an identity that matches " + s.IdentityRegexp + ", of " + s.Issuer
	}
	return s.Identity + ", of " + s.Issuer
}
