package server

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/server/route"
)

const (
	// probeInterval bounds the load that /readyz, which is unauthenticated, puts on the stores.
	probeInterval = 100 * time.Millisecond
	// probeTimeout is the timeout of a store's readiness check.
	probeTimeout = 2 * time.Second
)

// prober coalesces concurrent readiness checks: calls to check are serialized and at least
// probeInterval apart. Each caller receives the result of a check that began after the caller's
// request.
type prober struct {
	check func() error

	mu   sync.Mutex
	next *probe // the probe that has not started, or nil

	runMu      sync.Mutex
	finishedAt time.Time
}

type probe struct {
	done chan struct{}
	err  error
}

func (p *prober) scheduleProbe() *probe {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.next == nil {
		p.next = &probe{done: make(chan struct{})}
		go p.runProbe(p.next)
	}
	return p.next
}

func (p *prober) runProbe(next *probe) {
	p.runMu.Lock()
	defer p.runMu.Unlock()
	time.Sleep(probeInterval - time.Since(p.finishedAt))
	p.mu.Lock()
	p.next = nil
	p.mu.Unlock()
	next.err, p.finishedAt = p.check(), time.Now()
	close(next.done)
}

// waitForResult returns the result of the check, or the error of ctx if the check has not finished.
func (p *probe) waitForResult(ctx context.Context) error {
	select {
	case <-p.done:
	case <-ctx.Done():
	}
	select {
	case <-p.done:
		return p.err
	default:
		return ctx.Err()
	}
}

func serveHealth(w http.ResponseWriter, _ *route.Request) error {
	return route.WriteOK(w, route.Object{"status": "ok"})
}

// serveReadiness serves /readyz. It is unauthenticated, so it reports only fixed messages. A Redis
// outage affects all replicas simultaneously, so a load balancer that relies on the fail modes passes
// ?exclude=redis.
func (s *Server) serveReadiness(w http.ResponseWriter, r *route.Request) error {
	if s.isShuttingDown.Load() {
		return route.Errorf(http.StatusServiceUnavailable, "shutting down")
	} else if s.Verifier.Ready() != nil {
		return route.Errorf(http.StatusServiceUnavailable, "no keys have been fetched from jwks_url")
	}
	exclude := r.URL.Query().Get("exclude")
	if exclude != "" && exclude != "redis" {
		return route.Errorf(http.StatusUnprocessableEntity, `exclude must be "redis" or absent`)
	}
	ctx, cancel := context.WithTimeout(r.Context(), probeTimeout)
	defer cancel()
	storeProbe, redisProbe := s.storeProber.scheduleProbe(), s.redisProber.scheduleProbe()
	storeErr, redisErr := storeProbe.waitForResult(ctx), redisProbe.waitForResult(ctx)
	redisDetail := "Redis is unavailable, so the fail modes apply"
	if cause := limiter.DescribeFailure(redisErr); cause != "" {
		redisDetail += ": " + cause
	}
	switch {
	case storeErr != nil && s.settings.Load().HasToolServers:
		return route.Errorf(http.StatusServiceUnavailable, "the store is failing")
	case redisErr != nil && exclude == "":
		return route.Errorf(http.StatusServiceUnavailable, "%s", redisDetail)
	case redisErr != nil:
		return s.writeReady(w, route.Object{"status": "degraded", "detail": redisDetail})
	case storeErr != nil:
		return s.writeReady(w, route.Object{"status": "degraded", "detail": "the store is failing; rate limits are not affected"})
	}
	return s.writeReady(w, route.Object{"status": "ready"})
}

// writeReady writes body with status 200. It adds the failure of the last reload without its cause,
// which may quote a file.
func (s *Server) writeReady(w http.ResponseWriter, body route.Object) error {
	if s.HasReloadFailed() {
		body["reload"] = "the last reload failed or needs a restart; the cause is in Sentinel's log"
	}
	return route.WriteOK(w, body)
}
