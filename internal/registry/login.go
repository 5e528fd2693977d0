package registry

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/airlift/airlift/internal/credential"
	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/ref"
)

type challenge struct{ transport.Challenge }

func (c challenge) is(scheme string) bool { return strings.EqualFold(c.Scheme, scheme) }

// parseChallenge reads WWW-Authenticate. The library's parser is reached only through Ping, which
// is here handed the answer that we already have.
func parseChallenge(header http.Header) challenge {
	parsed, err := transport.Ping(context.Background(), name.MustParseReference("registry.invalid/a").Context().Registry, replay(header))
	if err != nil {
		return challenge{}
	}
	return challenge{*parsed}
}

type replay http.Header

func (r replay) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusUnauthorized, Header: http.Header(r), Body: http.NoBody}, nil
}

// ping checks, once, that a registry answers, and learns how it wants logins.
func (c *Client) ping(ctx context.Context, registry string) error {
	h := c.host(registry)
	h.pingMu.Lock()
	defer h.pingMu.Unlock()
	if h.pinged {
		return h.pingErr
	}
	r := request{method: http.MethodGet, repo: ref.Ref{Registry: registry}}
	err := c.retry(ctx, h, func() error {
		response, err := c.follow(ctx, h, r, "")
		if err != nil {
			return err
		}
		if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusUnauthorized {
			return newStatusError(response, true)
		}
		discard(response)
		h.pace.succeeded()
		if response.StatusCode == http.StatusUnauthorized {
			h.locked(func() { h.challenge = parseChallenge(response.Header) })
		}
		return nil
	})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	h.pinged, h.pingErr = true, c.explain(r, err)
	return h.pingErr
}

// CheckLogin checks TLS and the login for HOST or HOST/PREFIX, and touches no repository. It
// reports whether the registry asks for a login at all.
func (c *Client) CheckLogin(ctx context.Context, root ref.Root) (asks bool, err error) {
	if err := c.ping(ctx, root.Host()); err != nil {
		return false, err
	}
	h := c.host(root.Host())
	var how challenge
	h.locked(func() { how = h.challenge })
	login, _ := c.options.Login(string(root))
	if how.Scheme == "" || how.is("bearer") && login.IsZero() {
		return how.Scheme != "", nil
	}
	// With url set, the path only chooses the login.
	r := request{method: http.MethodGet, repo: ref.Ref{Registry: h.name, Path: root.Prefix()}, url: h.base.JoinPath("/v2/"), expect: []int{http.StatusOK}}
	if how.is("bearer") {
		// The token service has judged the login. Some registries take no token on /v2/ itself.
		r.expect = append(r.expect, http.StatusUnauthorized)
	}
	_, err = c.do(ctx, r)
	return true, err
}

func (r request) repository() string { return strings.TrimSuffix(r.repo.Repository(), "/") }

// Prepare does ahead of time what the first read of name's repository would wait for: the ping, and
// the token. That read reports any failure.
func (c *Client) Prepare(ctx context.Context, name ref.Ref) {
	if c.ping(ctx, name.Registry) != nil {
		return
	}
	h, r := c.host(name.Registry), request{repo: name, access: pull}
	if h.pace.wait(ctx) != nil {
		return
	}
	_ = h.gate.pass(ctx, func() error {
		_, err := c.authorize(ctx, h, r, c.loginFor(h, r), "")
		return err
	})
}

// WillPush says that name's repository is about to be written, so that one token serves its reads too.
func (c *Client) WillPush(name ref.Ref) {
	h := c.host(name.Registry)
	h.locked(func() { h.pushing[name.Path] = true })
}

// scopes returns what a request's token must allow.
func (h *host) scopes(r request) []string {
	if r.access == "" {
		return nil
	}
	var pushing bool
	h.locked(func() { pushing = h.pushing[r.repo.Path] })
	if r.access == pull && pushing || r.access == remove && h.noDeleteScope.Load() {
		r.access = push
	}
	scopes := []string{"repository:" + r.repo.Path + ":" + string(r.access)}
	if r.access == remove { // distribution before 2.7 calls it "*".
		scopes = append(scopes, "repository:"+r.repo.Path+":*")
	}
	if r.mountFrom != "" {
		scopes = append(scopes, "repository:"+r.mountFrom+":pull")
	}
	for named := range strings.FieldsSeq(r.namedScope) {
		if !slices.ContainsFunc(scopes, func(scope string) bool { return strings.HasPrefix(scope, named) }) {
			scopes = append(scopes, named)
		}
	}
	return scopes
}

type token struct {
	mu      sync.Mutex
	header  string
	expires time.Time
	// refused keeps a wrong password from being sent again: some directories lock the account.
	refused      error
	refusedLogin credential.Login
}

func (h *host) token(r request) *token {
	r.namedScope = "" // A token that has it also serves the later requests of this kind.
	key := r.repo.Path + " " + strings.Join(h.scopes(r), " ")
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.tokens[key] == nil {
		h.tokens[key] = &token{}
	}
	return h.tokens[key]
}

func (h *host) forget(r request, authorization string) {
	t := h.token(r)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.header == authorization {
		t.header = ""
	}
}

// loginFor runs no credential helper for a registry that asks for no login.
func (c *Client) loginFor(h *host, r request) credential.Login {
	var asks bool
	h.locked(func() { asks = h.challenge.Scheme != "" })
	if !asks {
		return credential.Login{}
	}
	// A broken credential helper mustn't stop anonymous pulls. explain names it if they are refused.
	login, _ := c.options.Login(r.repository())
	return login
}

