package limiter

import (
	"errors"
	"time"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/limiter/redisstore"
)

// Reason is why a request was allowed or denied.
type Reason string

// The values of [Reason]. The three ReasonRedis values are for requests that the fallback limiter allowed.
const (
	ReasonAllowed              Reason = "allowed"
	ReasonRateLimited          Reason = "rate_limited"
	ReasonRedisTimeout         Reason = "redis_timeout"
	ReasonRedisConnectionError Reason = "redis_connection_error"
	ReasonRedisNoScriptRetry   Reason = "redis_noscript_retry"
	ReasonCircuitOpen          Reason = "circuit_open"
	ReasonEmergencyLocalLimit  Reason = "emergency_local_limit"
	ReasonFailClosed           Reason = "fail_closed"
	ReasonBlocked              Reason = "blocked"
)

// reasons lists the reasons of the decisions that use a store.
var reasons = [...]Reason{
	ReasonAllowed, ReasonRateLimited, ReasonRedisTimeout, ReasonRedisConnectionError,
	ReasonRedisNoScriptRetry, ReasonCircuitOpen, ReasonEmergencyLocalLimit, ReasonFailClosed,
}

// Decision mirrors ratelimit.Decision, which documents the fields. That type is not an alias, because
// godoc would then hide the fields; a conversion keeps the two types identical.
type Decision struct {
	Allowed           bool
	Reason            Reason
	Limit, Remaining  int64
	RetryAfter, Reset time.Duration
	OverCapacity      bool
	Shadowed          bool
}

// Unavailable reports whether the request was denied because the store failed, rather than because it
// exceeded a limit.
func (d Decision) Unavailable() bool {
	return !d.Allowed && (d.Reason == ReasonFailClosed || d.Reason == ReasonCircuitOpen)
}

func (d *Decision) setFromResult(result *bucket.Result, allowed, denied Reason) {
	d.Allowed, d.Reason, d.Limit, d.Remaining = result.Allowed, denied, result.Limit, result.Remaining
	if result.Allowed {
		d.Reason = allowed
	}
	if result.RetryAfter != bucket.Never {
		d.RetryAfter = result.RetryAfter
	}
	if result.Reset != bucket.Never {
		d.Reset = result.Reset
	}
}

// allowInShadow converts a denial to the decision of a policy in shadow mode.
func (d *Decision) allowInShadow() {
	if !d.Allowed {
		d.Allowed, d.Shadowed, d.RetryAfter, d.OverCapacity = true, true, 0, false
	}
}

// newFailClosedDecision returns the denial of a fail_closed policy after a store failure for reason.
func newFailClosedDecision(reason Reason) Decision {
	if reason != ReasonCircuitOpen {
		reason = ReasonFailClosed
	}
	return Decision{Reason: reason, RetryAfter: time.Second}
}

// classifyStoreError maps a store error to its Reason.
func classifyStoreError(err error) Reason {
	switch {
	case errors.Is(err, redisstore.ErrCircuitOpen):
		return ReasonCircuitOpen
	case errors.Is(err, redisstore.ErrTimeout):
		return ReasonRedisTimeout
	case errors.Is(err, redisstore.ErrNoScript):
		return ReasonRedisNoScriptRetry
	}
	return ReasonRedisConnectionError
}
