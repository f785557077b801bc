package server

import (
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/server/route"
)

// The principals that are not tenants. They cannot collide with a tenant name, which contains no
// control characters.
const (
	operatorPrincipal = "\x00operator"
	signInPrincipal   = "\x00sign-in"
	servicePrincipal  = "\x00service" // callers of the check API
)

// getPrincipal returns the key under which the resources of caller are counted. An account and all its
// runs have the same key.
func getPrincipal(caller authn.Principal) string {
	switch {
	case caller.Tenant != "":
		return caller.Account().Key()
	case caller.Role.Has(route.OperatorRoles | authn.ConsoleUser):
		return operatorPrincipal + caller.Subject.Key()
	}
	return servicePrincipal
}
