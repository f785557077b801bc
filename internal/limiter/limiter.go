// Package limiter makes rate-limit decisions. It charges policies to a [Store], applies their fail
// modes, and records metrics. Package httplimit applies the decisions to HTTP.
//
// Package ratelimit is its public API; the server uses it directly.
package limiter

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter/memstore"
	"github.com/sentinel/sentinel/internal/limiter/redisstore"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// Options are the dependencies of a [Limiter]. Each has a process-wide default.
type Options struct {
	Log        *slog.Logger
	Registerer prometheus.Registerer
}

// Limiter evaluates requests against rate limit policies. It is safe for concurrent use.
type Limiter struct {
	policies atomic.Pointer[policySet]
	// updateMutex serializes the changes of policies, and guards namespaces and overrides. Decisions do not take it.
	updateMutex sync.Mutex
	namespaces  namespaceRegistry
	overrides   map[overrideKey]resolvedOverride // nil before the first ApplyOverrides
	metrics     *metrics
	cookies     *authn.Cookies // resolves [Subject.Cookie]

	store   Store
	timeout time.Duration
	// fallbackStore and localGlobalLimits count requests during a failure of store. Without Redis, store
	// is fallbackStore, and localGlobalLimits keeps global limits from consuming the capacity of
	// fallbackStore.
	fallbackStore, localGlobalLimits *memstore.Store

	log                                    *slog.Logger
	startTime                              time.Time
	failureLog, unreadableLog, overrideLog logSampler
}

// New starts a limiter for a cfg that has been resolved or validated. It succeeds if Redis is down,
// and fails if Redis may evict keys.
func New(ctx context.Context, cfg ratelimits.Config, options Options) (*Limiter, error) {
	app := &cfg.App
	l := &Limiter{
		namespaces:        namespaceRegistry{},
		cookies:           app.Cookies(),
		timeout:           time.Duration(app.RedisTimeoutMS) * time.Millisecond,
		fallbackStore:     memstore.New(),
		localGlobalLimits: memstore.New(),
		log:               cmp.Or(options.Log, slog.Default()),
		startTime:         time.Now(),
	}
	metrics, err := newMetrics(cmp.Or(options.Registerer, prometheus.DefaultRegisterer))
	if err != nil {
		return nil, err
	}
	l.metrics = metrics
	l.policies.Store(l.compilePolicies(cfg))
	l.store = l.fallbackStore
	if app.RedisURL != ratelimits.MemoryURL {
		l.store, err = redisstore.New(ctx, redisstore.Options{
			URL:        string(app.RedisURL),
			Timeout:    l.timeout,
			Namespaces: l.listNamespaces(),
			Log:        l.log,
			OnBreaker:  func(state redisstore.BreakerState) { metrics.breaker.Set(float64(state)) },
		})
		if err != nil {
			return nil, fmt.Errorf("app.redis_url: %w", err)
		}
	}
	if app.AcceptsJWTs() {
		l.policies.Load().plans.warnIfUnselectable(&cfg)
	}
	return l, nil
}

// Close closes the store. Later requests that need Redis get a store failure.
func (l *Limiter) Close() error { return l.store.Close() }

// IsShared reports whether counters are in Redis, and not in this process.
func (l *Limiter) IsShared() bool { return l.store != Store(l.fallbackStore) }

// Ready returns nil if the store is available, and otherwise the cause.
func (l *Limiter) Ready(ctx context.Context) error { return l.store.Ready(ctx) }

// BreakerState returns "closed", "open" or "half_open".
func (l *Limiter) BreakerState() string {
	if store, ok := l.store.(*redisstore.Store); ok {
		return store.Breaker().String()
	}
	return redisstore.Closed.String()
}

// Endpoint returns the compiled policy whose endpoint ID is id.
func (l *Limiter) Endpoint(id string) (*Endpoint, error) { return l.policies.Load().findEndpoint(id) }

func (s *policySet) findEndpoint(id string) (*Endpoint, error) {
	if e := s.endpoints[id]; e != nil {
		return e, nil
	}
	return nil, fmt.Errorf("no policy has the endpoint id %q; %s", id, strictdecode.SuggestName(id, slices.Sorted(maps.Keys(s.endpoints))))
}

// Endpoints returns the policies with the given ids, which must be distinct.
func (l *Limiter) Endpoints(ids ...string) ([]*Endpoint, error) {
	if len(ids) == 0 || len(ids) > ratelimits.MaxEndpoints {
		return nil, fmt.Errorf("expected from 1 to %d endpoint ids, got %d", ratelimits.MaxEndpoints, len(ids))
	}
	set, endpoints := l.policies.Load(), make([]*Endpoint, len(ids))
	for i, id := range ids {
		if slices.Contains(ids[:i], id) {
			return nil, fmt.Errorf("the endpoint id %q is listed twice", id)
		}
		var err error
		if endpoints[i], err = set.findEndpoint(id); err != nil {
			return nil, err
		}
	}
	return endpoints, nil
}
