package proxy

import (
	"net/http"
	"strings"

	"github.com/sentinel/sentinel/internal/limiter/routepattern"
)

// router finds the policies of a request. It uses ServeMux only for pattern matching, and never calls
// its handlers.
type router struct {
	exact  patternSet
	folded patternSet // the patterns of exact, in lower case

	// These fields let most requests need a single lookup.
	hasUpperCasePattern    bool // some pattern differs between exact and folded
	maxSubtreeLiteralCount int  // the highest literal count of any pattern that matches a trailing slash
}

type patternSet struct {
	all      *http.ServeMux
	subtrees *http.ServeMux // the patterns that match an entire subtree
}

type route struct {
	http.Handler // always nil; embedded because a ServeMux stores only handlers
	charge       routeCharge
	isSubtree    bool // the pattern matches an entire subtree
	literalCount int  // segments of the pattern that are not wildcards
	keyWildcards []routepattern.Wildcard
}

func newRouter() *router {
	return &router{exact: patternSet{http.NewServeMux(), http.NewServeMux()}, folded: patternSet{http.NewServeMux(), http.NewServeMux()}}
}

func (t *router) addRoute(pattern string, charge routeCharge) error {
	parsed, err := routepattern.Parse(pattern)
	if err != nil {
		return err
	}
	r := &route{charge: charge, isSubtree: parsed.IsSubtree, literalCount: parsed.LiteralCount, keyWildcards: listKeyWildcards(parsed, charge.endpoints)}
	if err := (routepattern.Muxes{Exact: t.exact.all, Folded: t.folded.all}).Register(parsed, r); err != nil {
		return err
	}
	if r.isSubtree { // cannot panic: these muxes have a subset of the patterns registered above
		t.exact.subtrees.Handle(parsed.Text, r)
		t.folded.subtrees.Handle(parsed.Folded, r)
	}
	t.hasUpperCasePattern = t.hasUpperCasePattern || parsed.Folded != pattern
	if r.isSubtree || strings.HasSuffix(pattern, "{$}") {
		t.maxSubtreeLiteralCount = max(t.maxSubtreeLiteralCount, r.literalCount)
	}
	return nil
}

// matchRequest returns the combined charge of every route that an upstream might resolve the request to, or
// the status with which to reject the request.
func (t *router) matchRequest(method, host, path string) (charge routeCharge, status int) {
	variants, ok := listPathVariants(path)
	if !ok {
		return routeCharge{}, http.StatusBadRequest
	}
	found := make([]*route, 1, 3)         // the exact match, and then two for each variant
	name, _, _ := strings.Cut(host, ".:") // a host may end in a dot
	probe := &http.Request{Method: strings.ToUpper(method), Host: routepattern.FoldCase(strings.TrimSuffix(name, "."))}
	for _, variant := range variants {
		direct, alternate := t.matchFolded(probe, variant.path)
		if direct == nil && alternate == nil && variant.hasParentSegment {
			return routeCharge{}, http.StatusNotFound // a .. segment escapes the configured routes
		}
		found = append(found, direct, alternate)
		charge.pathValues = alternate.appendPathValues(direct.appendPathValues(charge.pathValues, variant.path), variant.path)
	}
	if !t.hasUpperCasePattern && probe.Method == method && probe.Host == host && isNormalized(path) && routepattern.FoldCase(path) == path {
		found[0] = found[1]
	} else {
		found[0] = t.exact.findRoute(&http.Request{Method: method, Host: host}, path, false)
	}
	charge.pathValues = found[0].appendPathValues(charge.pathValues, path)
	for _, r := range found {
		if r != nil {
			charge.mergeCharge(r.charge)
		}
	}
	if charge.endpoints == nil && found[0] == nil {
		return routeCharge{}, http.StatusNotFound
	}
	return charge, http.StatusOK
}

// matchFolded returns the case-insensitive match of path, and the match with the trailing slash added
// or removed.
func (t *router) matchFolded(probe *http.Request, path string) (direct, alternate *route) {
	direct = t.folded.findRoute(probe, path, true)
	if trimmed, hasSlash := strings.CutSuffix(path, "/"); hasSlash {
		if trimmed != "" {
			alternate = t.folded.findRoute(probe, trimmed, true)
		}
		if alternate != nil && alternate.isSubtree {
			alternate = nil // the subtree also matches with the slash, so direct is at least as specific
		}
		return direct, alternate
	}
	// With a trailing slash added, every path matches "/", so only a match more specific than direct is
	// used.
	if direct != nil && direct.literalCount >= t.maxSubtreeLiteralCount {
		return direct, nil
	}
	alternate = t.folded.findRoute(probe, path+"/", true)
	if alternate != nil && direct != nil && alternate.literalCount <= direct.literalCount {
		alternate = nil
	}
	return direct, alternate
}

// findRoute returns the most specific route that matches, or nil.
func (p patternSet) findRoute(probe *http.Request, path string, fold bool) *route {
	probe.URL = buildMuxURL(path, fold)
	handler, pattern := p.all.Handler(probe)
	r, found := handler.(*route)
	if !found && pattern != "" {
		// The mux would redirect /a/b to a route for /a/b/, which shadows a route for /a/.
		probe.URL = buildMuxURL(path[:strings.LastIndexByte(path, '/')+1], fold)
		handler, _ = p.subtrees.Handler(probe)
		r, _ = handler.(*route)
	}
	return r
}
