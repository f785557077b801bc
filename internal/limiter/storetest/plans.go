package storetest

import (
	"fmt"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func shareExpiry(rules ...bucket.Rule) []bucket.Rule {
	var longest int64
	for _, rule := range rules {
		longest = max(longest, rule.Expiry)
	}
	for i := range rules {
		rules[i].Expiry, rules[i].Shared = longest, true
	}
	return rules
}

func testDowngrade(t *testing.T, take Take) {
	plans := shareExpiry(bucket.TokenBucket(10*bucket.Micro, 10, 60), bucket.TokenBucket(1e6*bucket.Micro, 1e6, 3600))
	small, large := Charge("tenant", plans[0]), Charge("tenant", plans[1])
	large.Cost = 1e6
	take(Start, large)
	require.Equal(t, "result with the large plan's RetryAfter", take(Start, small), bucket.Result{Limit: 10, RetryAfter: time.Hour, Reset: time.Hour})
	require.Equal(t, "admissions before RetryAfter", countAdmitted(take, Start+3600*second-1, 1, small), 0)
	require.Equal(t, "admissions at RetryAfter", countAdmitted(take, Start+3600*second, 11, small), 10)
}

// testPlansShareBucket charges buckets under rules that differ in every parameter. The bucket count is
// high enough to trigger a sweep, so a store that evicts too early fails the test.
func testPlansShareBucket(t *testing.T, take Take) {
	now := int64(Start)
	for seed := range 6 {
		r, model := NewRandom(seed), Model{}
		plan := func() bucket.Rule {
			return bucket.TokenBucket(r.pickValue(1, 5, 1000, 1e9)*bucket.Micro, r.pickValue(1, 7, 5000, 1e9), r.pickValue(1, 60, 3600, 86_400))
		}
		plans := shareExpiry(plan(), plan(), plan())
		for step := range 200 {
			now += r.NextDelay(60 * second)
			charges := []bucket.Charge{Charge(fmt.Sprint(seed, "/", r.IntN(4)), plans[r.IntN(3)])}
			charges[0].Cost = r.pickValue(1, 1, 3, 900, 1e9)
			for filler := range 10 {
				charges = append(charges, Charge(fmt.Sprint(seed, "/", step, "/", filler), bucket.SlidingWindow(1, 1000)))
			}
			require.Equal(t, fmt.Sprintf("seed %d, step %d", seed, step), take(now, charges...), model.Take(now, charges...))
		}
	}
}
