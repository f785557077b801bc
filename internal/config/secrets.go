package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// overrideSecret is [applyOverrides] for a secret, in which ${NAME} expands. The file's
// value is neither expanded nor validated if the variable replaces it.
func (l *loader) overrideSecret(target *strictdecode.Secret, n settingNames, check func(*strictdecode.Secret) error) {
	if l.getenv(n.variable) != "" {
		n.key = ""
	} else if n.key != "" {
		strictdecode.ExpandField(l.root.At(n.key), target, l.getenv)
	}
	applyOverrides(l, target, n, func(value string) (_ strictdecode.Secret, err error) {
		if strictdecode.HasReference(value) {
			value, err = strictdecode.Expand(value, l.getenv)
		}
		return strictdecode.Secret(value), err
	}, check)
}

// collectCredentials returns each configured credential by the name of its setting.
func (c *Config) collectCredentials() map[string]strictdecode.Secret {
	credentials := map[string]strictdecode.Secret{
		"app.jwt_secret":              c.App.JWTSecret,
		"app.anonymous_cookie_secret": c.App.AnonymousCookieSecret,
		"SENTINEL_ADMIN_TOKEN":        c.AdminToken,
		envAdminClientSecret:          c.AdminClientSecret,
		"SENTINEL_SECRET_KEY":         c.SecretKey,
		authn.EnvServiceToken:         c.ServiceToken,
	}
	for tenant, token := range c.Tokens {
		credentials[fmt.Sprintf("the token of tenant %q", tenant)] = token
	}
	return credentials
}

// checkPublishedSecrets rejects a secret from the published examples if a listener has a non-loopback
// address. If all listeners are on loopback and c.TrustedProxies is set, it adds a warning, because
// the proxy may expose a listener.
func (c *Config) checkPublishedSecrets(l *loader) {
	if l.Desktop { // `sentinel stdio` has no public listener
		return
	}
	const problem = "%s: is published in Sentinel's repository, so anyone can use it; replace it with the output of `openssl rand -hex 32`"
	credentials := c.collectCredentials()
	for _, setting := range slices.Sorted(maps.Keys(credentials)) {
		switch {
		case !authn.IsPublishedSecret(string(credentials[setting])):
		case c.hasNonLoopbackListener():
			l.errorf(problem+", or listen on loopback only", setting)
		case len(c.TrustedProxies) > 0:
			c.Warnings = append(c.Warnings, fmt.Sprintf(problem, setting))
		}
	}
}

// hideSecretVariables overrides with "" each variable whose value is one of Sentinel's secrets, for
// the tool servers that inherit Sentinel's environment. It matches by value, because a ${NAME}
// reference allows any variable name.
func (c *Config) hideSecretVariables(l *loader) {
	secrets := slices.AppendSeq([]strictdecode.Secret{c.App.RedisURL, c.DatabaseURL, c.OperatorJWT}, maps.Values(c.collectCredentials()))
	secrets = append(secrets, c.listReceiverSecrets()...)
	for i := range c.Servers {
		server := &c.Servers[i]
		if !server.InheritEnv {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(l.known)) {
			if isPartOfSecret(name, l.getenv(name), secrets) {
				if server.Env == nil {
					server.Env = map[string]strictdecode.Scalar{}
				}
				server.Env[name] = ""
			}
		}
	}
}

// isPartOfSecret reports whether the variable's value occurs in a secret. SENTINEL_*
// variables are excluded because no server inherits them.
func isPartOfSecret(name, value string, secrets []strictdecode.Secret) bool {
	return value != "" && !strings.HasPrefix(name, "SENTINEL_") &&
		slices.ContainsFunc(secrets, func(secret strictdecode.Secret) bool { return strings.Contains(string(secret), value) })
}
