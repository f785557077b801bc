package replay

import (
	"slices"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// readCaller returns the principal that the keys user, groups and claims of the episode at describe.
func readCaller(at strictdecode.Value) authn.Principal {
	caller := authn.Principal{Tenant: authn.DefaultTenant}
	if user := at.At("user"); user.IsPresent() {
		user.Decode(&caller.User)
		if err := authn.CheckUser(caller.User); err != nil {
			user.Errorf("%v", err)
		}
	}
	if groups := at.At("groups"); groups.IsPresent() {
		caller.Groups = []string{}
		groups.Decode(&caller.Groups)
		slices.Sort(caller.Groups)
	}
	if claims := at.At("claims"); claims.Kind() == strictdecode.Mapping {
		caller.Claims, _ = rawjson.Parse(claims.JSON()) // fails only on a duplicate key, which the decoder has reported
	} else if claims.IsPresent() {
		claims.Errorf("must be an object")
	}
	return caller
}
