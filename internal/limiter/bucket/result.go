package bucket

import "time"

// leaseRetryAfter bounds the RetryAfter of a concurrency limit, whose leases may be released at any time.
const leaseRetryAfter = time.Second

// Charge is the cost of a request to one bucket. A store is given a list of charges
// with distinct keys, and applies all of them or none.
type Charge struct {
	Key  Key
	Rule Rule
	Cost int64 // in requests, at least 1
}

// Fits reports whether used, the result of [Rule.Used], plus the cost of c is within c.Rule.Capacity.
func (c *Charge) Fits(used int64) bool { return used+c.Rule.Units(c.Cost) <= c.Rule.Capacity }

// FitsUsage is [Charge.Fits] for the usage that a store reported without applying c.
func (c *Charge) FitsUsage(usage Usage) bool {
	return usage.Used != Unreadable && c.Fits(c.Rule.computeCurrentUsage(usage))
}

// computeCurrentUsage returns the consumed capacity at the time of the decision that reported usage.
func (r *Rule) computeCurrentUsage(usage Usage) int64 {
	if r.Window == 0 && usage.Last < 0 {
		return r.computeUsageAfter(usage.Used, -usage.Last)
	}
	return usage.Used
}

// Result is a store's response to a request. It describes the most restrictive bucket.
type Result struct {
	Allowed bool
	// Unreadable is set if the bucket contains a value that is not a valid state.
	Unreadable bool
	// Index is the bucket's index among the charges.
	Index            int
	Limit, Remaining int64
	// RetryAfter is the time until a denied request would be allowed, and Reset is the time until the
	// bucket has no usage. Either may be [Never].
	RetryAfter, Reset time.Duration
}

// Include merges into r the usage, after the request, of the bucket of charge c at index, and keeps
// the values of the most restrictive bucket. r.Allowed must be set first.
func (r *Result) Include(index int, c *Charge, usage Usage) {
	rule, used := &c.Rule, usage.Used
	if used == Unreadable {
		wait := toDuration(0, usage.Wait)
		r.keepIfTighter(index, rule, 0, wait, wait)
		if r.Index == index {
			r.Unreadable = true
		}
		return
	}
	used = rule.computeCurrentUsage(usage)
	var retryAfter, reset time.Duration
	switch {
	case used == 0:
	case rule.Kind == KindQuota:
		reset = rule.computeQuotaWait(usage, rule.Capacity)
	case rule.Window > 0:
		reset = toDuration(usage.Last, rule.Window)
	default:
		reset = toDuration(usage.Last, rule.computeRecoveryTime(usage.Used))
	}
	if !r.Allowed {
		switch units := rule.Units(c.Cost); {
		case units > rule.Capacity:
			retryAfter = Never
		case used+units <= rule.Capacity: // another bucket caused the denial
		case rule.Kind == KindQuota:
			retryAfter = rule.computeQuotaWait(usage, units)
		case rule.Kind == KindConcurrency:
			retryAfter = min(toDuration(0, usage.Wait), leaseRetryAfter)
		case rule.Window > 0:
			retryAfter = toDuration(0, usage.Wait)
		default:
			retryAfter = toDuration(usage.Last, rule.computeRecoveryTime(usage.Used+units-rule.Capacity))
		}
	}
	r.keepIfTighter(index, rule, rule.toRequests(max(0, rule.Capacity-used)), retryAfter, reset)
}

func (r *Result) keepIfTighter(index int, rule *Rule, remaining int64, retryAfter, reset time.Duration) {
	var tighter bool
	switch {
	case index == 0:
		tighter = true
	case retryAfter != r.RetryAfter:
		tighter = retryAfter > r.RetryAfter
	case remaining != r.Remaining:
		tighter = remaining < r.Remaining
	default:
		tighter = reset > r.Reset
	}
	if tighter {
		r.Index, r.Limit, r.Remaining, r.RetryAfter, r.Reset = index, rule.Limit(), remaining, retryAfter, reset
		r.Unreadable = false
	}
}

func toDuration(from, span int64) time.Duration {
	if span >= Forever {
		return Never
	}
	return time.Duration(max(0, from+span)) * time.Microsecond
}
