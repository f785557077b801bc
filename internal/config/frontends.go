package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

func (c *Config) loadFrontends(l *loader) {
	if c.Proxy != nil {
		strictdecode.ExpandField(l.root.At("proxy", "upstream"), &c.Proxy.Upstream, l.getenv)
		c.Proxy.Validate(l.root.At("proxy"), &c.Config)
		c.Warnings = append(c.Warnings, c.Proxy.ListEstimateWarnings(&c.Config)...)
	}
	l.overrideSecret(&c.ServiceToken, settingNames{variable: authn.EnvServiceToken}, func(token *strictdecode.Secret) error {
		if *token == c.AdminToken || slices.Contains(slices.Collect(maps.Values(c.Tokens)), *token) {
			return errors.New("must differ from the admin token and every tenant's token, because it can consume any tenant's quota")
		}
		return authn.CheckToken(*token)
	})
}

// ValidateFrontends returns an error if the configuration has a tenant policy but no frontend that can
// identify a tenant. Only commands that serve requests need to call it.
func (c *Config) ValidateFrontends() error {
	if c.App.AcceptsJWTs() || c.ServiceToken != "" || c.HasServerEntries() {
		return nil
	}
	if c.Policy != "" || len(c.TenantPolicies) > 0 { // /v1/authorize charges function tools by tenant
		return nil
	}
	for _, id := range slices.Sorted(maps.Keys(c.Policies)) {
		if c.Policies[id].Identity == ratelimits.TenantJWT {
			return Invalid(fmt.Errorf("%s: policies.%s: limits by tenant, but no setting identifies tenants; "+
				"set app.jwt_secret for forward auth, or %s for the check API", c.File, id, authn.EnvServiceToken))
		}
	}
	return nil
}
