package upstream_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/oauth2"

	"github.com/sentinel/sentinel/internal/testenv"
)

// authServer is a mock authorization server and OpenID provider. It requires PKCE, and revokes a grant
// whose refresh token is used twice.
type authServer struct {
	url string
	key testenv.SigningKey

	mu             sync.Mutex
	grantsByCode   map[string]*mockGrant
	grantsByToken  map[string]*mockGrant // by every access and refresh token that was ever issued
	refreshCount   int
	expiresIn      int
	beforeResponse func() // called between a token rotation and its response
}

type mockGrant struct {
	request                   url.Values // the authorization request, with user
	accessToken, refreshToken string     // empty once invalid
}

func startAuthServer(t *testing.T) *authServer {
	s := &authServer{key: testenv.NewSigningKey("key-1"), grantsByCode: map[string]*mockGrant{}, grantsByToken: map[string]*mockGrant{}, expiresIn: 3600}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, map[string]any{
			"issuer": s.url, "authorization_endpoint": s.url + "/authorize", "token_endpoint": s.url + "/token", "jwks_uri": s.url + "/keys",
			"registration_endpoint": s.url + "/register", "revocation_endpoint": s.url + "/revoke", "code_challenge_methods_supported": []string{"S256"},
			"id_token_signing_alg_values_supported": []string{s.key.Algorithm}, "authorization_response_iss_parameter_supported": true,
		})
	})
	mux.HandleFunc("POST /register", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusCreated, map[string]string{"client_id": rand.Text()})
	})
	mux.Handle("GET /keys", testenv.NewProvider(s.key))
	mux.HandleFunc("GET /authorize", s.serveAuthorization)
	mux.HandleFunc("POST /token", s.serveToken)
	mux.HandleFunc("POST /revoke", func(_ http.ResponseWriter, r *http.Request) {
		s.update(func() {
			if grant := s.grantsByToken[r.FormValue("token")]; grant != nil && grant.request.Get("client_id") == r.FormValue("client_id") {
				grant.accessToken, grant.refreshToken = "", ""
			}
		})
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func (s *authServer) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// serveAuthorization grants the request as the user in its query, or shows a link for each user.
func (s *authServer) serveAuthorization(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if !query.Has("user") {
		w.Header().Set("Content-Type", "text/html")
		for _, user := range []string{"alice", "bob"} {
			fmt.Fprintf(w, `<a id=%s href="?%s&user=%[1]s">%[1]s</a> `, user, query.Encode())
		}
		return
	}
	code := rand.Text()
	s.update(func() { s.grantsByCode[code] = &mockGrant{request: query} })
	http.Redirect(w, r, query.Get("redirect_uri")+"?"+url.Values{"code": {code}, "state": {query.Get("state")}, "iss": {s.url}}.Encode(), http.StatusFound)
}

// findGrant returns the grant that the token request r proves, or nil. The caller must hold s.mu.
func (s *authServer) findGrant(r *http.Request) *mockGrant {
	if r.FormValue("grant_type") == "refresh_token" {
		s.refreshCount++
		grant := s.grantsByToken[r.FormValue("refresh_token")]
		if grant != nil && grant.refreshToken != r.FormValue("refresh_token") {
			grant.accessToken, grant.refreshToken = "", ""
			return nil
		}
		return grant
	}
	grant := s.grantsByCode[r.FormValue("code")]
	delete(s.grantsByCode, r.FormValue("code"))
	if grant == nil || grant.request.Get("redirect_uri") != r.FormValue("redirect_uri") ||
		grant.request.Get("code_challenge") != oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) {
		return nil
	}
	return grant
}

func (s *authServer) serveToken(w http.ResponseWriter, r *http.Request) {
	status, body := http.StatusBadRequest, map[string]any{"error": "invalid_grant"}
	var beforeResponse func()
	s.update(func() {
		grant := s.findGrant(r)
		if grant == nil || grant.request.Get("client_id") != r.FormValue("client_id") || !slices.Equal(grant.request["resource"], r.Form["resource"]) {
			return
		}
		grant.accessToken, grant.refreshToken = rand.Text()+"/+"+rand.Text()+"=", rand.Text()
		s.grantsByToken[grant.accessToken], s.grantsByToken[grant.refreshToken] = grant, grant
		status, beforeResponse = http.StatusOK, s.beforeResponse
		body = map[string]any{
			"access_token": grant.accessToken, "refresh_token": grant.refreshToken, "token_type": "Bearer", "expires_in": s.expiresIn,
			"id_token": s.signJWT(grant.request.Get("client_id"), grant.request.Get("user"), "nonce", grant.request.Get("nonce")),
		}
	})
	if beforeResponse != nil {
		beforeResponse()
	}
	writeJSON(w, status, body)
}

// signJWT returns a JWT of user in the tenant acme.
func (s *authServer) signJWT(audience, user string, extraPairs ...string) string {
	return s.key.Sign(audience, user, append(extraPairs, "iss", s.url, "org", "acme")...)
}

// introspectToken returns the authorization request of a valid access token, or nil.
func (s *authServer) introspectToken(accessToken string) (request url.Values) {
	s.update(func() {
		if grant := s.grantsByToken[accessToken]; grant != nil && grant.accessToken == accessToken {
			request = grant.request
		}
	})
	return request
}

// updateGrants calls change on every grant of user.
func (s *authServer) updateGrants(user string, change func(*mockGrant)) {
	s.update(func() {
		for _, grant := range s.grantsByToken {
			if grant.request.Get("user") == user {
				change(grant)
			}
		}
	})
}

func (s *authServer) expireAccessTokens(user string) {
	s.updateGrants(user, func(grant *mockGrant) { grant.accessToken = "" })
}

func (s *authServer) revokeGrants(user string) {
	s.updateGrants(user, func(grant *mockGrant) { grant.accessToken, grant.refreshToken = "", "" })
}

func (s *authServer) hasValidGrant(user string) (isValid bool) {
	s.updateGrants(user, func(grant *mockGrant) { isValid = isValid || grant.refreshToken != "" })
	return isValid
}

func (s *authServer) countRefreshes() (count int) {
	s.update(func() { count = s.refreshCount })
	return count
}

// assertNoToken fails if text contains the start of any token that s has issued.
func (s *authServer) assertNoToken(t *testing.T, label, text string) {
	t.Helper()
	s.update(func() {
		for token := range s.grantsByToken {
			if strings.Contains(text, token[:20]) {
				t.Errorf("%s contains the token %s", label, token)
			}
		}
	})
}
