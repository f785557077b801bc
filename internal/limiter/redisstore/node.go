package redisstore

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sentinel/sentinel/internal/config/redisurl"
	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

const (
	// maxInFlight is the limit on concurrent pipelines to one node. It is high enough to saturate a
	// high-latency Redis. With low latency, batch sizes increase well below this limit.
	maxInFlight = 32
	maxYields   = 4
)

// node is the queue and the circuit breaker of one primary, so that the failure of that
// primary delays no request to another.
type node struct {
	store   *Store
	name    string
	breaker breaker

	inFlight chan struct{} // a semaphore for pipelines

	mu              sync.Mutex
	pending         *pipeline // the pipeline that new requests join, or nil
	lastCallerCount int       // of the pipeline that completed last
	roundTrips      roundTripStats
}

func (s *Store) newNode(name string) *node {
	n := &node{store: s, name: name, inFlight: make(chan struct{}, maxInFlight)}
	n.breaker.onChange = func(from, to BreakerState, cause error) {
		if from == Closed {
			s.log.Error("circuit breaker opened; fail modes apply until Redis recovers", "redis", name, "error", cause)
			s.closeConnections(name)
		} else if to == Closed {
			s.log.Info("circuit breaker closed; Redis has recovered", "redis", name)
		}
		s.reportBreaker()
	}
	return n
}

// Breaker returns Open if the breaker of any primary is open, or else HalfOpen if any
// is half open, or else Closed.
func (s *Store) Breaker() (state BreakerState) {
	for shard := range s.nodes {
		if state != Open {
			state = cmp.Or(s.getNode(shard).breaker.getState(), state)
		}
	}
	return state
}

func (s *Store) reportBreaker() {
	s.breakerMu.Lock()
	defer s.breakerMu.Unlock()
	if state := s.Breaker(); state != s.breakerState {
		s.breakerState = state
		s.onBreaker(state)
	}
}

// submitRequest adds a request to a pipeline, and waits until the pipeline is done or ctx ends.
func (n *node) submitRequest(ctx context.Context, key batchKey, startedAt time.Duration, op operation, charges []bucket.Charge) (*pipeline, resultRef, error) {
	allowed, isProbe := n.breaker.allowRequest(startedAt)
	if !allowed {
		return nil, resultRef{}, ErrCircuitOpen
	}
	p, ref, isSender := n.joinPipeline(key, op, charges, isProbe)
	cancelled := ctx.Done()
	if cancelled == nil {
		if isSender {
			n.sendPipeline(p, startedAt, isProbe)
		}
		<-p.done // a receive costs less than half as much as a select
		return p, ref, ref.err
	}
	if isSender {
		go n.sendPipeline(p, startedAt, isProbe) // the other callers must not depend on ctx
	}
	select {
	case <-p.done:
		return p, ref, ref.err
	case <-cancelled:
		return p, ref, context.Cause(ctx)
	}
}

// joinPipeline adds a request to n.pending, or to its own pipeline if isProbe is set.
// If isSender is true, the caller created the pipeline and must send it.
func (n *node) joinPipeline(key batchKey, op operation, charges []bucket.Charge, isProbe bool) (p *pipeline, ref resultRef, isSender bool) {
	if isProbe {
		p = newPipeline()
		return p, p.add(key, op, charges), true
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	isSender = n.pending == nil || n.pending.full
	if isSender {
		n.pending = newPipeline()
	}
	return n.pending, n.pending.add(key, op, charges), isSender
}

// yieldForBatch lets runnable callers join p, until it has as many as the last completed pipeline. It does
// not yield if there is no other caller.
func (n *node) yieldForBatch(p *pipeline) {
	if len(n.inFlight) > 0 {
		runtime.Gosched()
	}
	for yields := 1; yields < maxYields && n.expectsMoreCallers(p); yields++ {
		runtime.Gosched()
	}
}

func (n *node) expectsMoreCallers(p *pipeline) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return !p.full && p.callerCount < n.lastCallerCount
}

// detachPipeline stops requests from joining p.
func (n *node) detachPipeline(p *pipeline) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.pending == p {
		n.pending = nil
	}
}

// sendPipeline executes p within the timeout of its first request, which began at startedAt.
func (n *node) sendPipeline(p *pipeline, startedAt time.Duration, isProbe bool) {
	s := n.store
	defer func() {
		close(p.done)
		releaseBatches(p.batches)
	}()
	ctx, cancel := s.withTimeout(context.Background(), startedAt)
	defer cancel()

	if !isProbe {
		var err error
		n.yieldForBatch(p)
		n.delayWhileSaturated(p, min(maxBatchDelay, s.timeout/8))
		select {
		case n.inFlight <- struct{}{}:
			defer n.finishPipeline(p)
		case <-ctx.Done():
			err = ErrTimeout
		}
		n.detachPipeline(p)
		if err == nil && n.breaker.getState() != Closed {
			err = ErrCircuitOpen
		}
		if err != nil {
			p.setError(err)
			return
		}
	}

	for _, b := range p.batches {
		b.encodeArgs(s.estimateStoreTime())
	}
	p.sentAt = s.getElapsed()
	s.executeBatches(ctx, p.batches)
	p.receivedAt = s.getElapsed()

	err := p.findNodeError()
	if redis.IsReadOnlyError(err) && s.deployment.Topology == redisurl.Standalone {
		s.closeConnections(n.name) // the host name may resolve to a new primary
	}
	// A timeout is not a breaker failure if the request spent half of s.timeout or more in the local
	// queue.
	if isProbe || p.sentAt-startedAt < s.timeout/2 || !errors.Is(err, ErrTimeout) {
		n.breaker.recordOutcome(p.receivedAt, isProbe, err)
	}
}
