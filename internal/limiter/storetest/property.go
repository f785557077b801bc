package storetest

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

// Model is the reference implementation of a store, which uses only package bucket.
type Model map[bucket.Key]*bucket.State

// Take implements [Take].
func (m Model) Take(now int64, charges ...bucket.Charge) (result bucket.Result) {
	result.Allowed = true
	for _, c := range charges {
		if m[c.Key] == nil {
			m[c.Key] = &bucket.State{}
		}
		result.Allowed = result.Allowed && c.Fits(c.Rule.Used(m[c.Key], now))
	}
	for i, c := range charges {
		state, units := m[c.Key], c.Rule.Units(c.Cost)
		if result.Allowed {
			c.Rule.Spend(state, now, c.Rule.Used(state, now), units)
		}
		result.Include(i, &c, c.Rule.Usage(state, now, c.Rule.Used(state, now), units))
	}
	return result
}

// Random generates rules, requests and delays from a seed.
type Random struct{ *rand.Rand }

// NewRandom returns the generator for seed.
func NewRandom(seed int) Random { return Random{rand.New(rand.NewPCG(uint64(seed), 1))} }

func (r Random) pickValue(choices ...int64) int64 { return choices[r.IntN(len(choices))] }

func (r Random) newWindowRule() bucket.Rule {
	return bucket.SlidingWindow(r.pickValue(1, 3, 31, 32, 33, 50, 100), r.pickValue(1000, 1001, 999_983, 60*second))
}

func (r Random) newTokenBucketRule() bucket.Rule {
	capacity := r.pickValue(1e6, 1.5e6, 7e6, 40e6, bucket.MaxCapacity)
	return bucket.TokenBucket(capacity, r.pickValue(0, 1, 7, 333_333, 1e9), r.pickValue(1, 60, 86_400, bucket.Micro))
}

// Request generates charges to a subset of three buckets. Each bucket's algorithm is constant; if seed
// is odd, its other rule parameters vary between requests.
func (r Random) Request(seed int) (charges []bucket.Charge) {
	fixed := NewRandom(seed)
	rules := []bucket.Rule{fixed.newTokenBucketRule(), fixed.newWindowRule(), fixed.newWindowRule()}
	for _, i := range r.Perm(3)[:r.pickValue(1, 1, 2, 3)] {
		charge := Charge(fmt.Sprint(seed, "/", i), rules[i])
		if seed%2 == 1 {
			charge.Rule.Capacity = min(charge.Rule.Capacity*r.pickValue(1, 1, 1, 3), bucket.MaxCapacity)
			charge.Rule.Expiry = min(charge.Rule.Expiry*3, bucket.Forever)
		}
		charge.Cost = r.pickValue(1, 1, 1, 1, 1, 2, 5, 123_456_789)
		charges = append(charges, charge)
	}
	return charges
}

// NextDelay returns a random delay between requests, scaled by span. Most delays are short, to
// simulate bursts.
func (r Random) NextDelay(span int64) int64 {
	if r.IntN(100) == 0 {
		return r.pickValue(span-1, span, span+1, span/2)
	}
	return r.pickValue(0, 0, 1, r.Int64N(span/100+1), r.Int64N(span/16+1))
}

// testWindowNeverExceedsLimit checks every decision against the full log of admissions.
func testWindowNeverExceedsLimit(t *testing.T, take Take) {
	denials := 0
	for seed := range 16 {
		r := NewRandom(seed)
		charge := Charge(seed, r.newWindowRule())
		limit, window, late := charge.Rule.Capacity, charge.Rule.Window, int64(0)
		if limit > 32 {
			late = window / 32
		}
		var log []int64
		countWithin := func(now, span int64) (count int64) {
			for _, at := range log {
				if at+span > now {
					count++
				}
			}
			return count
		}
		for now, step := int64(Start), 0; step < 300; step++ {
			now += r.NextDelay(window)
			result := take(now, charge)
			if result.Allowed {
				log = append(log, now)
				if countWithin(now, window) > limit {
					t.Fatalf("seed %d, step %d: %d admissions in one window exceed the limit of %+v", seed, step, countWithin(now, window), charge.Rule)
				}
				continue
			}
			denials++
			if countWithin(now, window+late) < limit || result.Remaining != 0 {
				t.Fatalf("seed %d, step %d: got denial %+v after only %d admissions under rule %+v", seed, step, result, countWithin(now, window+late), charge.Rule)
			}
		}
	}
	require.Equal(t, "denials > 500", denials > 500, true)
}

// testRetryAfterIsExact checks that RetryAfter is the minimum wait after which the request is allowed.
func testRetryAfterIsExact(t *testing.T, take Take) {
	waits := 0
	for seed := range 20 {
		r := NewRandom(seed)
		for now, step := int64(Start), 0; step < 60; step++ {
			now += r.NextDelay(1000)
			charges := r.Request(seed)
			if wait := take(now, charges...).RetryAfter.Microseconds(); wait > 0 && wait < 1e12 {
				label := fmt.Sprintf("seed %d, step %d", seed, step)
				now += wait
				require.Equal(t, label+", Allowed before RetryAfter", take(now-1, charges...).Allowed, false)
				require.Equal(t, label+", Allowed at RetryAfter", take(now, charges...).Allowed, true)
				waits++
			}
		}
	}
	require.Equal(t, "waits > 100", waits > 100, true)
}

// testAgreesWithModel compares each result of take with that of [Model], and occasionally steps the
// clock back.
func testAgreesWithModel(t *testing.T, take Take) {
	for seed := range 30 {
		r, model := NewRandom(seed), Model{}
		span := r.pickValue(1000, second, 60*second)
		for now, step := int64(Start), 0; step < 200; step++ {
			now += r.NextDelay(span)
			if r.IntN(50) == 0 {
				now -= r.Int64N(span)
			}
			charges := r.Request(seed)
			require.Equal(t, fmt.Sprintf("seed %d, step %d", seed, step), take(now, charges...), model.Take(now, charges...))
		}
	}
}
