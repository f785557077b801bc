package proxy

import (
	"net/http"
	"slices"

	"github.com/sentinel/sentinel/internal/authn"
)

const (
	allowOriginHeader   = "Access-Control-Allow-Origin"
	requestMethodHeader = "Access-Control-Request-Method"
)

// isPreflight reports whether r is a CORS preflight. It returns false for a request with a body,
// credentials, an upgrade or a method override, since the upstream might process such a request
// without a charge.
func isPreflight(r *http.Request) bool {
	has := func(name string) bool { return len(r.Header[name]) > 0 }
	return r.Method == http.MethodOptions && has("Origin") && has(requestMethodHeader) &&
		r.ContentLength == 0 && !has("Authorization") && !has(authn.APIKeyHeader) && !has("Cookie") && !has("Upgrade") &&
		!slices.ContainsFunc(overrideHeaders, has)
}

// AllowOrigin sets the CORS headers on a response that Sentinel generates, if r's origin is in
// CORSOrigins.
func (f *frontend) AllowOrigin(w http.ResponseWriter, r *http.Request) {
	if len(f.CORSOrigins) == 0 {
		return
	}
	header := w.Header()
	header.Add("Vary", "Origin")
	switch origin := r.Header.Get("Origin"); {
	case origin == "":
		return
	case slices.Contains(f.CORSOrigins, origin):
		header.Set(allowOriginHeader, origin)
		header.Set("Access-Control-Allow-Credentials", "true")
	case slices.Contains(f.CORSOrigins, "*"):
		header.Set(allowOriginHeader, "*")
	default:
		return
	}
	f.exposeLimitHeaders(header)
}

// exposeLimitHeaders exposes the rate-limit headers if header allows a cross-origin read.
func (f *frontend) exposeLimitHeaders(header http.Header) {
	if len(header[allowOriginHeader]) > 0 {
		header.Add("Access-Control-Expose-Headers", f.exposedHeaders)
	}
}
