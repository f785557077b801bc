package app

import (
	"maps"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/datadir"
)

// loadCredentials returns the configured credentials. It generates missing tokens in the data
// directory, so that the server is never unauthenticated by default.
func loadCredentials(cfg *config.Config) (credentials authn.Credentials, err error) {
	dir := datadir.Dir(cfg.DataDir)
	credentials = authn.Credentials{Tokens: maps.Clone(cfg.Tokens), Admin: cfg.AdminToken, Anonymous: cfg.AllowAnonymous, Roles: cfg.Roles, HasUsers: cfg.App.UserClaim != ""}
	if credentials.Admin == "" {
		if credentials.Admin, err = dir.EnsureSecret(datadir.AdminToken); err != nil {
			return credentials, err
		}
	}
	if !cfg.HasAgentCredential() && !cfg.AllowAnonymous {
		if credentials.Tokens[authn.DefaultTenant], err = dir.EnsureSecret(datadir.AgentToken); err != nil {
			return credentials, err
		}
	}
	if cfg.App.MCPAudience != "" {
		credentials.JWTTenant = func(tenant string) bool {
			// `sentinel stdio` runs as the default tenant without a token, so a JWT must not claim that tenant
			// implicitly.
			return cfg.TenantPolicies[tenant] != "" || (cfg.App.AllowAnyTenant && tenant != authn.DefaultTenant)
		}
	}
	return credentials, config.Invalid(authn.CheckAdmin(credentials.Admin, credentials.Tokens))
}