// renewLogin reports whether a login that worked before has been replaced.
func (c *Client) renewLogin(h *host, r request, refused credential.Login) bool {
	var worked bool
	h.locked(func() { worked = h.accepted[refused] })
	if !worked || refused.IsZero() || c.options.Renew == nil {
		return false
	}
	c.options.Renew(h.name, refused)
	return c.loginFor(h, r) != refused
}

// authorize returns the Authorization header for a request. It won't return stale again.
func (c *Client) authorize(ctx context.Context, h *host, r request, login credential.Login, stale string) (string, error) {
	var how challenge
	h.locked(func() { how = h.challenge })
	if how.Scheme == "" {
		return "", nil
	}
	c.secrets.Add(login.Password, login.Basic(), login.IdentityToken, login.RegistryToken)
	switch {
	case login.RegistryToken != "":
		return "Bearer " + login.RegistryToken, nil
	case !how.is("bearer") && login.IsZero():
		return "", nil
	case !how.is("bearer"):
		return "Basic " + login.Basic(), nil
	}
	t := h.token(r)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.header != "" && t.header != stale && time.Now().Before(t.expires) {
		return t.header, nil
	}
	if t.refused != nil && t.refusedLogin == login {
		return "", t.refused
	}
	issued, err := c.exchangeToken(ctx, h, how, login, h.scopes(r))
	if r.access == remove && hasStatus(err, http.StatusBadRequest) { // Quay knows only pull, push and *.
		h.noDeleteScope.Store(true)
		issued, err = c.exchangeToken(ctx, h, how, login, h.scopes(r))
	}
	if status, ok := errors.AsType[*statusError](err); ok && status.status == http.StatusUnauthorized {
		status.refusesLogin = true
		t.refused, t.refusedLogin = err, login
	}
	if err != nil {
		return "", err
	}
	life := time.Duration(cmp.Or(issued.ExpiresIn, 60)) * time.Second
	t.header, t.expires = "Bearer "+issued.Token, time.Now().Add(life-life/5)
	return t.header, nil
}

func (c *Client) exchangeToken(ctx context.Context, h *host, how challenge, login credential.Login, scopes []string) (*transport.Token, error) {
	realm, err := url.Parse(how.Parameters["realm"])
	if err != nil || realm.Host == "" {
		return nil, problem.New(problem.Unsupported, "%s names no valid token service", h.name).Next("Check the realm in the registry's settings.")
	}
	// The library takes a private address only if it is the registry's own. On premises the token
	// service often has another, so that is allowed for a registry that is private or was chosen.
	owner := h.base.Host
	if isPrivate(realm.Hostname()) {
		if !slices.Contains(c.options.Named, h.name) && !isPrivate(h.base.Hostname()) {
			return nil, problem.New(problem.Refused, "%s names a token service at the private address %s", h.name, realm.Host).
				Next("If that is right, say so with --source-mirror %s=%s.", h.name, h.name)
		}
		owner = realm.Host
	}
	registry, err := name.NewRegistry(owner)
	if err != nil {
		return nil, err
	}
	how.Insecure = true // The Network decides where a login may go in clear.
	identity := authn.Anonymous
	if !login.IsZero() {
		identity = authn.FromConfig(authn.AuthConfig{Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken})
	}
	via := &tokenTransport{watchdog: watchdog{c, c.options.Timing.Stall}, registry: h.name}
	issued, err := transport.Exchange(ctx, registry, identity, via, scopes, &how.Challenge)
	if answer, ok := errors.AsType[*transport.Error](err); ok {
		failure := &statusError{status: answer.StatusCode, header: via.header, text: diagnostics(answer), fromRegistry: true}
		if failure.status == http.StatusBadRequest && login.IdentityToken != "" { // OAuth's invalid_grant.
			failure.status = http.StatusUnauthorized
		}
		return nil, failure
	}
	if _, failed := errors.AsType[*url.Error](err); err != nil && !failed {
		// The library's message would quote the answer, which may hold a token.
		return nil, errors.New("its token service at " + realm.Host + " gave no usable token")
	}
	if err != nil {
		return nil, err
	}
	issued.Token = cmp.Or(issued.Token, issued.AccessToken)
	c.secrets.Add(issued.Token, issued.RefreshToken)
	h.locked(func() { h.accepted[login] = true })
	return issued, nil
}

// tokenTransport keeps the last answer's header, which the library's error lacks.
type tokenTransport struct {
	watchdog
	registry string
	header   http.Header
}

func (t *tokenTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	t.client.options.Link.noteContact(request.URL, RoleTokens, t.registry)
	response, err := t.watchdog.RoundTrip(request)
	if err == nil {
		t.header = response.Header
	}
	return response, err
}

func isPrivate(hostname string) bool {
	address, err := netip.ParseAddr(hostname)
	return hostname == "localhost" || err == nil && (address.IsPrivate() || address.IsLoopback())
}

func (c *Client) anonymousToken(ctx context.Context, registry string, header http.Header) string {
	how := parseChallenge(header)
	if !how.is("bearer") {
		return ""
	}
	issued, err := c.exchangeToken(ctx, c.host(registry), how, credential.Login{}, strings.Fields(how.Parameters["scope"]))
	if err != nil {
		return ""
	}
	return "Bearer " + issued.Token
}

// noteUnauthorized learns from a 401, and reports whether another try could go better.
func (c *Client) noteUnauthorized(h *host, r request, failure *statusError, sent string) bool {
	how := parseChallenge(failure.header)
	login, _ := c.options.Login(r.repository())
	if how.is("basic") || how.is("bearer") && how.Parameters["realm"] != "" {
		h.locked(func() { h.challenge = how })
	}
	if how.is("basic") {
		return sent == "" && !login.IsZero()
	}
	return how.is("bearer") && (sent == "" || login.RegistryToken == "")
}
