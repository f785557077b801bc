package routepattern

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
)

// FuzzWildcardsMatchServeMux checks that each wildcard has the value that [http.ServeMux] gives it.
func FuzzWildcardsMatchServeMux(f *testing.F) {
	f.Add("GET /a/{b}/c/{d...}", "/a/1%2F2/c/3/4")
	f.Add("a.example/{a}/{$}", "/%C3%A9/")
	f.Add("/%7Ba%7D/{b}/", "/%7Ba%7D/c/d")
	f.Fuzz(func(t *testing.T, text, target string) {
		pattern, err := Parse(text)
		address, addressErr := url.ParseRequestURI(target)
		if err != nil || addressErr != nil {
			return
		}
		muxes := NewMuxes()
		err = muxes.Register(pattern, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			for _, wildcard := range pattern.Wildcards {
				if value := Unescape(wildcard.ReadValue(address.EscapedPath())); value != r.PathValue(wildcard.Name) {
					t.Errorf("{%s}: got %q, expected %q", wildcard.Name, value, r.PathValue(wildcard.Name))
				}
			}
		}))
		if err == nil {
			muxes.Exact.ServeHTTP(httptest.NewRecorder(), &http.Request{Method: http.MethodGet, Host: "a.example", URL: address})
		}
	})
}
