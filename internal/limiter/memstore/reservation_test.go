package memstore

import (
	"encoding/binary"
	"testing"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/limiter/storetest"
)

func reserveCharge(t *testing.T, s *Store, number uint64, c bucket.Charge) *bucket.Reservation {
	reservation := &bucket.Reservation{Lifetime: bucket.Hour, Holds: []bucket.Hold{{Rule: c.Rule, Estimate: c.Cost}}}
	binary.BigEndian.PutUint64(reservation.ID[8:], number) // all IDs select one shard
	if allowed, err := s.Reserve(t.Context(), reservation, []bucket.Charge{c}, make([]bucket.Usage, 1)); !allowed {
		t.Fatalf("Reserve was denied, error = %v", err)
	}
	return reservation
}

func TestUnsettledReservationsAreBoundedAndStayCharged(t *testing.T) {
	const count = 3 * maxRecords / shards
	s, clock := newStoreWithFakeClock()
	charge := storetest.Charge("acme", bucket.TokenBucket(count*bucket.Micro, 0, 1))
	var last *bucket.Reservation
	for number := range uint64(count) {
		last = reserveCharge(t, s, number, charge)
	}
	if size := len(s.recordShards[0].records); size != maxRecords/shards {
		t.Errorf("record count = %d, expected %d", size, maxRecords/shards)
	}
	*clock += bucket.Hour
	if settled, _ := s.Settle(t.Context(), last); settled || mustTake(t, s, charge).Allowed {
		t.Error("an expired reservation was refunded")
	}
}

func TestSweepKeepsDebt(t *testing.T) {
	for _, rule := range []bucket.Rule{bucket.TokenBucket(10*bucket.Micro, 10, 1), bucket.SlidingWindow(10, second), bucket.FixedQuota(10, second)} {
		s, clock := newStoreWithFakeClock()
		charge := storetest.Charge("acme", rule)
		reservation := reserveCharge(t, s, 0, charge)
		reservation.Holds[0].Cost = 1000
		_, _ = s.Settle(t.Context(), reservation)
		*clock += 99*second - 1
		s.tables[s.getAddress(&charge).getTableIndex()].rebuildHashTable(1, *clock)
		isAllowedInDebt := mustTake(t, s, charge).Allowed
		*clock += second + 1
		if isAllowedInDebt || !mustTake(t, s, charge).Allowed {
			t.Errorf("%+v: expected a denial before 99 s, and an admission at 100 s", rule)
		}
	}
}
