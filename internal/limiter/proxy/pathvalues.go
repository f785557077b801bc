package proxy

import (
	"net/http"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/limiter/routepattern"
)

// pathValue is the normalized value of a wildcard that a policy's key uses.
type pathValue struct{ name, value string }

// listKeyWildcards returns the wildcards of pattern that the keys of endpoints use.
func listKeyWildcards(pattern routepattern.Pattern, endpoints []*limiter.Endpoint) []routepattern.Wildcard {
	return slices.DeleteFunc(slices.Clone(pattern.Wildcards), func(wildcard routepattern.Wildcard) bool {
		part := ratelimits.KeyPart{Source: ratelimits.PathKey, Name: wildcard.Name}
		return !slices.ContainsFunc(endpoints, func(e *limiter.Endpoint) bool { return slices.Contains(e.Key, part) })
	})
}

// appendPathValues appends the values that the key wildcards of r, which may be nil, have in the
// escaped path.
func (r *route) appendPathValues(values []pathValue, path string) []pathValue {
	if r == nil {
		return values
	}
	for _, wildcard := range r.keyWildcards {
		// A trailing slash selects no other resource in many routers.
		value := strings.TrimRight(limiter.NormalizeKeyValue(wildcard.ReadValue(path)), "/")
		values = append(values, pathValue{wildcard.Name, value})
	}
	return values
}

// setPathValues sets values on r. It returns false if two values of one name differ, which means that
// the bucket depends on how the upstream normalizes the path.
func setPathValues(r *http.Request, values []pathValue) bool {
	for i, current := range values {
		if slices.ContainsFunc(values[:i], func(earlier pathValue) bool { return earlier.name == current.name && earlier != current }) {
			return false
		}
		r.SetPathValue(current.name, current.value)
	}
	return true
}
