package proxy

import (
	"encoding/json"
	"math"
	"net"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/net/http/httpguts"

	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/config/reverseproxy"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/limiter/routepattern"
	"github.com/sentinel/sentinel/internal/strictdecode"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func newTestCharge(id string) routeCharge {
	return routeCharge{endpoints: []*limiter.Endpoint{{ID: id}}, cost: 1}
}

// The modelled upstreams are a ServeMux, and a router that normalizes case, slashes and dot segments.
func FuzzPathVariantsCharged(f *testing.F) {
	for _, seed := range []string{
		"/api/ingest", "//API/./ingest/", "/a/%2e%2e/api%2Fingest", "/items/a%2Fb/edit", "/tree/x/../y?z", "/free/é|%7c", `/api\ingest;v=1`, "/%", "/tree",
	} {
		f.Add(seed)
	}
	routes, upstream := newRouter(), http.NewServeMux()
	for _, pattern := range []string{"/", "/free/", "/api/ingest", "/items/{id}/edit", "/tree/"} {
		var charge routeCharge
		if pattern != "/" && pattern != "/free/" {
			charge = newTestCharge(pattern)
			upstream.Handle(pattern, &route{charge: charge})
		}
		if err := routes.addRoute(pattern, charge); err != nil {
			f.Fatal(err)
		}
	}
	f.Fuzz(func(t *testing.T, target string) {
		u, err := url.ParseRequestURI(target)
		if err != nil || !strings.HasPrefix(u.Path, "/") {
			return
		}
		forwarded := getForwardedPath(u)
		if sent := (&url.URL{Path: u.Path, RawPath: forwarded}).EscapedPath(); sent != forwarded {
			t.Fatalf("matched path %q differs from forwarded path %q", forwarded, sent)
		}
		charge, status := routes.matchRequest(http.MethodGet, "h", forwarded)
		exhaustive := router{routes.exact, routes.folded, true, math.MaxInt}
		if expected, expectedStatus := exhaustive.matchRequest(http.MethodGet, "h", forwarded); status != expectedStatus || !slices.Equal(charge.endpoints, expected.endpoints) {
			t.Fatal("the optimized match differs from the exhaustive match")
		}
		if status != http.StatusOK {
			return
		}
		for _, read := range []*url.URL{{Path: u.Path, RawPath: forwarded}, {Path: path.Clean(u.Path)}, {Path: path.Clean(strings.ToLower(u.Path))}} {
			handler, pattern := upstream.Handler(&http.Request{Method: http.MethodGet, URL: read})
			if reached, ok := handler.(*route); ok && !slices.Contains(charge.endpoints, reached.charge.endpoints[0]) {
				t.Fatalf("variant %s reaches route %s, which is not charged", read, pattern)
			}
		}
	})
}

func FuzzRemoveDotSegments(f *testing.F) {
	for _, seed := range []string{"a/b/../c", "../..", "a/./", "a/..b/.", "a//b/../c"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, rest string) {
		// Package net/url drops an empty segment that becomes the first segment.
		actual := removeDotSegments(pathVariant{path: "/" + rest}).path
		if strings.Contains(rest, "%") || strings.Contains("/"+rest, "//") {
			if again := removeDotSegments(pathVariant{path: actual}); again.path != actual || again.hasParentSegment {
				t.Fatalf("removeDotSegments is not idempotent: %q, then %q", actual, again.path)
			}
		} else if expected := new(url.URL).ResolveReference(&url.URL{Path: "/" + rest}).Path; actual != expected {
			t.Fatalf("got %q, expected %q", actual, expected)
		}
	})
}

func FuzzAcceptedPatternMatches(f *testing.F) {
	for _, seed := range []string{"POST /items/{id}", "/api/", "/{$}", "GET \tapi.example/Files/{rest...}", "/caf%C3%A9", "/a%2Fb", "/:id", "/a/../b", "/a/%2e"} {
		f.Add(seed)
	}
	wildcard := regexp.MustCompile(`/\{[^/]*`)
	f.Fuzz(func(t *testing.T, pattern string) {
		routes := newRouter()
		if routes.addRoute(pattern, newTestCharge("policy")) != nil {
			return
		}
		front, rest, _ := strings.Cut(pattern, "/")
		method, host := http.MethodGet, front
		if space := strings.IndexAny(front, " \t"); space >= 0 {
			method, host = front[:space], strings.TrimLeft(front[space:], " \t")
		}
		segments := strings.Split(wildcard.ReplaceAllString(strings.TrimSuffix("/"+rest, "{$}"), "/x"), "/")
		for i, segment := range segments {
			segments[i] = url.PathEscape(routepattern.Unescape(segment))
		}
		target := strings.Join(segments, "/")
		if all, ok := listPathVariants(target); !ok || len(all) > 2 {
			return // another variant may cause a rejection
		}
		if charge, status := routes.matchRequest(method, host, target); len(charge.endpoints) != 1 {
			t.Fatalf("%s %s%s: status = %d, expected one charged endpoint", method, host, target, status)
		}
	})
}

