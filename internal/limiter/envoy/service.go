// Package envoy implements Envoy's rate limit service (envoy.service.ratelimit.v3) on the limiter's
// store. It reads the configuration files of envoyproxy/ratelimit, and makes the same decisions.
package envoy

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sentinel/sentinel/internal/config/envoyservice"
	"github.com/sentinel/sentinel/internal/limiter"
)

// Options are the settings and dependencies of a [Service].
type Options struct {
	Config     *envoyservice.Config
	Store      limiter.Store
	Log        *slog.Logger
	Registerer prometheus.Registerer
}

// Service decides rate limit requests. It is safe for concurrent use.
type Service struct {
	options Options
	rules   atomic.Pointer[Rules]
	metrics *metrics

	failureLog, overflowLog rate.Sometimes
}

// NewService returns a service that applies rules.
func NewService(rules *Rules, options Options) *Service {
	s := &Service{
		options: options, metrics: newMetrics(options.Registerer),
		failureLog: rate.Sometimes{Interval: time.Second}, overflowLog: rate.Sometimes{Interval: time.Minute},
	}
	s.SetRules(rules)
	return s
}

// SetRules replaces the rules for later requests. A descriptor keeps its count unless its unit changes.
func (s *Service) SetRules(rules *Rules) { s.rules.Store(rules) }

// ShouldRateLimit implements the RPC. If the store fails, it returns UNAVAILABLE, and Envoy's
// failure_mode_deny decides.
func (s *Service) ShouldRateLimit(ctx context.Context, request *rateLimitRequest) (*rateLimitResponse, error) {
	startedAt := time.Now()
	checks, err := s.rules.Load().matchRequest(request)
	if err != nil {
		s.metrics.invalid.Observe(time.Since(startedAt).Seconds())
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	// The store has its own timeout, and a call that cannot be cancelled needs no extra goroutine.
	if err := s.updateCounters(context.WithoutCancel(ctx), request.GetDomain(), checks); err != nil {
		s.failureLog.Do(func() { s.options.Log.Warn("the rate-limit store failed", "service", "envoy", "error", err) })
		s.metrics.storeFailures.Observe(time.Since(startedAt).Seconds())
		return nil, status.Error(codes.Unavailable, "rate limiter unavailable")
	}
	for i := range checks {
		c := &checks[i]
		if c.hasLimit() && !c.needsCounter() {
			c.timeUntilReset = c.rule.window.findEnd(startedAt, s.options.Config.CalendarMonths).Sub(startedAt)
		}
		c.setStatus()
		if c.hasLimit() {
			s.metrics.countHits(request.GetDomain(), c)
		}
	}
	response, durations := newResponse(s.options.Config, request, checks), s.metrics.allowed
	switch {
	case response.OverallCode == codeOK:
	case s.options.Config.ShadowMode:
		response.OverallCode, durations = codeOK, s.metrics.shadowed
	default:
		durations = s.metrics.denied
	}
	durations.Observe(time.Since(startedAt).Seconds())
	return response, nil
}
