package redisstore

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/sentinel/sentinel/internal/backoff"
)

// FailuresToOpen is the number of consecutive failed round trips that opens a circuit breaker.
const FailuresToOpen = 5

// probeBackoff is how long the breaker stays open before each probe. Service must resume within five
// seconds, and Max leaves one second of that for go-redis to resume dialing.
var probeBackoff = backoff.Exponential{Initial: 250 * time.Millisecond, Max: 4 * time.Second}

// BreakerState indicates whether decisions are being sent to Redis.
type BreakerState int32

// The values of [BreakerState], which are also the values of the breaker's gauge.
const (
	Closed BreakerState = iota
	Open
	HalfOpen
)

func (s BreakerState) String() string { return [...]string{"closed", "open", "half_open"}[s] }

// breaker is a circuit breaker, which fails requests immediately after repeated Redis failures.
type breaker struct {
	onChange func(from, to BreakerState, cause error)

	state    atomic.Int32
	failures atomic.Int32 // consecutive failed round trips
	probeAt  atomic.Int64

	mu        sync.Mutex // held to change state
	openCount int        // consecutive transitions to Open
}

func (b *breaker) getState() BreakerState { return BreakerState(b.state.Load()) }

// allowRequest reports whether a request may go to Redis, and whether it is the single
// probe, whose outcome must be passed to [breaker.recordOutcome].
func (b *breaker) allowRequest(now time.Duration) (ok, probe bool) {
	if state := b.getState(); state != Open || int64(now) < b.probeAt.Load() {
		return state == Closed, false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if state := b.getState(); state != Open || int64(now) < b.probeAt.Load() {
		return state == Closed, false
	}
	b.setState(HalfOpen, nil)
	return true, true
}

// recordOutcome records the result err of a round trip that ended at now. Once the breaker has opened,
// the result is ignored unless probe is set.
func (b *breaker) recordOutcome(now time.Duration, probe bool, err error) {
	if err == nil && !probe && b.failures.Load() == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case !probe && b.getState() != Closed:
	case err == nil:
		b.failures.Store(0)
		if probe {
			b.setState(Closed, nil)
		}
	case probe:
		b.openUntilProbe(now, b.openCount+1, err)
	case b.failures.Add(1) == FailuresToOpen:
		b.openUntilProbe(now, 1, err)
	}
}

func (b *breaker) openUntilProbe(now time.Duration, openCount int, cause error) {
	b.openCount = openCount
	b.probeAt.Store(int64(now + probeBackoff.Delay(openCount)))
	b.setState(Open, cause)
}

func (b *breaker) setState(state BreakerState, cause error) {
	b.onChange(BreakerState(b.state.Swap(int32(state))), state, cause)
}
