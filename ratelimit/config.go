package ratelimit

import (
	"os"

	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// Config is a deployment's settings and its policies, from [LoadConfig] or built
// in code. Its fields mirror the file's keys, and a zero field takes its default.
type Config struct {
	App      App
	Policies map[string]Policy // by endpoint id

	server     ratelimits.ServerApp // the server's settings, if the file is shared with the sentinel server
	isExpanded bool                 // LoadConfig has replaced the ${NAME} references
}

// App is the settings that all policies share.
type App struct {
	RedisURL       Secret // such as redis://host:6379/0, or memory://; required
	RedisTimeoutMS int64  // the timeout of a decision; default 100

	// Middleware for tenant policies needs JWTSecret, JWKSURL or a KeyFunc.
	JWTSecret             Secret   // verifies HS256, HS384 and HS512; 32 characters or more
	JWKSURL               string   // the keys for RS…, PS…, ES… and EdDSA; needs audience and issuer
	JWTAlgorithmAllowlist []string // the algorithms that tokens may use
	JWTAudience           string   // checked if set
	JWTIssuer             string   // checked if set
	TenantClaim           string   // the claim that contains the tenant; default "sub"
	PlanClaim             string   // the claim that selects from Policy.Plans

	JWTExtraAudiences []string // accepted besides JWTAudience: the rest of a jwt_audience list
	JWTExtraIssuers   []string // accepted besides JWTIssuer: the rest of a jwt_issuer list
	JWTAudienceClaim  string   // the claim that contains the audience; default "aud"

	Headers Dialect // XRateLimitHeaders (the default), IETFHeaders or NoHeaders

	AnonymousCookieSecret     Secret // at least 32 characters, distinct from JWTSecret; required by anonymous policies
	AnonymousCookieName       string // default "sentinel_anon_id"
	AnonymousCookieTTLSeconds int64  // default 30 days
	AnonymousCookieSecure     *bool  // default true
}

// Policy is the rate limit of one endpoint. A request consumes one token, which is 1,000,000
// microtokens.
type Policy struct {
	EndpointID                  string    // the policy's key in Config.Policies
	Identity                    Identity  // TenantJWT (the default) or Anonymous
	Algorithm                   Algorithm // TokenBucket, SlidingWindow, Quota or Concurrency
	FailMode                    FailMode  // FailClosed or FailOpen
	FallbackRatePerProcessMicro int64     // microtokens per second while failing open; required
	PolicyVersion               int64     // at least 1; a new version uses new buckets
	Shadow                      bool      // count and log denials, but allow the request

	// Key lists what selects the bucket: "tenant" (the default), "claim:NAME", "address", "path:NAME",
	// "header:NAME" or "global". A key without the tenant or a claim needs no credential.
	Key Strings
	// AllowAddresses and DenyAddresses list IP addresses and CIDRs. Middleware rejects a client that is
	// denied, or is outside a non-empty AllowAddresses, with 403.
	AllowAddresses, DenyAddresses Strings

	// A TokenBucket policy sets Rate and Burst, or else the microtoken fields below.
	Rate  string // such as "5000/s" or "5/15min", per s, min, hour or day; up to a billion
	Burst int64  // in tokens, up to a billion; defaults to the count in Rate

	// CapacityMicro and RefillRateMicroPerSec are the alternative to Rate and Burst, up to 2^30 each.
	CapacityMicro         int64 // the burst size in microtokens
	RefillRateMicroPerSec int64 // 0 disables refill

	// A SlidingWindow policy sets Limit and WindowSizeMicro.
	Limit           int64  // requests in any one window
	WindowSizeMicro int64  // in microseconds; default one minute
	Window          string // the alternative to WindowSizeMicro, such as "1h" or "15min"

	// A Quota policy sets Limit, up to 10^15, and Period. A Concurrency policy sets Limit.
	Period       string // "second", "minute", "hour", "day" or "month"
	TimeZone     string // the IANA time zone of Period; default UTC
	LeaseSeconds int64  // how long a lease lasts unless it is settled or renewed; default 60

	// The precedence is Tenants, then Plans, then the fields above. A change of plan keeps the tenant's
	// usage.
	Plans   map[string]Limits // by the value of App.PlanClaim, or Request.Plan
	Tenants map[string]Limits // by tenant
}

// Limits overrides the limit parameters of a [Policy], for the same algorithm. A zero field inherits
// the policy's value, except that CapacityMicro and RefillRateMicroPerSec are set together.
type Limits = struct {
	Rate  string
	Burst int64

	CapacityMicro         int64
	RefillRateMicroPerSec int64

	Limit           int64
	WindowSizeMicro int64
	Window          string

	Period       string
	TimeZone     string
	LeaseSeconds int64

	Unlimited bool // allow every request, and count none; the other fields have no effect
	Blocked   bool // deny every request; the other fields have no effect
}

// Secret is a string that prints as [redacted].
type Secret = strictdecode.Secret

// Strings is a list of strings. A []string is assignable to it.
type Strings = strictdecode.Strings

// Algorithm is the rate-limiting algorithm of a policy.
type Algorithm = ratelimits.Algorithm

// FailMode is the behaviour of a policy during a store failure.
type FailMode = ratelimits.FailMode

// Identity is the kind of client identity that keys a policy's buckets.
type Identity = ratelimits.Identity

// Dialect is the format of the rate-limit response headers.
type Dialect = ratelimits.Dialect

// The values of [Algorithm], [FailMode], [Identity] and [Dialect].
const (
	TokenBucket   = ratelimits.TokenBucket   // allows a burst, then a steady rate
	SlidingWindow = ratelimits.SlidingWindow // never admits more than Limit in any window
	Quota         = ratelimits.Quota         // admits Limit in each calendar Period
	Concurrency   = ratelimits.Concurrency   // admits Limit requests at a time

	FailClosed = ratelimits.FailClosed // denies requests during a store failure
	FailOpen   = ratelimits.FailOpen   // allows the fallback rate during a store failure

	TenantJWT  = ratelimits.TenantJWT  // counts by the tenant in a bearer JWT
	Anonymous  = ratelimits.Anonymous  // counts by address and signed cookie
	NoIdentity = ratelimits.NoIdentity // counts by a Key that needs no credential

	XRateLimitHeaders = ratelimits.XRateLimitHeaders // X-RateLimit-Limit, -Remaining and -Reset
	IETFHeaders       = ratelimits.IETFHeaders       // as in draft-ietf-httpapi-ratelimit-headers-12
	NoHeaders         = ratelimits.NoHeaders         // only Retry-After
)

// LoadConfig parses the file at path as JSON if its name ends in .json, and otherwise as YAML. The
// error lists every problem, each with its line, its key and a hint.
//
// SENTINEL_REDIS_URL, SENTINEL_JWT_SECRET and SENTINEL_ANONYMOUS_COOKIE_SECRET
// override the file. In a secret or URL, ${NAME} is replaced by that environment
// variable, which must be set.
func LoadConfig(path string) (Config, error) {
	loaded, err := ratelimits.Load(path, os.Getenv)
	if err != nil {
		return Config{}, err
	}
	cfg := Config{App(loaded.App.LibraryApp), make(map[string]Policy, len(loaded.Policies)), loaded.App.ServerApp, true}
	for id, policy := range loaded.Policies {
		cfg.Policies[id] = Policy(policy)
	}
	return cfg, nil
}

// toLimiterConfig converts c to the structs of package ratelimits. The structs are declared again in
// this package so that their fields appear in its documentation; the conversions compile only while
// each pair matches.
func (c *Config) toLimiterConfig() ratelimits.Config {
	cfg := ratelimits.Config{
		App:      ratelimits.App{LibraryApp: ratelimits.LibraryApp(c.App), ServerApp: c.server},
		Policies: make(map[string]ratelimits.Policy, len(c.Policies)),
	}
	for id, policy := range c.Policies {
		cfg.Policies[id] = ratelimits.Policy(policy)
	}
	return cfg
}
