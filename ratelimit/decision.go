package ratelimit

import (
	"time"

	"github.com/sentinel/sentinel/internal/limiter"
)

// Decision is the result of checking one request. If several buckets apply, the fields describe the
// most restrictive bucket.
type Decision struct {
	Allowed bool
	Reason  Reason
	// Limit is how many requests a full bucket admits, and Remaining how many are
	// left. Both are zero if the store failed and the policy fails closed.
	Limit, Remaining int64
	// RetryAfter is how long a denied caller must wait. It is zero if the request was allowed, or if a
	// retry can never succeed.
	RetryAfter time.Duration
	// Reset is the time until the bucket is full again, or zero if it never refills.
	Reset time.Duration
	// OverCapacity is set if the request was denied because its cost exceeds the bucket's capacity.
	OverCapacity bool
	// Shadowed is set if the request was allowed only because the policy that denied it is in shadow mode.
	// Reason is then the reason for that denial.
	Shadowed bool
}

// Unavailable reports whether the request was denied because the store failed, rather than because it
// exceeded a limit.
func (d Decision) Unavailable() bool { return limiter.Decision(d).Unavailable() }

// Reason is why a request was allowed or denied, as written in metrics and logs. It is a string type.
type Reason = limiter.Reason

// The values of [Reason].
const (
	ReasonAllowed     = limiter.ReasonAllowed     // within the limit
	ReasonRateLimited = limiter.ReasonRateLimited // over the limit

	ReasonRedisTimeout         = limiter.ReasonRedisTimeout         // failing open: Redis timed out
	ReasonRedisConnectionError = limiter.ReasonRedisConnectionError // failing open: Redis is unreachable or returned an error
	ReasonRedisNoScriptRetry   = limiter.ReasonRedisNoScriptRetry   // failing open: the script is missing even after a reload
	ReasonCircuitOpen          = limiter.ReasonCircuitOpen          // Redis was skipped; allowed only if failing open

	ReasonEmergencyLocalLimit = limiter.ReasonEmergencyLocalLimit // failing open, but over the fallback rate
	ReasonFailClosed          = limiter.ReasonFailClosed          // the store failed, and the policy fails closed

	ReasonBlocked = limiter.ReasonBlocked // the tenant's or plan's Limits has Blocked set
)
