// Package ratelimits declares and validates the rate limiter's settings. It is plain data, which
// the server's configuration and the library share.
package ratelimits

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config/redisurl"
	"github.com/sentinel/sentinel/internal/lazyregexp"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// MemoryURL is the redis_url value that selects the in-memory counter store.
const MemoryURL = "memory://"

// The environment variables that override the configuration file.
const (
	EnvRedisURL     = "SENTINEL_REDIS_URL"
	EnvJWTSecret    = authn.EnvJWTSecret
	EnvCookieSecret = "SENTINEL_ANONYMOUS_COOKIE_SECRET"
)

var cookieNamePattern = lazyregexp.New(`^[a-zA-Z0-9_.-]+$`)

// Dialect is the format of the rate-limit response headers.
type Dialect string

// The header formats. IETFHeaders follows draft-ietf-httpapi-ratelimit-headers-12.
const (
	XRateLimitHeaders Dialect = "x-ratelimit"
	IETFHeaders       Dialect = "ietf"
	NoHeaders         Dialect = "none"
)

// Config is the limiter's sections of a configuration file. Embed it in the struct of the file, decode
// that struct, and call [Config.Resolve].
type Config struct {
	App         App               `key:"app"`
	Policies    map[string]Policy `key:"policies"`
	ForwardAuth ForwardAuth       `key:"forward_auth"`
}

// App is the settings of a deployment. A zero field takes its default.
type App struct {
	LibraryApp
	ServerApp

	// These keys take one value or a list. Loading splits each into two fields of LibraryApp.
	DecodedAudiences strictdecode.Strings `key:"jwt_audience"`
	DecodedIssuers   strictdecode.Strings `key:"jwt_issuer"`
}

// LibraryApp is the settings that package ratelimit exports.
type LibraryApp struct {
	RedisURL       strictdecode.Secret `key:"redis_url"`
	RedisTimeoutMS int64               `key:"redis_timeout_ms"`

	JWTSecret             strictdecode.Secret `key:"jwt_secret"`
	JWKSURL               string              `key:"jwks_url"`
	JWTAlgorithmAllowlist []string            `key:"jwt_algorithm_allowlist"`
	JWTAudience           string
	JWTIssuer             string
	TenantClaim           string `key:"tenant_claim"`
	PlanClaim             string `key:"plan_claim"`

	JWTExtraAudiences []string
	JWTExtraIssuers   []string
	JWTAudienceClaim  string `key:"jwt_audience_claim"`

	Headers Dialect `key:"headers"`

	AnonymousCookieSecret     strictdecode.Secret `key:"anonymous_cookie_secret"`
	AnonymousCookieName       string              `key:"anonymous_cookie_name"`
	AnonymousCookieTTLSeconds int64               `key:"anonymous_cookie_ttl_seconds"`
	AnonymousCookieSecure     *bool               `key:"anonymous_cookie_secure"`
}

// ServerApp is the settings that only the server uses.
type ServerApp struct {
	CORSOrigins    []string `key:"cors_origins"`
	MCPAudience    string   `key:"mcp_audience"`
	MCPScopes      []string `key:"mcp_scopes"`
	AdminAudience  string   `key:"admin_audience"`
	AdminScopes    []string `key:"admin_scopes"`
	AllowAnyTenant bool     `key:"allow_any_tenant"`
	// UserClaim is the claim that names the user of a JWT for mcp_audience. Each user has separate runs.
	UserClaim string `key:"user_claim"`
	// GroupsClaim is the claim that lists the groups of a JWT for mcp_audience.
	GroupsClaim string `key:"groups_claim"`
}

// Resolve applies the environment overrides from getenv and the defaults to c, which was decoded from
// root, and records every validation error on root.
//
// Without an `app` section, counters are stored in memory. A tenant policy does not by itself require
// the JWT keys, since the gateway can charge a tenant policy without a JWT.
func (c *Config) Resolve(root strictdecode.Value, getenv func(string) string) {
	at := root.At("app")
	if !at.IsPresent() {
		c.App.RedisURL = MemoryURL
	}
	c.validateSettings(root, c.App.applyEnvironment(at, getenv))
}

// Load reads the configuration file of an application that uses the library. It requires the app and
// policies sections, and the JWT keys if there is a tenant policy.
func Load(path string, getenv func(string) string) (Config, error) {
	root, err := strictdecode.ReadFile(path)
	if err != nil {
		return Config{}, err
	}
	var c Config
	root.Decode(&c)
	for _, key := range []string{"app", "policies"} {
		if !root.At(key).IsPresent() {
			root.At(key).Errorf("is required")
		}
	}
	c.validateSettings(root, c.App.applyEnvironment(root.At("app"), getenv))
	c.validateTenantAuthentication(root)
	if err := root.Err(); err != nil {
		return Config{}, err
	}
	return c, nil
}

