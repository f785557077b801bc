package oauth_test

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/oauth"
)

// FuzzChallenge checks that a tool server's header yields only printable scopes, and only from a Bearer challenge.
func FuzzChallenge(f *testing.F) {
	f.Add(`Bearer resource_metadata="https://a.example/m", scope="read write", error="insufficient_scope"`)
	f.Add(`Basic realm="a, \"b\"", bearer scope=read`)
	f.Add("Bearer scope=\"a\x1b[0m \u202eb\"")
	scopePattern := regexp.MustCompile(`^[!-~]+$`)
	f.Fuzz(func(t *testing.T, header string) {
		challenge := oauth.ParseChallenge(&url.URL{Scheme: "https", Host: "a.example"}, http.Header{"Www-Authenticate": {header}}, nil)
		if challenge.IsPresent && !strings.Contains(strings.ToLower(header), "bearer") {
			t.Errorf("got %+v from %q, expected no challenge", challenge, header)
		}
		for _, scope := range challenge.Scopes {
			if !scopePattern.MatchString(scope) {
				t.Errorf("got the scope %q from %q, expected printable ASCII", scope, header)
			}
		}
	})
}
