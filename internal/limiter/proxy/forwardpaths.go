package proxy

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter"
)

// originalURIHeaders are the headers in which Caddy and Traefik, and by convention nginx, send the client's URI.
var originalURIHeaders = [...]string{"X-Forwarded-Uri", "X-Original-Uri"}

func hasPathKey(e *limiter.Endpoint) bool {
	return slices.ContainsFunc(e.Key, func(part ratelimits.KeyPart) bool { return part.Source == ratelimits.PathKey })
}

// listOriginalURIs returns each text in the forward-auth request r that may be the client's URI. A proxy
// overwrites only the one that it uses, so the others may come from the client.
func listOriginalURIs(r *http.Request) (uris []string) {
	if _, path, hasPath := strings.Cut(strings.TrimPrefix(getForwardedPath(r.URL), ForwardAuthPath), "/"); hasPath {
		uris = append(uris, "/"+path) // Envoy's format
	}
	for _, name := range originalURIHeaders {
		uris = append(uris, r.Header[name]...)
	}
	return uris
}

// pathMatcher reads the values of path:NAME keys for forward auth. It is safe for concurrent use.
type pathMatcher struct {
	routersByPolicy sync.Map // maps an endpoint ID to *policyRouters
}

// policyRouters has the patterns of endpoint. Routes that differ only in method or host may have
// conflicting paths, which need separate routers.
type policyRouters struct {
	endpoint *limiter.Endpoint
	routers  []*router
}

func (m *pathMatcher) getRouters(e *limiter.Endpoint) []*router {
	if cached, isCached := m.routersByPolicy.Load(e.ID); isCached && cached.(*policyRouters).endpoint == e {
		return cached.(*policyRouters).routers
	}
	charge, routers := routeCharge{endpoints: []*limiter.Endpoint{e}}, []*router{newRouter()}
	for _, path := range slices.Compact(slices.Sorted(slices.Values(e.ForwardAuth.Paths))) {
		if routers[0].addRoute(path, charge) != nil {
			separate := newRouter()
			_ = separate.addRoute(path, charge) // the configuration has validated its syntax
			routers = append(routers, separate)
		}
	}
	m.routersByPolicy.Store(e.ID, &policyRouters{e, routers})
	return routers
}

// applyPathValues sets on r the values that the keys of endpoints have in the client's URI, and returns
// 200 or the status with which to reject r.
func (m *pathMatcher) applyPathValues(r *http.Request, endpoints []*limiter.Endpoint) int {
	uris := listOriginalURIs(r)
	if len(uris) > 1+len(originalURIHeaders) {
		return http.StatusBadRequest
	}
	var values []pathValue
	for _, uri := range uris {
		target, _, _ := strings.Cut(uri, "?")
		if len(target) > maxPathBytes {
			return http.StatusRequestURITooLong
		}
		parsed, err := url.ParseRequestURI(target)
		if err != nil || !strings.HasPrefix(getForwardedPath(parsed), "/") {
			return http.StatusBadRequest
		}
		for _, e := range endpoints {
			if !hasPathKey(e) {
				continue
			}
			for _, routes := range m.getRouters(e) {
				charge, status := routes.matchRequest(http.MethodGet, "", getForwardedPath(parsed))
				if status == http.StatusBadRequest {
					return status
				}
				values = append(values, charge.pathValues...)
			}
		}
	}
	if !setPathValues(r, values) {
		return http.StatusBadRequest
	}
	return http.StatusOK
}
