package client

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// oauthFixture is a tool server and its authorization server. Only the newest token is valid.
type oauthFixture struct {
	url    string
	issued atomic.Int64
	grant  atomic.Value // the scope and resource of the last token request
}

// newOAuthFixture serves documents at their paths, with ORIGIN replaced by the server's origin.
func newOAuthFixture(t *testing.T, challenge string, documents map[string]string) (*oauthFixture, toolserver.Config) {
	p, mux := &oauthFixture{}, http.NewServeMux()
	server := httptest.NewUnstartedServer(mux)
	p.url = "http://" + server.Listener.Addr().String()
	for path, text := range documents {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, strings.ReplaceAll(text, "ORIGIN", p.url)) })
	}
	mux.HandleFunc("POST /token", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if id, secret, _ := r.BasicAuth(); id != "id" || secret != "hunter2" || r.FormValue("grant_type") != "client_credentials" {
			http.Error(w, `{"error":"obey"}`, http.StatusUnauthorized)
			return
		}
		p.grant.Store(r.FormValue("scope") + " " + strings.ReplaceAll(r.FormValue("resource"), p.url, "ORIGIN"))
		fmt.Fprintf(w, `{"access_token":"t%d","token_type":"Bearer","expires_in":3600}`, p.issued.Add(1))
	})
	mux.Handle("/mcp", newScriptedHandler("modern", false, func(w http.ResponseWriter, r *http.Request, _ mcp.Message) bool {
		if r.Header.Get("Authorization") == fmt.Sprint("Bearer t", p.issued.Load()) {
			return false
		}
		w.Header().Set("WWW-Authenticate", strings.ReplaceAll(challenge, "ORIGIN", p.url))
		w.WriteHeader(http.StatusUnauthorized)
		return true
	}))
	server.Start()
	t.Cleanup(server.Close)
	return p, toolserver.Config{URL: strictdecode.Secret(p.url + "/mcp?key=k"), OAuth: &toolserver.OAuth{ClientID: "id", ClientSecret: "hunter2"}}
}

const (
	resourcePath     = "/.well-known/oauth-protected-resource"
	issuerPath       = "/.well-known/oauth-authorization-server"
	resourceDocument = `{"resource":"ORIGIN/mcp","authorization_servers":["ORIGIN/as"],"scopes_supported":["all"]}`
	issuerDocument   = `{"issuer":"ORIGIN/as","token_endpoint":"ORIGIN/token"}`
)

func TestRevokedTokenRefreshedOnce(t *testing.T) {
	t.Parallel()
	p, config := newOAuthFixture(t, "Bearer", nil)
	config.OAuth.TokenURL, config.OAuth.Scopes = strictdecode.Secret(p.url+"/token"), []string{"a", "b"}
	service := startServer(t, config, Options{}).For(account.ID{Tenant: "a"})
	mustCall(t, service, newMirrorCall("{}"))
	p.issued.Add(1)
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			if _, err := service.Call(t.Context(), newMirrorCall("{}")); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	if p.issued.Load() != 3 || p.grant.Load() != "a b ORIGIN/mcp" {
		t.Errorf("issued token count = %d, scope and resource = %v", p.issued.Load(), p.grant.Load())
	}

	config.OAuth.ClientSecret = "wrong"
	if _, err := startServer(t, config, Options{}).For(account.ID{Tenant: "a"}).Describe(t.Context()); !errors.Is(err, ErrUnavailable) || strings.Contains(err.Error(), "obey") {
		t.Errorf("wrong client secret: error = %v", err)
	}
}

func TestTokenURLDiscovery(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		challenge string
		documents map[string]string
		expected  string
	}{
		{`Bearer resource_metadata="ORIGIN/about", scope="some"`, map[string]string{"/about": resourceDocument, issuerPath + "/as": issuerDocument}, "some ORIGIN/mcp"},
		{`Bearer`, map[string]string{resourcePath + "/mcp": resourceDocument, "/.well-known/openid-configuration/as": issuerDocument}, "all ORIGIN/mcp"},
		{``, map[string]string{resourcePath: strings.Replace(resourceDocument, "/mcp", "/", 1), "/as/.well-known/openid-configuration": issuerDocument}, "all ORIGIN/"},
	} {
		p, config := newOAuthFixture(t, c.challenge, c.documents)
		mustCall(t, startServer(t, config, Options{}).For(account.ID{Tenant: "a"}), newMirrorCall("{}"))
		if p.grant.Load() != c.expected {
			t.Errorf("%s: requested scope and resource = %v", c.challenge, p.grant.Load())
		}
	}
}

func TestMismatchedMetadataRejected(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ resource, issuer, pinned string }{
		"another resource":     {strings.Replace(resourceDocument, "/mcp", "/other", 1), issuerDocument, ""},
		"another issuer":       {resourceDocument, strings.Replace(issuerDocument, "/as", "/other", 1), ""},
		"pinned issuer absent": {resourceDocument, issuerDocument, "/other"},
		"no issuer is listed":  {`{"resource":"ORIGIN/mcp"}`, issuerDocument, ""},
	} {
		p, config := newOAuthFixture(t, "Bearer", map[string]string{resourcePath: c.resource, issuerPath + "/as": c.issuer})
		if c.pinned != "" {
			config.OAuth.Issuer = p.url + c.pinned
		}
		if _, err := startServer(t, config, Options{}).For(account.ID{Tenant: "a"}).Describe(t.Context()); !errors.Is(err, ErrUnavailable) || p.issued.Load() != 0 {
			t.Errorf("%s: error = %v, issued token count = %d", name, err, p.issued.Load())
		}
	}

}
