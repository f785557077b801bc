package authn

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// RoleGroups lists the groups that have each operator role.
type RoleGroups struct {
	Admin    []string `key:"admin"`
	Approver []string `key:"approver"`
	Auditor  []string `key:"auditor"`
}

// FindRoles returns the operator roles of a member of groups.
func (g RoleGroups) FindRoles(groups []string) (roles Role) {
	for role, granted := range map[Role][]string{Operator: g.Admin, Approver: g.Approver, Auditor: g.Auditor} {
		if slices.ContainsFunc(granted, func(group string) bool { return slices.Contains(groups, group) }) {
			roles |= role
		}
	}
	return roles
}

// Identity is the user of a token for admin_audience. Tenant is empty if the token has no tenant claim.
type Identity struct {
	account.ID
	Groups []string
}

var errNoRole = errors.New("the JWT is valid for admin_audience, but `roles` lists none of its groups")

// IdentifyOperator verifies token, a JWT for admin_audience, and returns its user with the roles that
// groups grants. j must be a result of [TokenVerifier.ForOperators]. It fails if the user has no role.
func (j *JWT) IdentifyOperator(token string, groups RoleGroups) (Principal, error) {
	claims, err := j.IdentifyUser(token)
	if err != nil {
		return Principal{}, err
	}
	roles := groups.FindRoles(claims.Groups)
	if roles == 0 {
		return Principal{}, errNoRole
	}
	return Principal{Role: roles, Subject: account.ID{Tenant: claims.Tenant, User: claims.User}}, nil
}

// IdentifySignIn returns the principal of a user who has signed in to the console with OpenID Connect.
func (a *Authenticator) IdentifySignIn(identity Identity) Principal {
	if next := a.replacement.Load(); next != nil {
		return next.IdentifySignIn(identity)
	}
	caller := Principal{Role: a.credentials.Roles.FindRoles(identity.Groups), Subject: identity.ID}
	if a.credentials.HasUsers && identity.Tenant != "" && a.acceptsJWT(identity.Tenant) {
		caller.Role |= ConsoleUser
	}
	return caller
}

// ForOperators returns the verifier of JWTs for cfg.AdminAudience. It shares the keys of v.
func (v *TokenVerifier) ForOperators(cfg *JWTConfig) *JWT {
	options := cfg.buildOperatorOptions()
	options.Keys = v.options.Keys
	return NewJWT(options)
}

// ReadIdentity returns the user in claims, which are the claims of a verified ID token for
// c.AdminAudience. It fails if the token also has an audience of agents or API clients.
func (c *JWTConfig) ReadIdentity(claims map[string]any) (Identity, error) {
	options := c.buildOperatorOptions()
	result, err := options.readOperatorClaims(claims)
	return Identity{account.ID{Tenant: result.Tenant, User: result.User}, result.Groups}, err
}

// ReadOperatorGroups returns the groups in claims, under the claim name that [JWTConfig.ReadIdentity] uses.
func (c *JWTConfig) ReadOperatorGroups(claims map[string]any) []string {
	options := c.buildOperatorOptions()
	return options.readGroups(claims)
}

func (c *JWTConfig) buildOperatorOptions() JWTOptions {
	options := c.buildOptions()
	options.IsForOperators, options.ForbiddenAudiences = true, c.listClientAudiences()
	options.Audiences = []string{c.AdminAudience}
	options.UserClaim, options.GroupsClaim = cmp.Or(c.UserClaim, "sub"), cmp.Or(c.GroupsClaim, "groups")
	return options
}

// listClientAudiences returns the audiences of the tokens that agents and API clients have.
func (c *JWTConfig) listClientAudiences() []string {
	return listNonEmpty(c.MCPAudience, append([]string{c.Audience}, c.ExtraAudiences...)...)
}

// readOperatorClaims is readUserClaims for a token for admin_audience, whose tenant claim is optional.
func (o *JWTOptions) readOperatorClaims(claims map[string]any) (result UserClaims, err error) {
	for _, audience := range append(readClaimValues(claims, "aud"), readClaimValues(claims, o.AudienceClaim)...) {
		if slices.Contains(o.ForbiddenAudiences, audience) {
			return result, fmt.Errorf("the token is also for the audience %q, so an agent or an API client may have it", audience)
		}
	}
	if result.User, err = o.readUser(claims); err != nil {
		return result, err
	}
	if tenant, err := o.readTenant(claims); err == nil {
		result.Tenant = tenant
	}
	if o.GroupsClaim != "email" || !isEmailUnverified(claims) {
		result.Groups = o.readGroups(claims)
	}
	return result, nil
}

// IsJWT reports whether token has the form of a signed JWT.
func IsJWT(token strictdecode.Secret) bool {
	return strings.HasPrefix(string(token), "eyJ") && strings.Count(string(token), ".") == 2 // eyJ encodes {"
}

func (c *JWTConfig) checkAdminAudience(at strictdecode.Value, hasKeys bool) {
	switch {
	case c.AdminAudience == "":
	case slices.Contains(c.listClientAudiences(), c.AdminAudience):
		at.At("admin_audience").Errorf("must differ from mcp_audience and jwt_audience, or the tokens of agents and API clients would have operator roles")
	case !hasKeys && !c.HasOpenIDProvider():
		at.At("admin_audience").Errorf("requires jwt_issuer to be the https:// URL of an OpenID provider, or requires jwks_url or jwt_secret")
	}
}

// HasOpenIDProvider reports whether the console can sign in at c.Issuer, as the client c.AdminAudience.
func (c *JWTConfig) HasOpenIDProvider() bool {
	return c.AdminAudience != "" && CheckKeySetURL(c.Issuer) == nil
}
