package roles_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	"github.com/sentinel/sentinel/internal/testenv/require"
)

const (
	consoleClientID = "sentinel-console"
	agentClientID   = "agent"
	agentRedirect   = "http://127.0.0.1/callback" // never requested
	// The provider issues a token for mcpAudience only if mcpScope is requested.
	mcpAudience = "api://sentinel-mcp"
	mcpScope    = "mcp:tools"
)

var groupsByUser = map[string][]string{
	"dana": {"dba"}, "sam": {"sales"}, "apollo": {"security"}, "audrey": {"compliance"}, "ada": {"platform"}, "guest": {},
}

// providerOptions select the behaviour of the console's client.
type providerOptions struct {
	clientSecret string
	// usesUserInfo omits the groups and the tenant from ID tokens.
	usesUserInfo bool
	// editRequest, if not nil, changes each authorization request before it is stored.
	editRequest func(*authRequest)
}

// provider is an OpenID provider whose login page has one link for each user. It implements the methods
// of [op.Storage] that the authorization code flow calls.
type provider struct {
	op.Storage
	providerOptions
	url    string
	key    *ecdsa.PrivateKey
	isDown atomic.Bool
	// isUserDisabled and hasRemovedGroups apply to the tokens of every user.
	isUserDisabled, hasRemovedGroups atomic.Bool

	mu           sync.Mutex
	redirectURLs []string
	requests     map[string]authRequest // by ID, by code and by refresh token
}

func startProvider(t *testing.T, options providerOptions) *provider {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	server := httptest.NewUnstartedServer(nil)
	p := &provider{
		providerOptions: options, url: "http://" + server.Listener.Addr().String(), key: key,
		redirectURLs: []string{agentRedirect}, requests: map[string]authRequest{},
	}
	handler, err := op.NewProvider(&op.Config{CodeMethodS256: true, GrantTypeRefreshToken: true}, p, op.StaticIssuer(p.url), op.WithAllowInsecure(), op.WithLogger(slog.New(slog.DiscardHandler)))
	require.NoError(t, err)
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case p.isDown.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Path == "/login":
			p.serveLogin(w, r)
		default:
			handler.ServeHTTP(w, r)
		}
	})
	server.Start()
	t.Cleanup(server.Close)
	return p
}

