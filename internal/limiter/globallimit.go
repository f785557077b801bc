package limiter

import (
	"context"
	"errors"
	"time"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/limiter/redisstore"
)

// GlobalLimit is the key namespace of a per-minute request limit that applies outside any policy.
type GlobalLimit uint8

// The values of [GlobalLimit]. An address is a result of [authn.ClientAddress].
const (
	TenantLimit GlobalLimit = iota
	AddressLimit
	OperatorLimit
	PreflightLimit // by address, for CORS preflights
)

var globalLimitNamespaces = [...]*bucket.Namespace{
	TenantLimit:    bucket.NewNamespace(bucket.Tenant, "sentinel:budget:", "", ":tenant"),
	AddressLimit:   bucket.NewNamespace(bucket.Address, "sentinel:budget:", "", ":address"),
	OperatorLimit:  bucket.NewNamespace(bucket.Process, "sentinel:budget:", "", ":operator"),
	PreflightLimit: bucket.NewNamespace(bucket.Address, "sentinel:budget:", "", ":preflight"),
}

// AllowGlobal charges one request to the one-minute sliding window of id. A perMinute of zero allows every
// request. Processes on one Redis share the count, and count locally during a Redis failure.
func (l *Limiter) AllowGlobal(ctx context.Context, globalLimit GlobalLimit, id string, perMinute int64) (allowed bool, retryAfter time.Duration) {
	if perMinute <= 0 {
		return true, 0
	}
	charges := []bucket.Charge{globalLimit.newCharge(id, perMinute)}
	if l.IsShared() {
		// Cancellation is ignored, so that a client cannot force the local fallback by disconnecting.
		if result, err := l.store.Take(context.WithoutCancel(ctx), charges); err == nil {
			return result.Allowed, result.RetryAfter
		}
	}
	result, err := l.localGlobalLimits.Take(ctx, charges)
	if err != nil {
		l.logFailure(err)
		return false, time.Second
	}
	return result.Allowed, result.RetryAfter
}

// GetGlobalUsage returns the number of requests in the window of id, and charges nothing. If Redis fails,
// it returns the count of this process, which [Limiter.AllowGlobal] then enforces, and sets isFallback.
func (l *Limiter) GetGlobalUsage(ctx context.Context, globalLimit GlobalLimit, id string, perMinute int64) (used int64, isFallback bool) {
	if perMinute <= 0 {
		return 0, false
	}
	charge := globalLimit.newCharge(id, perMinute)
	if l.IsShared() {
		if result, err := l.peekThroughBreaker(ctx, charge); err == nil {
			return result.Limit - result.Remaining, false
		}
	}
	result, _ := l.localGlobalLimits.Peek(ctx, charge) // a memory store cannot fail
	return result.Limit - result.Remaining, l.IsShared()
}

// peekThroughBreaker is [Store.Peek] with the timeout and the circuit breaker of a decision.
func (l *Limiter) peekThroughBreaker(ctx context.Context, charge bucket.Charge) (result bucket.Result, err error) {
	usages := make([]bucket.Usage, 1)
	if _, err := l.store.Evaluate(ctx, bucket.ModePeek, []bucket.Charge{charge}, usages); err != nil {
		return result, err
	}
	result.Include(0, &charge, usages[0])
	return result, nil
}

// ProbeStore reads a bucket until the store responds, its circuit breaker opens or ctx ends, and returns
// the last error. The breaker then reflects the store's state even if there are no requests.
func (l *Limiter) ProbeStore(ctx context.Context) (err error) {
	for range redisstore.FailuresToOpen {
		_, err = l.peekThroughBreaker(ctx, OperatorLimit.newCharge("probe", 1))
		if err == nil || errors.Is(err, redisstore.ErrCircuitOpen) || ctx.Err() != nil {
			break
		}
	}
	return err
}

func (b GlobalLimit) newCharge(id string, perMinute int64) bucket.Charge {
	return bucket.Charge{
		Key:  bucket.Key{Namespace: globalLimitNamespaces[b], ID: id},
		Rule: bucket.SlidingWindow(min(perMinute, bucket.MaxCapacity), time.Minute.Microseconds()),
		Cost: 1,
	}
}
