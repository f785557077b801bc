// Package storetest is the conformance test suite for bucket stores.
package storetest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

// Start is the initial time of the suite's clock. It is in the year 2096, so that no Redis key expires
// by the wall clock.
const Start = 4_000_000_000 * second

const second = 1_000_000

// Take charges a store with its clock set to now.
type Take func(now int64, charges ...bucket.Charge) bucket.Result

// Run runs the suite on a store. open returns an empty store.
func Run(t *testing.T, open func(*testing.T) Take) {
	for name, test := range map[string]func(*testing.T, Take){
		"reference results":             testReferenceResults,
		"one idle year":                 testIdleYear,
		"low rate precision":            testSlowRate,
		"clock regression":              testClockStepsBack,
		"atomicity":                     testAtomicity,
		"cost":                          testCost,
		"usage after rule change":       testUsageSurvivesRuleChange,
		"two algorithms on one key":     testTwoAlgorithms,
		"two window lengths on one key": testTwoWindowLengths,
		"plan downgrade":                testDowngrade,
		"plans share a bucket":          testPlansShareBucket,
		"window boundary":               testWindowBoundary,
		"no window exceeds its limit":   testWindowNeverExceedsLimit,
		"RetryAfter is exact":           testRetryAfterIsExact,
		"agrees with the model":         testAgreesWithModel,
	} {
		t.Run(name, func(t *testing.T) { test(t, open(t)) })
	}
}

var namespace = bucket.NewNamespace(bucket.Tenant, "test:", "", "")

// Charge returns a charge of one request to the bucket named id.
func Charge(id any, rule bucket.Rule) bucket.Charge {
	return bucket.Charge{Key: bucket.Key{Namespace: namespace, ID: fmt.Sprint(id)}, Rule: rule, Cost: 1}
}

func countAdmitted(take Take, now int64, attempts int, charges ...bucket.Charge) (count int) {
	for range attempts {
		if take(now, charges...).Allowed {
			count++
		}
	}
	return count
}

