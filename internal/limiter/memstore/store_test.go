package memstore

import (
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/limiter/storetest"
)

const second = 1_000_000

func newStoreWithFakeClock() (s *Store, clock *int64) {
	s, clock = New(), new(int64(storetest.Start))
	s.now = func() int64 { return *clock }
	return s, clock
}

func mustTake(t *testing.T, s *Store, charges ...bucket.Charge) bucket.Result {
	result, err := s.Take(t.Context(), charges)
	if err != nil {
		t.Error(err)
	}
	return result
}

func TestSuite(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Take {
		s, clock := newStoreWithFakeClock()
		return func(now int64, charges ...bucket.Charge) bucket.Result {
			*clock = now
			return mustTake(t, s, charges...)
		}
	})
}

func TestConcurrentCallersGetExactlyTheLimit(t *testing.T) {
	s, rule := New(), bucket.TokenBucket(1000*bucket.Micro, 0, 1)
	var group sync.WaitGroup
	var admitted atomic.Int64
	for caller := range 8 {
		group.Go(func() {
			for i := range 500 {
				charges := []bucket.Charge{storetest.Charge("shared", rule), storetest.Charge(caller*500+i, rule)}
				if mustTake(t, s, charges[i%2], charges[1-i%2]).Allowed {
					admitted.Add(1)
				}
			}
		})
	}
	group.Wait()
	if admitted.Load() != 1000 {
		t.Errorf("admitted count = %d, expected 1000", admitted.Load())
	}
}

func TestNoChargeIsLostWhileTablesGrow(t *testing.T) {
	const callers, keys, limit = 4, 5000, 6
	s, rule := New(), bucket.SlidingWindow(limit, 3600*second)
	var group sync.WaitGroup
	var admitted atomic.Int64
	for range callers {
		group.Go(func() {
			for i := range 2 * keys {
				for _, key := range []int{i / 2, i / 4} {
					if mustTake(t, s, storetest.Charge(key, rule)).Allowed {
						admitted.Add(1)
					}
				}
			}
		})
	}
	group.Wait()
	if admitted.Load() != keys*limit {
		t.Errorf("admitted count = %d, expected %d", admitted.Load(), keys*limit)
	}
}

func TestClockIsReadAgainAfterConcurrentCharge(t *testing.T) {
	s, clock := newStoreWithFakeClock()
	charge, now := storetest.Charge("a", bucket.SlidingWindow(1, second)), s.now
	mustTake(t, s, charge)
	s.now = func() int64 {
		early := now()
		s.now, *clock = now, early+5*second
		mustTake(t, s, charge)
		return early
	}
	if got := mustTake(t, s, charge); got.Allowed || got.RetryAfter != time.Second {
		t.Errorf("result = %+v, expected a denial with RetryAfter of 1s", got)
	}
}

func TestEvictsOnlyBucketsWithoutUsage(t *testing.T) {
	s, clock := newStoreWithFakeClock()
	longLived, shortLived := bucket.TokenBucket(bucket.Micro, 1, 3600), bucket.TokenBucket(3600*bucket.Micro, 1, 1)
	for i := range 1000 {
		mustTake(t, s, storetest.Charge(i, longLived))
	}
	for i := range 100_000 {
		*clock += second / 100
		mustTake(t, s, storetest.Charge(-1-i, shortLived))
	}
	for i := range 1000 {
		if mustTake(t, s, storetest.Charge(i, longLived)).Allowed {
			t.Fatalf("bucket %d was evicted", i)
		}
	}
	slotCount := 0
	for i := range s.tables {
		slotCount += len(s.tables[i].hashTable.Load().entries)
	}
	if slotCount > 10_000 {
		t.Errorf("%d slots for about 1,100 live buckets", slotCount)
	}
}

func TestBucketWithoutRefillLastsItsExpiry(t *testing.T) {
	s, clock := newStoreWithFakeClock()
	charge := storetest.Charge("anonymous", bucket.TokenBucket(bucket.Micro, 0, 1))
	charge.Rule.Expiry = 3600 * second
	mustTake(t, s, charge)
	*clock += 3599 * second
	if mustTake(t, s, charge).Allowed {
		t.Error("the bucket was evicted before its expiry")
	}
	*clock += second
	if !mustTake(t, s, charge).Allowed {
		t.Error("not evicted after its expiry")
	}
}

func TestCapacityBounds(t *testing.T) {
	s, clock := newStoreWithFakeClock()
	for i := range s.tables {
		s.tables[i].bound = 1
	}
	namespaces := map[bucket.IdentityKind]*bucket.Namespace{}
	charge := func(kind bucket.IdentityKind, id string) bucket.Charge {
		if namespaces[kind] == nil {
			namespaces[kind] = bucket.NewNamespace(kind, "", "", "")
		}
		return bucket.Charge{Key: bucket.Key{Namespace: namespaces[kind], ID: id}, Rule: bucket.SlidingWindow(1, 60*second), Cost: 1}
	}
	flood := func(kind bucket.IdentityKind) (admitted int) {
		for i := range 50 * shards {
			if result, _ := s.Take(t.Context(), []bucket.Charge{charge(kind, strconv.Itoa(i))}); result.Allowed {
				admitted++
			}
		}
		return admitted
	}

	if admitted := flood(bucket.ClientChosen); admitted > shards+1 {
		t.Errorf("%d header values were admitted; those over capacity should share one bucket", admitted)
	}
	if admitted := flood(bucket.Address); admitted < shards || admitted > shards+1 || mustTake(t, s, charge(bucket.Address, authn.UnknownAddress)).Allowed {
		t.Errorf("%d addresses were admitted; those over capacity should share one bucket", admitted)
	}
	flood(bucket.Cookie)
	if result := mustTake(t, s, charge(bucket.Cookie, "new"), charge(bucket.Tenant, "first")); !result.Allowed || result.Index != 1 {
		t.Errorf("anonymous clients displaced a tenant: %+v", result)
	}
	flood(bucket.Tenant)
	if _, err := s.Take(t.Context(), []bucket.Charge{charge(bucket.Tenant, "new")}); !errors.Is(err, ErrFull) {
		t.Errorf("error for a new tenant = %v, expected ErrFull", err)
	}
	if mustTake(t, s, charge(bucket.Tenant, "first")).Allowed {
		t.Error("a live bucket was dropped")
	}
	*clock += 60 * second
	if !mustTake(t, s, charge(bucket.Tenant, "new")).Allowed {
		t.Error("expired buckets were not evicted")
	}
}

func TestTakeDoesNotAllocate(t *testing.T) {
	s := New()
	window, tokens := storetest.Charge("a", bucket.SlidingWindow(1e9, 60*second)), storetest.Charge("b", bucket.TokenBucket(1e12, 1, 1))
	for _, charges := range [][]bucket.Charge{{tokens}, {window, tokens}} {
		if allocations := testing.AllocsPerRun(1000, func() { _, _ = s.Take(t.Context(), charges) }); allocations != 0 {
			t.Errorf("allocation count = %v, expected 0", allocations)
		}
	}
}