// ValidateCopy returns a copy of a Config built in code, with the defaults and the validation of [Load].
// A tenant policy does not require the JWT settings, since the program may identify tenants itself.
func (c Config) ValidateCopy() (Config, error) {
	root := strictdecode.NewEmptyDocument()
	c.Policies = maps.Clone(c.Policies)
	c.validateSettings(root, locateSecrets(root.At("app")))
	if len(c.App.JWTAlgorithmAllowlist) > 0 {
		c.validateTenantAuthentication(root)
	}
	return c, root.Err()
}

func (c *Config) validateSettings(root strictdecode.Value, from secretSources) {
	for _, id := range slices.Sorted(maps.Keys(c.Policies)) {
		policy := c.Policies[id]
		policy.validateSettings(root.At("policies", id), id)
		c.Policies[id] = policy
	}
	c.ForwardAuth.validatePaths(root.At("forward_auth", "paths"), c.Policies)
	a, at := &c.App, root.At("app")
	a.validateRedis(at, from.redisURL)
	setDefault(at.At("tenant_claim"), &a.TenantClaim, "sub")
	a.JWTConfig().Validate(at, from.jwtSecret)
	a.validateCookie(at, from.cookieSecret)
	setDefault(at.At("headers"), &a.Headers, XRateLimitHeaders)
	validateChoice(at.At("headers"), a.Headers, XRateLimitHeaders, IETFHeaders, NoHeaders)
	if id, ok := c.findFirstPolicy(Anonymous); ok && a.AnonymousCookieSecret == "" && !from.cookieSecret.IsPresent() {
		from.cookieSecret.Errorf("is required, because policy %q is anonymous; set it here or in %s", id, EnvCookieSecret)
	}
	for i, origin := range a.CORSOrigins {
		validateOrigin(at.At("cors_origins").Index(i), origin)
	}
}

// invalidOriginPattern matches origins that no browser sends in an Origin header.
var invalidOriginPattern = lazyregexp.New(`\*|[^[:ascii:]]|^http://.*:80$|^https://.*:443$`)

func validateOrigin(at strictdecode.Value, origin string) {
	switch u, err := url.Parse(origin); {
	case origin == "*":
	case err != nil || u.Host == "" || origin != strings.ToLower(u.Scheme+"://"+u.Host):
		at.Errorf(`must be "*" or an origin such as https://app.example, in lower case and with no path`)
	case invalidOriginPattern.MatchString(origin):
		at.Errorf("would match nothing; list each origin as a browser sends it, with no wildcard or default port, and in punycode")
	}
}

func (c *Config) findFirstPolicy(mode Identity) (string, bool) {
	for _, id := range slices.Sorted(maps.Keys(c.Policies)) {
		if c.Policies[id].Identity == mode {
			return id, true
		}
	}
	return "", false
}

func (a *App) validateRedis(at, urlAt strictdecode.Value) {
	switch address := string(a.RedisURL); address {
	case MemoryURL:
	case "":
		urlAt.Errorf("is required; write redis://host:6379/0, or %s to keep the counters in this process", MemoryURL)
	default:
		if _, err := redisurl.Parse(address); err != nil {
			urlAt.Errorf("%v", err)
		}
	}
	setDefault(at.At("redis_timeout_ms"), &a.RedisTimeoutMS, 100)
	validateRange(at.At("redis_timeout_ms"), a.RedisTimeoutMS, 1, 60_000)
}

func (a *App) validateCookie(at, secretAt strictdecode.Value) {
	authn.ValidateSecret(secretAt, a.AnonymousCookieSecret)
	if a.AnonymousCookieSecret != "" && a.AnonymousCookieSecret == a.JWTSecret {
		secretAt.Errorf("must differ from jwt_secret; generate another with `openssl rand -hex 32`")
	}
	name := at.At("anonymous_cookie_name")
	setDefault(name, &a.AnonymousCookieName, "sentinel_anon_id")
	if !cookieNamePattern.MatchString(a.AnonymousCookieName) {
		name.Errorf("must contain only letters, digits and _ . -")
	}
	ttl := at.At("anonymous_cookie_ttl_seconds")
	setDefault(ttl, &a.AnonymousCookieTTLSeconds, 2_592_000)
	validateRange(ttl, a.AnonymousCookieTTLSeconds, 3600, 7_776_000)
	if a.AnonymousCookieSecure == nil {
		a.AnonymousCookieSecure = new(true)
	}
}

// CollectPlans returns the set of plans that any policy defines.
func (c *Config) CollectPlans() map[string]bool {
	plans := map[string]bool{}
	for _, policy := range c.Policies {
		for plan := range policy.Plans {
			plans[plan] = true
		}
	}
	return plans
}