func FuzzParseCheckRequest(f *testing.F) {
	for _, seed := range []string{
		`{"endpoint_id":"api","tenant":"acme"}`, "\uFEFF" + `{"endpoint_id":["a","\u0062"],"tenant":null,"cost":2.0,"plan":"pro"}`,
		`{"endpoint_id":"a","cost":1e3}`, `{"endpoint_id":"a","cost":"2"}`, `{"endpoint_id":"a","Cost":2}`, `{"endpoint_id":[[]]}`, `[]`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body string) {
		parsed, err := parseCheckBody([]byte(body))
		if err != nil || parsed.isList {
			return
		}
		actual := parsed.requests[0]
		expected := struct {
			EndpointID   json.RawMessage `json:"endpoint_id"`
			Tenant, Plan string
			Cost         float64
			Checks       any
		}{Cost: 1}
		decoder := json.NewDecoder(strings.NewReader(strings.TrimPrefix(body, "\uFEFF")))
		decoder.DisallowUnknownFields()
		require.NoError(t, decoder.Decode(&expected))
		ids := make([]string, 1)
		if json.Unmarshal(expected.EndpointID, &ids[0]) != nil {
			require.NoError(t, json.Unmarshal(expected.EndpointID, &ids))
		}
		if !slices.Equal(actual.EndpointIDs, ids) || actual.Tenant != expected.Tenant || actual.Plan != expected.Plan || float64(actual.Cost) != expected.Cost || actual.Cost < 1 {
			t.Fatalf("got %+v, expected %+v", actual, expected)
		}
	})
}

func FuzzAcceptedAddressesHaveUsablePorts(f *testing.F) {
	f.Add("127.0.0.1:8080", "http://app:3000")
	f.Add(":80", "http://localhost")
	f.Add("[::1]:08080", "http://[::1]:8080/")
	f.Add("localhost:0", "https://app:99999")
	f.Fuzz(func(t *testing.T, listen, upstream string) {
		root := strictdecode.NewEmptyDocument()
		cfg := reverseproxy.Config{Listen: listen, Upstream: upstream, Routes: []reverseproxy.Route{{Match: "/", Unlimited: true}}}
		cfg.Validate(root, &ratelimits.Config{})
		if root.Err() != nil {
			return
		}
		host, port, err := net.SplitHostPort(listen)
		require.NoError(t, err)
		listenPort, err := strconv.ParseUint(port, 10, 16)
		require.NoError(t, err)
		target, err := url.Parse(upstream)
		require.NoError(t, err)
		if target.Port() == "" {
			return
		}
		if other, err := strconv.ParseUint(target.Port(), 10, 16); err != nil || other == 0 || other == listenPort && host == target.Hostname() {
			t.Fatalf("the upstream cannot be reached, or is the proxy: %v", err)
		}
	})
}

func FuzzDropReservedHeaders(f *testing.F) {
	for _, seed := range []string{"X_Sentinel_Tenant", "x-original-url", "X.Rewrite~URL", "SCRIPT_NAME", "X_Http_Method_Override", "X-Http-Method", "X0Real0Ip", "Accept"} {
		f.Add(seed)
	}
	punctuation := regexp.MustCompile(`[^a-zA-Z0-9]`)
	f.Fuzz(func(t *testing.T, name string) {
		if !httpguts.ValidHeaderFieldName(name) {
			return
		}
		reserved := slices.Contains(reservedHeaders, http.CanonicalHeaderKey(punctuation.ReplaceAllString(name, "-")))
		header := http.Header{name: {"value"}}
		dropReservedHeaders(header)
		if (len(header) == 0) != (reserved && !slices.Contains(overrideHeaders, name)) {
			t.Fatalf("remaining headers = %v", header)
		}
	})
}
