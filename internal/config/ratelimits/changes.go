package ratelimits

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
)

// ListChangedKeys returns the keys of the settings whose values differ between a and other.
func (a *LibraryApp) ListChangedKeys(other *LibraryApp) []string {
	untaggedKeys := map[string]string{
		"JWTAudience": "jwt_audience", "JWTExtraAudiences": "jwt_audience",
		"JWTIssuer": "jwt_issuer", "JWTExtraIssuers": "jwt_issuer",
	}
	var keys []string
	before, after := reflect.ValueOf(*a), reflect.ValueOf(*other)
	for i := range before.NumField() {
		first, second := before.Field(i), after.Field(i)
		areEmptyLists := first.Kind() == reflect.Slice && first.Len()+second.Len() == 0
		if !areEmptyLists && !reflect.DeepEqual(first.Interface(), second.Interface()) {
			field := before.Type().Field(i)
			keys = append(keys, cmp.Or(field.Tag.Get("key"), untaggedKeys[field.Name]))
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// ListChangedPolicyIdentities returns the path of each identity and key that differs between a policy of
// c and the policy of next with the same id. Routes were validated against those two settings, which
// also decide whether a route authenticates.
func (c *Config) ListChangedPolicyIdentities(next *Config) (keys []string) {
	for _, id := range slices.Sorted(maps.Keys(next.Policies)) {
		before, exists := c.Policies[id]
		after := next.Policies[id]
		if exists && after.Identity != before.Identity {
			keys = append(keys, "policies."+id+".identity")
		}
		if exists && !slices.Equal(after.ListKeyParts(), before.ListKeyParts()) {
			keys = append(keys, "policies."+id+".key")
		}
	}
	return keys
}
