// Package reverseproxy declares and validates the `proxy` section of the configuration file.
package reverseproxy

import (
	"cmp"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter/routepattern"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// Config is the `proxy` section of a file.
type Config struct {
	Listen   string  `key:"listen"`
	Upstream string  `key:"upstream"`
	Routes   []Route `key:"routes"`
}

// Route assigns rate-limit policies, or no limit, to the requests that match an [http.ServeMux] pattern.
type Route struct {
	Match       string               `key:"match"`
	EndpointIDs strictdecode.Strings `key:"endpoint_id"`
	Unlimited   bool                 `key:"unlimited"`

	ratelimits.RouteCosts
	CostFrom CostSource `key:"cost_from"`

	AllowAddresses strictdecode.Strings `key:"allow_addresses"`
	DenyAddresses  strictdecode.Strings `key:"deny_addresses"`
}

// Validate records the validation errors of c on at, the node that c was decoded from, and sets the
// defaults of its routes.
// [ratelimits.Config.Resolve] must have been called on limits.
func (c *Config) Validate(at strictdecode.Value, limits *ratelimits.Config) {
	host, digits, _ := net.SplitHostPort(c.Listen)
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		at.At("listen").Errorf("must be a host and port, such as 127.0.0.1:8080")
	}
	switch u, err := url.Parse(c.Upstream); {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		at.At("upstream").Errorf("must be a URL such as http://127.0.0.1:3000")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "" || u.Path != "" && u.Path != "/":
		at.At("upstream").Errorf("must have only a scheme, host and port; a request keeps its own path and credentials")
	case parsePort(u) == 0:
		at.At("upstream").Errorf("must have a port from 1 to 65535")
	case port == parsePort(u) && isListenHost(host, u.Hostname()):
		at.At("upstream").Errorf("is the proxy's listen address; set it to the upstream application's URL")
	}
	if len(c.Routes) == 0 {
		at.At("routes").Errorf(`must have a route, such as {match: "POST /login", endpoint_id: auth.login}`)
	}
	muxes := routepattern.NewMuxes()
	for i, route := range c.Routes {
		at := at.At("routes").Index(i)
		pattern, err := routepattern.Parse(route.Match)
		if err == nil {
			err = muxes.Register(pattern, http.NotFoundHandler())
		}
		if err != nil {
			at.At("match").Errorf("%v", err)
		} else {
			route.checkPathKeys(at.At("match"), pattern, limits)
		}
		ratelimits.ValidateAddressLists(at, route.AllowAddresses, route.DenyAddresses)
		route.checkPolicies(at, limits)
		c.Routes[i].resolveCosts(at, limits)
		limits.ForwardAuth.AddRoute(route.Match, route.EndpointIDs, &c.Routes[i].RouteCosts)
	}
}

// checkPathKeys records an error on at for each path:NAME in the keys of r's policies that pattern lacks.
func (r *Route) checkPathKeys(at strictdecode.Value, pattern routepattern.Pattern, limits *ratelimits.Config) {
	for _, id := range r.EndpointIDs {
		policy := limits.Policies[id]
		for _, name := range policy.ListKeyNames(ratelimits.PathKey) {
			if !slices.ContainsFunc(pattern.Wildcards, func(wildcard routepattern.Wildcard) bool { return wildcard.Name == name }) {
				at.Errorf("has no wildcard {%s}, which the key of policy %q reads", name, id)
			}
		}
	}
}

// parsePort returns u's port or its scheme's default port, or zero if the port is out of range.
func parsePort(u *url.URL) uint64 {
	port, err := strconv.ParseUint(cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]), 10, 16)
	if err != nil {
		return 0
	}
	return port
}

// isListenHost reports whether upstream names the listen host, without a DNS lookup.
func isListenHost(listen, upstream string) bool {
	listenAddress, upstreamAddress := resolveLocalhost(listen), resolveLocalhost(upstream)
	isWildcard := listen == "" || listenAddress.IsUnspecified()
	return strings.EqualFold(listen, upstream) || upstreamAddress.IsLoopback() && (isWildcard || listenAddress == upstreamAddress)
}

func resolveLocalhost(host string) netip.Addr {
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	address, _ := netip.ParseAddr(host)
	return address
}

// NeedsJWT is the suffix of the error message for a tenant policy for which no JWT key is configured.
const NeedsJWT = "identifies tenants by JWT; set app.jwt_secret or app.jwks_url, and app.jwt_algorithm_allowlist"

func (r *Route) checkPolicies(at strictdecode.Value, limits *ratelimits.Config) {
	ids := at.At("endpoint_id")
	switch {
	case r.Unlimited && ids.IsPresent():
		at.Errorf("has both endpoint_id and unlimited; keep one")
	case r.Unlimited:
	case len(r.EndpointIDs) == 0:
		ids.Errorf("is required; name a policy, or write unlimited: true")
	case len(r.EndpointIDs) > ratelimits.MaxEndpoints:
		ids.Errorf("may name at most %d policies", ratelimits.MaxEndpoints)
	}
	for i, id := range r.EndpointIDs {
		location := ids
		if ids.Kind() == strictdecode.List {
			location = ids.Index(i)
		}
		switch policy, known := limits.Policies[id]; {
		case !known:
			location.Errorf("is not in policies; %s", strictdecode.SuggestName(id, slices.Sorted(maps.Keys(limits.Policies))))
		case slices.Contains(r.EndpointIDs[:i], id):
			location.Errorf("is listed twice; remove the duplicate")
		case policy.Identity == ratelimits.TenantJWT && !limits.App.AcceptsJWTs():
			location.Errorf("names a policy that %s", NeedsJWT)
		}
	}
}
