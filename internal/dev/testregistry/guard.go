package testregistry

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// Account is a login that a Guard knows. The account with no name is anonymous access.
type Account struct {
	Name, Password string
	// RefreshToken is accepted by OAuth in place of the password.
	RefreshToken string
	CanPush      bool
}

// Guard asks for a login before a registry.
type Guard struct {
	Next     http.Handler
	Accounts []Account
	// Tokens makes it a token registry, with its service at /token. Otherwise it is Basic.
	Tokens bool
	// Realm is the token service's address, if that is another Server with this Guard.
	Realm string

	mu     sync.Mutex
	grants map[string][]string
}

// TokenPrefix starts every token that a Guard issues.
const TokenPrefix = "issued-token-"

// Expire ends all the tokens issued so far.
func (g *Guard) Expire() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.grants = nil
}

// SetAccounts replaces the accounts while the Guard is in use.
func (g *Guard) SetAccounts(accounts ...Account) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.Accounts, g.grants = accounts, nil
}

func (g *Guard) account(r *http.Request) (Account, bool) {
	name, password, _ := r.BasicAuth()
	refresh := ""
	if r.URL.Path == "/token" {
		refresh = r.PostFormValue("refresh_token")
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, a := range g.Accounts {
		if refresh != "" && a.RefreshToken == refresh || refresh == "" && a.Name == name && a.Password == password {
			return a, true
		}
	}
	return Account{}, false
}

func (g *Guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	writes := r.Method != http.MethodGet && r.Method != http.MethodHead
	switch account, known := g.account(r); {
	case g.Tokens && r.URL.Path == "/token":
		g.issue(w, r, account, known)
	case g.Tokens:
		g.checkToken(w, r, writes)
	case !known || writes && account.Name == "" && !account.CanPush:
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		Fail(w, http.StatusUnauthorized, "UNAUTHORIZED", "authentication required")
	case writes && !account.CanPush:
		Fail(w, http.StatusForbidden, "DENIED", "requested access to the resource is denied")
	default:
		g.Next.ServeHTTP(w, r)
	}
}

func (g *Guard) issue(w http.ResponseWriter, r *http.Request, account Account, known bool) {
	if !known && (r.Header.Get("Authorization") != "" || r.Method == http.MethodPost) {
		Fail(w, http.StatusUnauthorized, "UNAUTHORIZED", "wrong login")
		return
	}
	_ = r.ParseForm()
	granted := []string{""}
	for _, scope := range strings.Fields(strings.Join(r.Form["scope"], " ")) {
		if parts := strings.Split(scope, ":"); known && len(parts) == 3 {
			granted = append(granted, parts[1]+" pull")
			if account.CanPush && parts[2] != "pull" {
				granted = append(granted, parts[1]+" push")
			}
		}
	}
	token := TokenPrefix + rand.Text()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.grants == nil {
		g.grants = map[string][]string{}
	}
	g.grants[token] = granted
	fmt.Fprintf(w, `{"token":%q,"expires_in":300}`, token)
}

func (g *Guard) checkToken(w http.ResponseWriter, r *http.Request, writes bool) {
	token, sent := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	g.mu.Lock()
	granted := g.grants[token]
	g.mu.Unlock()
	needed := ""
	if parts := route.FindStringSubmatch(r.URL.Path); parts != nil {
		needed = parts[1] + map[bool]string{false: " pull", true: " push"}[writes]
	}
	if slices.Contains(granted, needed) {
		if from := r.URL.Query().Get("from"); from != "" && !slices.Contains(granted, from+" pull") {
			r.URL.RawQuery = ""
		}
		g.Next.ServeHTTP(w, r)
		return
	}
	realm := g.Realm
	if realm == "" {
		realm = map[bool]string{false: "http://", true: "https://"}[r.TLS != nil] + r.Host + "/token"
	}
	challenge := fmt.Sprintf(`Bearer realm=%q,service="test"`, realm)
	if path, _, ok := strings.Cut(needed, " "); ok {
		challenge += `,scope="repository:` + path + map[bool]string{false: `:pull"`, true: `:pull,push"`}[writes]
	}
	if sent {
		challenge += map[bool]string{false: `,error="insufficient_scope"`, true: `,error="invalid_token"`}[granted == nil]
	}
	w.Header().Set("WWW-Authenticate", challenge)
	Fail(w, http.StatusUnauthorized, "UNAUTHORIZED", "authentication required")
}
