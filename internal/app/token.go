package app

import (
	"cmp"
	"errors"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config"
)

// GetToken returns the default tenant's token or, if isAdmin is true, the admin token.
func GetToken(cfg *config.Config, isAdmin bool) (string, error) {
	credentials, err := loadCredentials(cfg)
	token := credentials.Tokens[authn.DefaultTenant]
	if isAdmin {
		token = credentials.Admin
	}
	if err == nil && token == "" {
		err = config.Invalid(errors.New("the tenant default has no token in this configuration"))
	}
	return string(token), err
}

// SignTestJWT signs a JWT for subject and groups that is valid for one hour. Its audience is that of /mcp if forMCP
// is true, it has a user or groups, or no rate-limit policy is configured.
func SignTestJWT(cfg *config.Config, subject account.ID, groups []string, forMCP bool) (string, error) {
	forMCP = forMCP || subject.User != "" || groups != nil
	if forMCP && cfg.App.MCPAudience == "" {
		return "", config.Invalid(errors.New("--mcp requires app.mcp_audience, which is not set in the configuration"))
	}
	audience := cfg.App.JWTAudience
	if forMCP || len(cfg.Policies) == 0 {
		audience = cmp.Or(cfg.App.MCPAudience, audience)
	}
	if err := authn.CheckTenant(subject.Tenant); err != nil {
		return "", config.Invalid(err)
	}
	if cfg.App.JWTSecret == "" {
		return "", config.Invalid(errors.New("--jwt requires app.jwt_secret, which is not set in the configuration"))
	}
	if claim := cfg.App.UserClaim; audience == cfg.App.MCPAudience && subject.User == "" && claim != "" && claim != cfg.App.TenantClaim {
		return "", config.Invalid(errors.New("--user is required, because app.user_claim is set"))
	}
	token, err := cfg.App.JWTConfig().NewSigner(audience).SignForUser(subject, groups, time.Hour)
	return token, config.Invalid(err)
}
