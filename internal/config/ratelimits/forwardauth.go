package ratelimits

import (
	"net/http"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/limiter/routepattern"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// ForwardAuth is the settings of forward auth, which has no routes of its own.
type ForwardAuth struct {
	// Paths lists the patterns whose wildcards path:NAME keys read.
	Paths []string `key:"paths"`

	routesByPolicy map[string][]routeTerms
}

// routeTerms is how one route of the reverse proxy applies a policy.
type routeTerms struct {
	path    string
	maxCost int64 // zero unless responses report the policy's cost
}

// ForwardAuthTerms is how forward auth applies one policy.
type ForwardAuthTerms struct {
	// Paths lists the patterns that apply to the policy, without a method or host.
	Paths []string
	// MaxCost is the largest max_cost of the policy's proxy routes if all of them have one, and otherwise zero.
	MaxCost int64
}

// AddRoute records a route of the reverse proxy, whose costs have been resolved.
func (f *ForwardAuth) AddRoute(pattern string, endpointIDs []string, costs *RouteCosts) {
	if f.routesByPolicy == nil {
		f.routesByPolicy = map[string][]routeTerms{}
	}
	_, path, _ := strings.Cut(pattern, "/")
	for _, id := range endpointIDs {
		route := routeTerms{path: "/" + path}
		if slices.Contains(costs.CostAppliesTo, id) {
			route.maxCost = costs.MaxCost
		}
		f.routesByPolicy[id] = append(f.routesByPolicy[id], route)
	}
}

// BuildTerms returns the terms of the policy endpointID.
func (f *ForwardAuth) BuildTerms(endpointID string) ForwardAuthTerms {
	terms, isAlwaysMetered := ForwardAuthTerms{Paths: slices.Clone(f.Paths)}, true
	for _, route := range f.routesByPolicy[endpointID] {
		terms.Paths = append(terms.Paths, route.path)
		terms.MaxCost, isAlwaysMetered = max(terms.MaxCost, route.maxCost), isAlwaysMetered && route.maxCost > 0
	}
	if !isAlwaysMetered {
		terms.MaxCost = 0
	}
	return terms
}

func (f *ForwardAuth) validatePaths(at strictdecode.Value, policies map[string]Policy) {
	var keyNames []string
	for _, policy := range policies {
		keyNames = append(keyNames, policy.ListKeyNames(PathKey)...)
	}
	muxes := routepattern.NewMuxes()
	for i, path := range f.Paths {
		if !strings.HasPrefix(path, "/") {
			at.Index(i).Errorf(`must be a path pattern with no method or host, such as "/orgs/{org}/"`)
			continue
		}
		pattern, err := routepattern.Parse(path)
		if err == nil {
			err = muxes.Register(pattern, http.NotFoundHandler())
		}
		if err != nil {
			at.Index(i).Errorf("%v", err)
		} else if !slices.ContainsFunc(pattern.Wildcards, func(w routepattern.Wildcard) bool { return slices.Contains(keyNames, w.Name) }) {
			at.Index(i).Errorf("has no wildcard {NAME} that a policy's key reads as path:NAME")
		}
	}
}
