package proxy

import (
	"net/http"
	"slices"

	"github.com/sentinel/sentinel/internal/limiter/httplimit"
)

// overrideHeaders carry a method that many frameworks use instead of the request's method.
var overrideHeaders = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"}

// reservedHeaders are the headers that a client may not send to the upstream.
var reservedHeaders = slices.Concat(overrideHeaders, []string{
	// The upstream trusts these headers because the proxy sets them.
	tenantHeader, "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip",
	// These headers can make the upstream route to a path or method other than the one that was charged.
	"X-Original-Url", "X-Original-Uri", "X-Original-Method", "X-Rewrite-Url", "X-Forwarded-Uri", "X-Forwarded-Method",
	"X-Envoy-Original-Path", "X-Script-Name", "Script-Name", "Path-Info",
})

// dropReservedHeaders removes reservedHeaders from header, ignoring punctuation, since CGI, WSGI and
// PHP treat X_Sentinel_Tenant as X-Sentinel-Tenant. It keeps overrideHeaders that have their canonical
// names, because the routes of those methods have been charged.
func dropReservedHeaders(header http.Header) {
	for name := range header {
		if slices.ContainsFunc(reservedHeaders, func(reserved string) bool { return httplimit.IsHeaderNameVariant(name, reserved) }) && !slices.Contains(overrideHeaders, name) {
			delete(header, name)
		}
	}
}
