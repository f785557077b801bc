package config

import (
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine/run"
)

const envAdminClientSecret = "SENTINEL_ADMIN_CLIENT_SECRET"

// loadOperators validates the roles and the console's sign-in. It must follow loadCredentials.
func (c *Config) loadOperators(l *loader) {
	l.overrideSecret(&c.AdminClientSecret, settingNames{variable: envAdminClientSecret}, nil)
	// A server that inherits this variable must not adopt a user's JWT as its admin token.
	if c.App.AdminAudience != "" && authn.IsJWT(c.AdminToken) {
		c.OperatorJWT, c.AdminToken = c.AdminToken, ""
	}
	for role, groups := range map[string][]string{"admin": c.Roles.Admin, "approver": c.Roles.Approver, "auditor": c.Roles.Auditor} {
		for i, group := range groups {
			if strings.TrimSpace(group) == "" {
				l.root.At("roles", role).Index(i).Errorf("is blank; set a group's name or remove the item")
			}
		}
	}
	if at := l.root.At("roles"); at.IsPresent() && c.App.AdminAudience == "" {
		at.Errorf("has no effect without app.admin_audience; set it to the audience of operators' JWTs, which is also the console's client ID")
	}
	hasProvider := c.App.JWTConfig().HasOpenIDProvider()
	checkScopes(l.root.At("app", "admin_scopes"), c.App.AdminScopes)
	if c.App.AdminScopes != nil && !hasProvider {
		l.root.At("app", "admin_scopes").Errorf("has no effect without admin_audience, and an OpenID provider's URL in jwt_issuer")
	}
	if i := slices.Index(c.Approvers, run.Requester); i >= 0 && (!hasProvider || c.App.UserClaim == "" || c.App.MCPAudience == "") {
		l.root.At("approvers").Index(i).Errorf("requires users who sign in to the console; set app.mcp_audience, app.user_claim and app.admin_audience, " +
			"and an OpenID provider's URL in app.jwt_issuer")
	}
}
