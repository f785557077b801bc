package app

import (
	"github.com/sentinel/sentinel/internal/authn/openid"
	"github.com/sentinel/sentinel/internal/config"
)

// newOpenIDClient returns the console's OpenID Connect client, or nil if cfg has no provider.
func newOpenIDClient(cfg *config.Config) *openid.Client {
	jwtConfig := cfg.App.JWTConfig()
	if !jwtConfig.HasOpenIDProvider() {
		return nil
	}
	return openid.NewClient(openid.Options{JWT: jwtConfig, ClientSecret: cfg.AdminClientSecret, Scopes: cfg.App.AdminScopes})
}
