package ratelimit

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sentinel/sentinel/internal/backoff"
	"github.com/sentinel/sentinel/internal/limiter"
)

// DeniedError is the error of a wait that cannot succeed. If the required wait exceeds the context's
// deadline, the error matches [context.DeadlineExceeded].
type DeniedError struct {
	// Decision is the denial. Its RetryAfter is zero if no wait can succeed.
	Decision Decision
}

func (e *DeniedError) Error() string {
	switch {
	case e.Decision.OverCapacity:
		return "ratelimit: the cost exceeds the capacity of the limit"
	case e.Decision.RetryAfter == 0:
		return fmt.Sprintf("ratelimit: denied with reason %s, and no retry can succeed", e.Decision.Reason)
	}
	return fmt.Sprintf("ratelimit: the required wait of %s exceeds the context's deadline", e.Decision.RetryAfter)
}

// Is reports whether target is [context.DeadlineExceeded] and a later deadline could have been met.
func (e *DeniedError) Is(target error) bool {
	return target == context.DeadlineExceeded && e.Decision.RetryAfter > 0
}

// Wait blocks until requests are allowed, and charges them as [Guard.CheckAll] does. It returns a
// [*DeniedError] immediately if that can never happen, or not before the deadline of ctx.
//
// A [Concurrency] lease is held until it expires; see [Guard.WaitAndAcquire].
func (g *Guard) Wait(ctx context.Context, requests ...Request) error {
	_, err := g.waitUntilAllowed(ctx, requests, g.limiter.CheckList)
	return err
}

// WaitAndAcquire is like [Guard.Wait], and holds leases as [Guard.Acquire] does.
func (g *Guard) WaitAndAcquire(ctx context.Context, requests ...Request) (release func(), err error) {
	outcome, err := g.waitUntilAllowed(ctx, requests, g.acquireChecks)
	return g.renewUntilReleased(&outcome), err
}

// retryBackoff is the delay after a denial whose end is unknown: a lease can be released, and a store can
// recover, at any time.
var retryBackoff = backoff.Exponential{Initial: 5 * time.Millisecond, Max: 500 * time.Millisecond, Jitter: 0.25}

func (g *Guard) waitUntilAllowed(ctx context.Context, requests []Request, decide func(context.Context, []limiter.Check) (limiter.Outcome, error)) (limiter.Outcome, error) {
	for denialCount := 1; ; denialCount++ {
		checks, err := g.buildChecks(requests) // Update may have changed the policies
		if err != nil {
			return limiter.Outcome{}, err
		}
		outcome, err := decide(ctx, checks)
		if err != nil || outcome.Decision.Allowed {
			return outcome, err
		}
		minDelay := computeMinDelay(checks, &outcome)
		retryAt := time.Now().Add(minDelay)
		if deadline, hasDeadline := ctx.Deadline(); outcome.Decision.RetryAfter == 0 || hasDeadline && deadline.Before(retryAt) {
			return outcome, &DeniedError{Decision(outcome.Decision)}
		}
		if minDelay == 0 {
			retryAt = retryAt.Add(retryBackoff.Delay(denialCount))
		}
		if denialCount == 1 {
			leaveQueue := g.waiters.waitUntilFirst(ctx, fmt.Sprintf("%#v", requests))
			defer leaveQueue()
		}
		if !backoff.Sleep(ctx, time.Until(retryAt)) {
			return outcome, ctx.Err()
		}
	}
}

// computeMinDelay returns the time before which the denied checks cannot be allowed, or zero if that is
// unknown.
func computeMinDelay(checks []limiter.Check, outcome *limiter.Outcome) (delay time.Duration) {
	for i, result := range outcome.Results {
		if !result.Allowed && !result.Unavailable() && !checks[i].Endpoint.IsConcurrency() {
			delay = max(delay, result.RetryAfter)
		}
	}
	return delay
}

// waitQueues orders the goroutines that wait for equal requests. Only the first of each queue retries, so
// n waiters make O(n) calls to the store.
type waitQueues struct {
	mu     sync.Mutex
	queues map[string]*waitQueue
}

type waitQueue struct {
	semaphore   chan struct{}
	waiterCount int
}

// waitUntilFirst blocks until the caller is the first in the queue of key, or ctx ends. In both cases the
// caller must call leaveQueue.
func (w *waitQueues) waitUntilFirst(ctx context.Context, key string) (leaveQueue func()) {
	queue := w.addWaiters(key, 1)
	select {
	case queue.semaphore <- struct{}{}:
		return func() {
			<-queue.semaphore
			w.addWaiters(key, -1)
		}
	case <-ctx.Done():
		return func() { w.addWaiters(key, -1) }
	}
}

// addWaiters changes the number of waiters for key by delta. A queue exists only while it has waiters.
func (w *waitQueues) addWaiters(key string, delta int) *waitQueue {
	w.mu.Lock()
	defer w.mu.Unlock()
	queue := w.queues[key]
	if queue == nil {
		queue = &waitQueue{semaphore: make(chan struct{}, 1)}
		w.queues[key] = queue
	}
	queue.waiterCount += delta
	if queue.waiterCount == 0 {
		delete(w.queues, key)
	}
	return queue
}
