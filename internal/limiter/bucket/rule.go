package bucket

import (
	"math"
	"math/bits"
	"time"
)

const (
	// Micro is the number of microtokens in a token.
	Micro = 1_000_000
	// MaxCapacity keeps every sum exact in Lua, whose numbers are doubles.
	MaxCapacity = 1_000_000_000 * Micro

	// Forever is the upper bound of a time in microseconds, about 142 years. Longer times saturate to it.
	Forever = 1 << 52
	// Never is an infinite wait.
	Never time.Duration = math.MaxInt64
)

// Kind distinguishes the algorithms that count requests, and not microtokens.
type Kind uint8

// The values of [Kind]. KindRate is a token bucket or a sliding window. KindConcurrency is a sliding
// window whose admissions are leases: each is released by its settlement, or leaves the window.
const (
	KindRate Kind = iota
	KindConcurrency
	KindQuota
)

// Rule contains the parameters of one limit. A bucket stores consumed capacity rather than remaining
// capacity, so its state stays valid under another rule with the same algorithm.
type Rule struct {
	// Capacity is in microtokens for a token bucket, and requests for a window.
	Capacity int64
	// A token bucket refills Tokens tokens every Seconds seconds. For Redis, Tokens × Seconds must be less
	// than 2^53.
	Tokens, Seconds int64
	// Window is the length of a sliding window or a lease, or the nominal length of a quota's period.
	// It is zero for a token bucket.
	Window int64
	// Zone is the time zone of a quota's calendar, or nil if its periods are multiples of Window.
	Zone *time.Location
	// Expiry is the time after the last charge at which a bucket's usage becomes zero, regardless of its
	// value. The constructors set Expiry to the recovery time of an exhausted bucket.
	Expiry int64
	// Shared is set if other rules apply to the same buckets. Expiry must then be at
	// least the longest finite Expiry among them.
	Shared bool
	Kind   Kind
}

// TokenBucket returns the rule of a bucket of capacity microtokens that refills at the rate
// tokens/seconds. If tokens is 0, the bucket never refills.
func TokenBucket(capacity, tokens, seconds int64) Rule {
	rule := Rule{Capacity: capacity, Tokens: tokens, Seconds: seconds}
	rule.Expiry = rule.computeRefillTime(capacity)
	return rule
}

// SlidingWindow returns the rule that admits at most limit requests in any interval of window
// microseconds.
func SlidingWindow(limit, window int64) Rule {
	return Rule{Capacity: limit, Window: window, Expiry: window}
}

// Concurrency returns the rule that admits limit simultaneous leases, each of which expires after lease
// microseconds.
func Concurrency(limit, lease int64) Rule {
	rule := SlidingWindow(limit, lease)
	rule.Kind = KindConcurrency
	return rule
}

// NewCounter returns a rule with the algorithm of r that counts requests over window and denies none. r
// must not be a token bucket.
func (r *Rule) NewCounter(window int64) Rule {
	if r.Kind == KindQuota {
		return Quota(Forever, window, r.Zone)
	}
	counter := SlidingWindow(Forever, window)
	counter.Kind = r.Kind
	return counter
}

// Units converts cost from requests to the unit of r.Capacity. A cost above the capacity is clamped to
// just above the capacity, so that no sum overflows.
func (r *Rule) Units(cost int64) int64 {
	if r.Window > 0 {
		return min(cost, r.Capacity+1)
	}
	return min(cost, r.Capacity/Micro+1) * Micro
}

// Limit returns how many requests a new bucket admits.
func (r *Rule) Limit() int64 { return r.toRequests(r.Capacity) }

// toRequests rounds units down to an integer number of requests.
func (r *Rule) toRequests(units int64) int64 {
	if r.Window > 0 {
		return units
	}
	return units / Micro
}

// computeUsageAfter returns the part of used that a token bucket has not refilled after elapsed.
func (r *Rule) computeUsageAfter(used, elapsed int64) int64 {
	if elapsed >= r.Expiry {
		return 0
	}
	return max(0, used-mulDiv(elapsed, r.Tokens, 0, r.Seconds))
}

// computeRecoveryTime returns the time from the last charge until a token bucket has refilled units. The
// result is bounded, because usage from a larger plan could otherwise take years to refill.
func (r *Rule) computeRecoveryTime(units int64) int64 {
	if r.Tokens == 0 {
		return Forever
	}
	return min(r.computeRefillTime(units), r.Expiry)
}

// computeRefillTime returns the minimum time to refill units microtokens.
func (r *Rule) computeRefillTime(units int64) int64 {
	if units <= 0 {
		return 0
	}
	return mulDiv(units, r.Seconds, r.Tokens-1, r.Tokens)
}

// mulDiv returns (a×b + round) / divisor without overflow, and at most Forever.
func mulDiv(a, b, round, divisor int64) int64 {
	high, low := bits.Mul64(uint64(a), uint64(b))
	low, carry := bits.Add64(low, uint64(round), 0)
	high += carry
	if high >= uint64(divisor) {
		return Forever
	}
	quotient, _ := bits.Div64(high, low, uint64(divisor))
	return int64(min(quotient, Forever))
}
