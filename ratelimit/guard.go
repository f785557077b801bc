// Package ratelimit limits how often, and at what cost, each tenant or anonymous client may call an
// endpoint. Counters are in Redis, where all processes share them exactly, or in the memory of one process.
//
//	guard, err := ratelimit.New(ctx, ratelimit.NewConfig(map[string]ratelimit.Policy{"api": {Rate: "100/min"}}))
//	...
//	defer guard.Close()
//	decision, err := guard.Allow(ctx, "api", userID)
//
// [Guard.Wait] blocks instead of denying, [Guard.RoundTripper] limits outbound HTTP calls, and
// [Guard.Reserve] charges an estimate that is corrected afterwards. Package grpclimit has gRPC interceptors.
//
// # Middleware
//
// Read a file with [LoadConfig], start a [Guard] with [New], and wrap each handler
// in the policy that it is charged to:
//
//	cfg, err := ratelimit.LoadConfig("sentinel.json")
//	...
//	guard, err := ratelimit.New(ctx, cfg)
//	...
//	defer guard.Close()
//
//	mux.Handle("POST /tailor", guard.For("resumint.tailor")(tailor))
//	mux.Handle("POST /login", guard.AnonymousFor("auth.login")(login))
//
// [Guard.For] counts by the tenant in a bearer JWT, or from [WithKeyFunc]. [Guard.AnonymousFor] counts by
// client address and a signed cookie; behind a load balancer it also needs [TrustProxies].
// [Guard.Middleware] can also charge only failed logins, or a cost that the handler reports.
//
// # Pricing plans
//
// A [Policy] can override its limits for each plan and for individual tenants, and can be tested in
// shadow mode first. A route can name several policies, such as a per-second and a per-day limit, and
// can cost more than one request:
//
//	mux.Handle("POST /export", guard.ForN(10, "api.second", "api.day")(export))
//
// # Responses
//
// An allowed request reaches its handler, and its response has X-RateLimit-Limit, -Remaining and
// -Reset, or the headers that App.Headers selects. A denied request gets a JSON body, and:
//
//   - 401 if the token is missing or invalid. No bucket is charged.
//   - 429 if it is over the limit, with Retry-After unless a retry can never succeed.
//     A denied request consumes no quota.
//   - 503 if Redis fails and the policy is [FailClosed].
//
// # When Redis fails
//
// No decision waits longer than redis_timeout_ms. After five failed round trips the circuit breaker
// opens, and decisions skip Redis until a probe succeeds. During the failure a [FailClosed] policy
// denies requests, and a [FailOpen] policy allows its fallback rate in each process. The Reason of the
// [Decision] identifies the case.
package ratelimit

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/limiter/httplimit"
)

// A Guard applies the policies of one [Config]. It is safe for concurrent use.
type Guard struct {
	limiter     *httplimit.Limiter
	keyFunc     KeyFunc // nil if JWTs identify tenants
	acceptsJWTs bool
	waiters     *waitQueues
}

// An Option configures a [Guard].
type Option func(*guardOptions)

type guardOptions struct {
	limiter.Options
	keyFunc KeyFunc
}

// WithKeyFunc makes the middleware take each request's tenant and plan from keyFunc instead of a JWT.
func WithKeyFunc(keyFunc KeyFunc) Option {
	return func(s *guardOptions) { s.keyFunc = keyFunc }
}

// WithLogger sends denials and store failures to log instead of [slog.Default].
func WithLogger(log *slog.Logger) Option {
	return func(s *guardOptions) { s.Log = log }
}

// WithRegisterer registers the metrics with r instead of [prometheus.DefaultRegisterer].
func WithRegisterer(r prometheus.Registerer) Option {
	return func(s *guardOptions) { s.Registerer = r }
}

// New validates cfg and connects to its store; ctx bounds only the startup. Later changes to cfg have
// no effect. ${NAME} expands in a cfg built in code as in [LoadConfig].
//
// If Redis is down, New succeeds and the fail modes apply until Redis is up. New fails if Redis
// rejects the password, or may evict keys, which would reset quotas.
func New(ctx context.Context, cfg Config, options ...Option) (*Guard, error) {
	validated, err := validateConfig(&cfg)
	if err != nil {
		return nil, err
	}
	var settings guardOptions
	for _, option := range options {
		option(&settings)
	}
	log := cmp.Or(settings.Log, slog.Default())
	if authn.IsPublishedSecret(string(validated.App.JWTSecret)) || authn.IsPublishedSecret(string(validated.App.AnonymousCookieSecret)) {
		log.Warn("jwt_secret or anonymous_cookie_secret is published in Sentinel's repository, " +
			"so anyone can sign with it; replace it with the output of `openssl rand -hex 32`")
	}
	l, err := limiter.New(ctx, validated, settings.Options)
	if err != nil {
		return nil, err
	}
	verifier := authn.NewTokenVerifier(ctx, validated.App.JWTConfig(), validated.CollectPlans(), log)
	return &Guard{
		limiter: httplimit.New(l, verifier, &validated.App), keyFunc: settings.keyFunc, acceptsJWTs: validated.App.AcceptsJWTs(),
		waiters: &waitQueues{queues: map[string]*waitQueue{}},
	}, nil
}

func validateConfig(cfg *Config) (ratelimits.Config, error) {
	unvalidated := cfg.toLimiterConfig()
	if !cfg.isExpanded {
		if err := unvalidated.ExpandReferences(os.Getenv); err != nil {
			return ratelimits.Config{}, err
		}
	}
	return unvalidated.ValidateCopy()
}

// Update atomically replaces the policies with those of cfg, and keeps what has been spent. Existing
// middleware applies the new limits, or its previous ones if cfg omits its policy. If cfg is invalid, or
// changes App or a policy's Identity or Key, Update returns an error and changes nothing.
func (g *Guard) Update(cfg Config) error {
	validated, err := validateConfig(&cfg)
	if err != nil {
		return err
	}
	return g.limiter.Update(validated)
}

// Close closes the connections to Redis, and stops refreshing the JWKS.
func (g *Guard) Close() error {
	g.limiter.Verifier.Close()
	return g.limiter.Close()
}

// Ready returns nil if the store is available and, with a JWKS, the keys have been fetched. Use it in
// a readiness probe.
func (g *Guard) Ready(ctx context.Context) error {
	return errors.Join(g.limiter.Ready(ctx), g.limiter.Verifier.Ready())
}
