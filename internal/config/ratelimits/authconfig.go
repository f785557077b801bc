package ratelimits

import (
	"time"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// JWTConfig returns a copy of the JWT settings.
func (a *App) JWTConfig() *authn.JWTConfig {
	return &authn.JWTConfig{
		Secret: a.JWTSecret, JWKSURL: a.JWKSURL, Algorithms: a.JWTAlgorithmAllowlist,
		Audience: a.JWTAudience, ExtraAudiences: a.JWTExtraAudiences,
		Issuer: a.JWTIssuer, ExtraIssuers: a.JWTExtraIssuers,
		AudienceClaim: a.JWTAudienceClaim, TenantClaim: a.TenantClaim, PlanClaim: a.PlanClaim,
		UserClaim: a.UserClaim, GroupsClaim: a.GroupsClaim,
		MCPAudience: a.MCPAudience, AdminAudience: a.AdminAudience, AllowAnyTenant: a.AllowAnyTenant,
	}
}

// AcceptsJWTs returns the result of [authn.JWTConfig.AcceptsJWTs] for the JWT settings of a.
func (a *App) AcceptsJWTs() bool { return a.JWTConfig().AcceptsJWTs() }

// Cookies returns the codec of the anonymous cookie, or nil if the cookie has no secret.
func (a *App) Cookies() *authn.Cookies {
	if a.AnonymousCookieSecret == "" {
		return nil
	}
	return &authn.Cookies{
		Secret: []byte(a.AnonymousCookieSecret),
		Name:   a.AnonymousCookieName,
		TTL:    time.Duration(a.AnonymousCookieTTLSeconds) * time.Second,
		Secure: *a.AnonymousCookieSecure,
	}
}

func (c *Config) validateTenantAuthentication(root strictdecode.Value) {
	id, needed := c.findFirstPolicy(TenantJWT)
	switch secret := root.At("app", "jwt_secret"); {
	case !needed || c.App.AcceptsJWTs():
	case c.App.JWKSURL == "" && !secret.IsPresent():
		secret.Errorf("is required, because policy %q identifies tenants by JWT; set it here or in %s, or set jwks_url", id, EnvJWTSecret)
	case c.App.JWKSURL != "" && (c.App.MCPAudience != "" || c.App.AdminAudience != ""):
		root.At("app", "jwt_audience").Errorf("is required with jwks_url, because policy %q identifies tenants by JWT", id)
	}
}
