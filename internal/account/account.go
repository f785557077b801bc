// Package account identifies the owner of runs, approvals, grants and sessions: a tenant, or one user
// of a tenant.
package account

import (
	"github.com/sentinel/sentinel/internal/rawjson"
)

// ID identifies an account. User is empty for the account of the tenant itself, which callers without
// a user share. Neither field contains a control character.
type ID struct{ Tenant, User string }

// Key returns a string that differs for each account, for use in map keys, counters and keyed hashes.
// The key of a tenant's own account is the tenant's name.
func (id ID) Key() string {
	if id.User == "" {
		return id.Tenant
	}
	return id.Tenant + "\x1f" + id.User
}

// Includes reports whether the query filter id selects other. An empty field selects every value.
func (id ID) Includes(other ID) bool {
	return (id.Tenant == "" || id.Tenant == other.Tenant) && (id.User == "" || id.User == other.User)
}

// Attributes are what a JWT states about its caller. Requests share them, so they must not be modified.
type Attributes struct {
	// Groups is sorted. It is nil if groups_claim is not set or the JWT lacks that claim.
	Groups []string `json:"groups,omitzero"`
	// Claims is the JWT's payload, or the zero value for a caller without a JWT.
	Claims rawjson.Value `json:"claims,omitzero"`
}

// Size returns the approximate size of a in bytes.
func (a Attributes) Size() int {
	const stringHeaderBytes = 16
	size := a.Claims.Size()
	for _, group := range a.Groups {
		size += stringHeaderBytes + len(group)
	}
	return size
}