func testReferenceResults(t *testing.T, take Take) {
	data, err := os.ReadFile(testenv.RequireDataPath(t, "limiter", "token-bucket.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	steps := 0
	for line := range bytes.Lines(data) {
		var recorded struct {
			Policy struct {
				Capacity int64 `json:"capacity_micro"`
				Rate     int64 `json:"refill_rate_micro_per_sec"`
			}
			Steps [][3]any
		}
		if err := json.Unmarshal(line, &recorded); err != nil {
			t.Fatal(err)
		}
		capacity, shift := recorded.Policy.Capacity, Start-int64(recorded.Steps[0][0].(float64))
		charge := Charge(steps, bucket.TokenBucket(capacity, recorded.Policy.Rate, bucket.Micro))
		// At one microtoken per microsecond, the refill time equals the usage. The cost exceeds the capacity,
		// so the request changes no state.
		gauge := bucket.Charge{Key: charge.Key, Rule: bucket.TokenBucket(capacity, 1, 1), Cost: 1 << 40}
		for _, step := range recorded.Steps {
			var balance, last int64
			if _, err := fmt.Sscanf(step[2].(string), "%d:%d", &balance, &last); err != nil {
				t.Fatal(err)
			}
			label := fmt.Sprintf("%+v at %v", recorded.Policy, step)
			require.Equal(t, label, take(int64(step[0].(float64))+shift, charge).Allowed, step[1].(bool))
			require.Equal(t, label, capacity-take(last+shift, gauge).Reset.Microseconds(), balance)
			steps++
		}
	}
	require.Equal(t, "steps", steps, 30*40)
}

func testIdleYear(t *testing.T, take Take) {
	for i, rule := range []bucket.Rule{
		bucket.TokenBucket(1<<30, 1<<30, bucket.Micro),
		bucket.TokenBucket(bucket.MaxCapacity, 1e9, 1),
		bucket.TokenBucket(bucket.MaxCapacity, 1e9, 86_400),
	} {
		charge := Charge(i, rule)
		charge.Cost = rule.Capacity / bucket.Micro
		require.Equal(t, "initial admissions", countAdmitted(take, Start, 2, charge), 1)
		require.Equal(t, "admissions after one year", countAdmitted(take, Start+365*86_400*second, 2, charge), 1)
	}
}

func testSlowRate(t *testing.T, take Take) {
	charge := Charge("daily", bucket.TokenBucket(bucket.Micro, 1, 86_400))
	take(Start, charge)
	require.Equal(t, "RetryAfter", take(Start, charge).RetryAfter, 24*time.Hour)
	require.Equal(t, "Allowed 1 µs before RetryAfter", take(Start+86_400*second-1, charge).Allowed, false)
	require.Equal(t, "Allowed at RetryAfter", take(Start+86_400*second, charge).Allowed, true)
}

func testClockStepsBack(t *testing.T, take Take) {
	for i, rule := range []bucket.Rule{bucket.TokenBucket(5*bucket.Micro, 1, 1), bucket.SlidingWindow(5, second)} {
		charge := Charge(i, rule)
		require.Equal(t, "admissions before the clock regression", countAdmitted(take, Start, 3, charge), 3)
		require.Equal(t, "admissions during the clock regression", countAdmitted(take, Start-10*second, 5, charge), 2)
		require.Equal(t, "RetryAfter", take(Start-10*second, charge).RetryAfter, 11*time.Second)
		require.Equal(t, "admissions after the clock regression", countAdmitted(take, Start, 5, charge), 0)
	}
}

func testAtomicity(t *testing.T, take Take) {
	loose, tight := Charge("loose", bucket.TokenBucket(5*bucket.Micro, 0, 1)), Charge("tight", bucket.SlidingWindow(2, second))
	require.Equal(t, "result for the most restrictive bucket", take(Start, loose, tight), bucket.Result{Allowed: true, Index: 1, Limit: 2, Remaining: 1, Reset: time.Second})
	require.Equal(t, "admissions with both charges", countAdmitted(take, Start, 5, loose, tight)+countAdmitted(take, Start, 5, tight, loose), 1)
	require.Equal(t, "result for the denying bucket", take(Start, loose, tight), bucket.Result{Index: 1, Limit: 2, RetryAfter: time.Second, Reset: time.Second})
	require.Equal(t, "admissions left in the token bucket", countAdmitted(take, Start, 5, loose), 3)
	require.Equal(t, "result for the longest RetryAfter", take(Start, tight, loose), bucket.Result{Index: 1, Limit: 5, RetryAfter: bucket.Never, Reset: bucket.Never})
}

func testCost(t *testing.T, take Take) {
	for i, rule := range []bucket.Rule{bucket.TokenBucket(5*bucket.Micro, 1, 1), bucket.SlidingWindow(5, second)} {
		charge := Charge(i, rule)
		charge.Cost = 1<<63 - 1
		require.Equal(t, "result for a cost above the capacity", take(Start, charge), bucket.Result{Limit: 5, Remaining: 5, RetryAfter: bucket.Never})
		charge.Cost = 3
		require.Equal(t, "admissions at cost 3", countAdmitted(take, Start, 2, charge), 1)
		charge.Cost = 2
		require.Equal(t, "admissions at cost 2", countAdmitted(take, Start, 2, charge), 1)
	}
}

func testUsageSurvivesRuleChange(t *testing.T, take Take) {
	for i, rule := range []func(int64) bucket.Rule{
		func(n int64) bucket.Rule { return bucket.TokenBucket(n*bucket.Micro, 1, 60) },
		func(n int64) bucket.Rule { return bucket.SlidingWindow(n, second) },
	} {
		require.Equal(t, "admissions at limit 3", countAdmitted(take, Start, 9, Charge(i, rule(3))), 3)
		require.Equal(t, "admissions at limit 40", countAdmitted(take, Start, 50, Charge(i, rule(40))), 37)
		require.Equal(t, "Remaining at limit 3", take(Start, Charge(i, rule(3))).Remaining, 0)
	}
}

func testWindowBoundary(t *testing.T, take Take) {
	charge := Charge("edge", bucket.SlidingWindow(100, 60*second))
	take(Start, charge)
	require.Equal(t, "admissions before the window boundary", countAdmitted(take, Start+60*second-1, 120, charge), 99)
	require.Equal(t, "admissions after the window boundary", countAdmitted(take, Start+60*second+1, 120, charge), 1)
}
