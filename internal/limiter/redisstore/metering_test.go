package redisstore

import (
	"encoding/hex"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/limiter/memstore"
	"github.com/sentinel/sentinel/internal/limiter/storetest"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

var meteredNamespace = bucket.NewNamespace(bucket.Tenant, "sentinel:test:", "", "")

func newMeteredCharge(id any, rule bucket.Rule, cost int64) bucket.Charge {
	return bucket.Charge{Key: bucket.Key{Namespace: meteredNamespace, ID: fmt.Sprint(id)}, Rule: rule, Cost: cost}
}

// runMetering compares the store at url with a memory store and with the model. The server's clock is
// decades ahead of the process's.
func runMetering(t *testing.T, url string, seedCount int) {
	s := openStore(t, url, longTimeout)
	const readClock = `cjson.decode(call('GET', 'clock:' .. (KEYS[1]:match('%b{}') or '{}')))`
	s.script = newScript(strings.Replace(getScriptSource(), "call('TIME')", readClock, 1))
	tags := []string{""}
	if s.useHashTags.Load() {
		tags = hashTags()[:]
	}
	var clock int64
	setClock := func(now int64) {
		clock = now
		pipe := s.client.Pipeline()
		for _, tag := range tags {
			pipe.Set(t.Context(), "clock:{"+tag+"}", fmt.Sprintf("[%d, %d]", now/second, now%second), 0)
		}
		_, err := pipe.Exec(t.Context())
		require.NoError(t, err)
	}
	for seed := range seedCount {
		storetest.RunMetering(t, seed, setClock, memstore.NewWithClock(func() int64 { return clock }), s)
	}
}

func TestMeteringAgreesWithMemoryAndModel(t *testing.T) {
	t.Parallel()
	runMetering(t, testenv.StartRedis(t).URL(), 12)
}

func reserveCharges(t *testing.T, s *Store, charges ...bucket.Charge) (*bucket.Reservation, bool) {
	reservation := s.newRollbackReservation(charges)
	allowed, err := s.Reserve(t.Context(), reservation, charges, make([]bucket.Usage, len(charges)))
	if err != nil {
		t.Error(err)
	}
	return reservation, allowed
}

func mustSettle(t *testing.T, s *Store, reservation *bucket.Reservation, cost int64) {
	t.Helper()
	reservation.Holds[0].Cost = cost
	if settled, err := s.Settle(t.Context(), reservation); !settled {
		t.Errorf("settled = false, error = %v", err)
	}
}

func listHourlyRules(limit int64) []bucket.Rule {
	return []bucket.Rule{bucket.TokenBucket(limit*bucket.Micro, limit, 3600), bucket.SlidingWindow(limit, bucket.Hour), bucket.Quota(limit, bucket.Month, time.UTC)}
}

func TestKeysOutliveDebtAndExpire(t *testing.T) {
	t.Parallel()
	s := openStore(t, testenv.StartRedis(t).URL(), longTimeout)
	for i, rule := range listHourlyRules(10) {
		charge := newMeteredCharge(i, rule, 1)
		reservation, _ := reserveCharges(t, s, charge)
		reserveCharges(t, s, charge)
		mustSettle(t, s, reservation, 100)
		ttl := s.client.PTTL(t.Context(), string(appendBucketName(nil, &charge, ""))).Val()
		result := mustTake(t, s, []bucket.Charge{charge})
		if result.Allowed || result.RetryAfter < 9*time.Hour || ttl < result.Reset-time.Millisecond {
			t.Errorf("%+v: result = %+v, TTL = %s, expected a denial of 9 hours or more, and a TTL beyond Reset", rule, result, ttl)
		}
	}
	for _, name := range s.client.Keys(t.Context(), "*").Val() {
		if s.client.PTTL(t.Context(), name).Val() == -1 {
			t.Errorf("%s has no TTL", name)
		}
	}
}

func TestRefundOnAnotherReplicaEndsDenial(t *testing.T) {
	t.Parallel()
	url := testenv.StartRedis(t).URL()
	a, b := openStore(t, url, longTimeout), openStore(t, url, longTimeout)
	for i, rule := range append(listHourlyRules(1), bucket.Concurrency(1, bucket.Hour)) {
		charges := []bucket.Charge{newMeteredCharge(i, rule, 1)}
		reservation, _ := reserveCharges(t, a, charges...)
		isAllowedBefore := mustTake(t, b, charges).Allowed
		mustSettle(t, a, reservation, 0)
		if isAllowedBefore || !mustTake(t, b, charges).Allowed {
			t.Errorf("%+v: expected a denial before the refund, and an admission after it", rule)
		}
	}
}

// testConcurrentListsAreAtomic races requests for pairs of buckets, which a cluster has in different shards.
func testConcurrentListsAreAtomic(t *testing.T, url string) {
	const bucketCount, limit = 6, 20
	stores := []*Store{openStore(t, url, longTimeout), openStore(t, url, longTimeout)}
	rules := listHourlyRules(limit)[1:]
	rules = append(rules, bucket.TokenBucket(limit*bucket.Micro, 0, 1))
	newCharge := func(i int) bucket.Charge { return newMeteredCharge(fmt.Sprint("pair/", i), rules[i%len(rules)], 1) }
	var admitted [bucketCount]atomic.Int64
	var group sync.WaitGroup
	for caller := range 300 {
		group.Go(func() {
			s, first := stores[caller%2], caller%bucketCount
			second := (first + 1 + caller/bucketCount%(bucketCount-1)) % bucketCount
			charges := []bucket.Charge{newCharge(first), newCharge(second)}
			var allowed bool
			if caller%5 < 2 {
				_, allowed = reserveCharges(t, s, charges...)
			} else {
				allowed = mustTake(t, s, charges).Allowed
			}
			if allowed {
				admitted[first].Add(1)
				admitted[second].Add(1)
			}
		})
	}
	group.Wait()
	for i := range admitted {
		assertRemaining(t, stores[0], newCharge(i), limit-admitted[i].Load())
	}
}

func TestConcurrentListsAreAtomic(t *testing.T) {
	t.Parallel()
	testConcurrentListsAreAtomic(t, testenv.StartRedis(t).URL())
}

// Commit 4d5de40 wrote these keys and values for the tenant "acme", after three requests to each policy.
func TestReleasedBucketsKeepTheirBalance(t *testing.T) {
	t.Parallel()
	s := openStore(t, testenv.StartRedis(t).URL(), longTimeout)
	for _, test := range []struct {
		suffix, value string
		rule          bucket.Rule
	}{
		{":tokens:1", "540000000060e34641a4dc21f5a0921943", bucket.TokenBucket(10*bucket.Micro, 1, 86_400)},
		{":window:1", "5700000000000008405c3327f5a0921943000000000000f03f78c123f5a0921943000000000000f03f8c5f25f5a0921943000000000000f03f", bucket.SlidingWindow(10, bucket.Hour)},
	} {
		value, err := hex.DecodeString(test.value)
		require.NoError(t, err)
		require.NoError(t, s.client.Set(t.Context(), "sentinel:v1:822b33ad87c148a0a20a5ba7cd5ebcaa68d36a18e7aad165554903f52ca82757"+test.suffix, value, 0).Err())
		charge := bucket.Charge{Key: bucket.Key{Namespace: bucket.NewNamespace(bucket.Tenant, "sentinel:v1:", "", test.suffix), ID: "acme"}, Rule: test.rule, Cost: 11}
		writtenAt := readDouble(string(value[1:]), 1)
		if result := takeAt(t, s, writtenAt+bucket.Minute, []bucket.Charge{charge})[0]; result.Remaining != 7 {
			t.Errorf("%s: result = %+v, expected 7 remaining", test.suffix, result)
		}
	}
}
