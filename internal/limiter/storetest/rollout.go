package storetest

import (
	"fmt"
	"testing"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func testTwoAlgorithms(t *testing.T, take Take) {
	for seed := range 10 {
		random := NewRandom(seed)
		assertRulesIndependent(t, take, seed, random.newTokenBucketRule(), random.newWindowRule())
	}
}

func testTwoWindowLengths(t *testing.T, take Take) {
	for seed := range 10 {
		limit := NewRandom(seed).pickValue(3, 32, 100)
		assertRulesIndependent(t, take, seed, bucket.SlidingWindow(limit, 3600*second), bucket.SlidingWindow(5, second), bucket.TokenBucket(7*bucket.Micro, 1, 1))
	}
}

// assertRulesIndependent interleaves charges to one key under each of rules, and
// compares every result with that of a model that only this rule has charged.
func assertRulesIndependent(t *testing.T, take Take, seed int, rules ...bucket.Rule) {
	random, models, now := NewRandom(seed), make([]Model, len(rules)), int64(Start)
	for i := range models {
		models[i] = Model{}
	}
	// A store may initialize a new window length from the usage of another. A cost above the capacity
	// creates each window's state, and any copied usage expires within two seconds.
	first := Charge(seed, rules[0])
	require.Equal(t, "first charge", take(now, first), models[0].Take(now, first))
	for _, rule := range rules[1:] {
		oversized := Charge(seed, rule)
		oversized.Cost = 1 << 40
		take(now, oversized)
	}
	now += 2 * second
	for step := range 150 {
		now += random.NextDelay(4 * second)
		i := random.IntN(len(rules))
		charge := Charge(seed, rules[i])
		require.Equal(t, fmt.Sprintf("seed %d, step %d, rule %+v", seed, step, rules[i]), take(now, charge), models[i].Take(now, charge))
	}
}