func (p *provider) serveLogin(w http.ResponseWriter, r *http.Request) {
	id, user := r.FormValue("id"), r.FormValue("user")
	if user == "" {
		w.Header().Set("Content-Type", "text/html")
		for name := range groupsByUser {
			fmt.Fprintf(w, `<p><a id="%s" href="?id=%s&user=%[1]s">%[1]s</a>`, name, url.QueryEscape(id))
		}
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	request := p.requests[id]
	request.user = user
	p.requests[id] = request
	http.Redirect(w, r, "/authorize/callback?id="+url.QueryEscape(id), http.StatusFound)
}

func (p *provider) registerRedirect(address string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.redirectURLs = append(p.redirectURLs, address)
}

// authenticateUser follows authorizationURL as user, and returns the query of the redirect to the client.
func (p *provider) authenticateUser(t *testing.T, authorizationURL, user string) url.Values {
	t.Helper()
	client := http.Client{CheckRedirect: func(next *http.Request, _ []*http.Request) error {
		if "http://"+next.URL.Host != p.url {
			return http.ErrUseLastResponse
		} else if next.URL.Path == "/login" {
			next.URL.RawQuery += "&user=" + user
		}
		return nil
	}}
	response, err := client.Get(authorizationURL)
	require.NoError(t, err)
	defer response.Body.Close()
	location, err := response.Location()
	require.NoError(t, err)
	return location.Query()
}

func (p *provider) CreateAuthRequest(_ context.Context, params *oidc.AuthRequest, _ string) (op.AuthRequest, error) {
	if params.CodeChallengeMethod != oidc.CodeChallengeMethodS256 {
		return nil, errors.New("PKCE with S256 is required")
	}
	request := authRequest{AuthRequest: *params, id: rand.Text(), audiences: []string{params.ClientID}}
	if slices.Contains(params.Scopes, mcpScope) {
		request.audiences = []string{mcpAudience}
	}
	if p.editRequest != nil {
		p.editRequest(&request)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests[request.id] = request
	return &request, nil
}

func (p *provider) AuthRequestByID(_ context.Context, id string) (op.AuthRequest, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	request, exists := p.requests[id]
	if !exists {
		return nil, errors.New("no such request")
	}
	return &request, nil
}

func (p *provider) AuthRequestByCode(ctx context.Context, code string) (op.AuthRequest, error) {
	return p.AuthRequestByID(ctx, code)
}

func (p *provider) SaveAuthCode(_ context.Context, id, code string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests[code] = p.requests[id]
	return nil
}

func (p *provider) DeleteAuthRequest(_ context.Context, id string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.requests, func(_ string, request authRequest) bool { return request.id == id })
	return nil
}

func (*provider) CreateAccessToken(context.Context, op.TokenRequest) (string, time.Time, error) {
	return rand.Text(), time.Now().Add(time.Hour), nil
}

func (p *provider) SigningKey(context.Context) (op.SigningKey, error) { return signingKey{p.key}, nil }

func (p *provider) KeySet(context.Context) ([]op.Key, error) {
	return []op.Key{signingKey{&p.key.PublicKey}}, nil
}

func (*provider) SignatureAlgorithms(context.Context) ([]jose.SignatureAlgorithm, error) {
	return []jose.SignatureAlgorithm{jose.ES256}, nil
}

func (p *provider) GetClientByClientID(_ context.Context, id string) (op.Client, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return &providerClient{id: id, redirectURLs: slices.Clone(p.redirectURLs), hasSecret: id == consoleClientID && p.clientSecret != ""}, nil
}

func (p *provider) AuthorizeClientIDSecret(_ context.Context, _, secret string) error {
	if secret != p.clientSecret {
		return errors.New("invalid client secret")
	}
	return nil
}

// getUserClaims returns the private claims of user. The user guest belongs to no tenant.
func getUserClaims(user string) map[string]any {
	if user == "guest" {
		return map[string]any{"groups": groupsByUser[user]}
	}
	return map[string]any{"groups": groupsByUser[user], "org": "acme"}
}

func (p *provider) SetUserinfoFromScopes(_ context.Context, info *oidc.UserInfo, user, _ string, _ []string) error {
	info.Subject = user
	if !p.usesUserInfo {
		info.Claims = getUserClaims(user)
	}
	return nil
}

func (p *provider) SetUserinfoFromToken(_ context.Context, info *oidc.UserInfo, _, user, _ string) error {
	if p.isUserDisabled.Load() {
		return errors.New("the user is disabled")
	}
	info.Subject, info.Claims = user, getUserClaims(user)
	if p.hasRemovedGroups.Load() {
		delete(info.Claims, "groups")
	}
	return nil
}

func (*provider) GetPrivateClaimsFromScopes(_ context.Context, user, _ string, _ []string) (map[string]any, error) {
	return getUserClaims(user), nil
}

type signingKey struct{ key any }

func (signingKey) ID() string                                  { return "key-1" }
func (signingKey) Use() string                                 { return "sig" }
func (signingKey) Algorithm() jose.SignatureAlgorithm          { return jose.ES256 }
func (signingKey) SignatureAlgorithm() jose.SignatureAlgorithm { return jose.ES256 }
func (k signingKey) Key() any                                  { return k.key }

type authRequest struct {
	oidc.AuthRequest
	id, user  string
	audiences []string
}

func (r *authRequest) GetID() string         { return r.id }
func (*authRequest) GetACR() string          { return "" }
func (*authRequest) GetAMR() []string        { return nil }
func (r *authRequest) GetAudience() []string { return r.audiences }
func (*authRequest) GetAuthTime() time.Time  { return time.Now() }
func (r *authRequest) GetClientID() string   { return r.ClientID }
func (r *authRequest) GetNonce() string      { return r.Nonce }
func (r *authRequest) GetScopes() []string   { return r.Scopes }
func (r *authRequest) GetSubject() string    { return r.user }
func (r *authRequest) Done() bool            { return r.user != "" }

func (r *authRequest) GetCodeChallenge() *oidc.CodeChallenge {
	return &oidc.CodeChallenge{Challenge: r.CodeChallenge, Method: r.CodeChallengeMethod}
}

type providerClient struct {
	op.Client
	id           string
	redirectURLs []string
	hasSecret    bool
}

func (c *providerClient) GetID() string                     { return c.id }
func (c *providerClient) RedirectURIs() []string            { return c.redirectURLs }
func (*providerClient) ApplicationType() op.ApplicationType { return op.ApplicationTypeWeb }
func (*providerClient) ResponseTypes() []oidc.ResponseType {
	return []oidc.ResponseType{oidc.ResponseTypeCode}
}
func (*providerClient) GrantTypes() []oidc.GrantType {
	return []oidc.GrantType{oidc.GrantTypeCode, oidc.GrantTypeRefreshToken}
}
func (*providerClient) LoginURL(id string) string            { return "/login?id=" + id }
func (*providerClient) AccessTokenType() op.AccessTokenType  { return op.AccessTokenTypeJWT }
func (*providerClient) IDTokenLifetime() time.Duration       { return time.Hour }
func (*providerClient) DevMode() bool                        { return true }
func (*providerClient) IsScopeAllowed(string) bool           { return true }
func (*providerClient) IDTokenUserinfoClaimsAssertion() bool { return true }
func (*providerClient) ClockSkew() time.Duration             { return 0 }

func (*providerClient) RestrictAdditionalIdTokenScopes() func([]string) []string { //nolint:revive // the name is op.Client's
	return slices.Clone[[]string]
}

func (*providerClient) RestrictAdditionalAccessTokenScopes() func([]string) []string {
	return slices.Clone[[]string]
}

func (c *providerClient) AuthMethod() oidc.AuthMethod {
	if c.hasSecret {
		return oidc.AuthMethodBasic
	}
	return oidc.AuthMethodNone
}
