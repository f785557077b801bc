package memstore

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"sync"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

const (
	// maxRecords bounds the unsettled reservations of a store.
	maxRecords = 1 << 19
	// evictionSampleSize is how many records a full shard compares to select the one to evict.
	evictionSampleSize = 8
	minSweepSize       = 64
)

// record is the state of an unsettled reservation.
type record struct {
	expires int64
	holds   []heldCharge // by index in Reservation.Holds
	// changedAt is the time of a change that [Store.ExportChanges] has not exported, or 0.
	changedAt  int64
	isExported bool
}

// heldCharge is the state of one hold of a reservation.
type heldCharge struct {
	address
	stamp int64 // see [bucket.State.Stamp]
	// generation is the entry's generation at the time of the charge, or 0 if the charge was not applied.
	generation uint32
}

// newHolds is the holds of a reservation that is being made, and the states that receive their charges.
type newHolds struct {
	holds  []bucket.Hold
	states []heldCharge
}

// recordCharge records the charge that e, the entry at a, has just received for the hold at index, and adds
// the hold's provisional cost.
func (n *newHolds) recordCharge(index int, a address, e *entry, now int64) {
	e.generation = cmp.Or(e.generation, rand.Uint32()|1)
	n.states[index] = heldCharge{a, e.state.Stamp(), e.generation}
	if hold := &n.holds[index]; hold.ProvisionalCost > 0 {
		e.adjustUsage(new(hold.BuildProvisionalRule()), now, hold.Rule.SignedUnits(hold.ProvisionalCost), bucket.NoStamp)
	}
}

// recordShard is the records whose IDs select one lock. Its lock is acquired before any table's.
type recordShard struct {
	sync.Mutex
	records   map[bucket.ReservationID]record
	sweepSize int // the size at which expired records are removed
	// deletedIDs are the exported records whose deletion has not been exported.
	deletedIDs []bucket.ReservationID
}

func (s *Store) getRecordShard(id bucket.ReservationID) *recordShard {
	return &s.recordShards[id[0]%shards]
}

// insertRecord adds r under id. A full shard evicts a record that expires soon, whose reservation then stays
// charged.
func (shard *recordShard) insertRecord(id bucket.ReservationID, r record, now int64) {
	shard.Lock()
	defer shard.Unlock()
	switch {
	case shard.records == nil:
		shard.records = map[bucket.ReservationID]record{}
	case len(shard.records) >= maxRecords/shards:
		shard.evictRecord()
	case len(shard.records) >= shard.sweepSize:
		maps.DeleteFunc(shard.records, func(_ bucket.ReservationID, r record) bool { return r.expires <= now })
		shard.sweepSize = max(minSweepSize, 2*len(shard.records))
	}
	shard.records[id] = r
}

func (shard *recordShard) evictRecord() {
	var oldestID bucket.ReservationID
	var oldestExpiry int64
	sampleCount := 0
	for id, r := range shard.records { // the iteration starts at a random record
		if sampleCount == 0 || r.expires < oldestExpiry {
			oldestID, oldestExpiry = id, r.expires
		}
		sampleCount++
		if sampleCount == evictionSampleSize {
			break
		}
	}
	shard.deleteRecord(oldestID)
}

// deleteRecord deletes and returns the record that has id, or the zero value.
func (shard *recordShard) deleteRecord(id bucket.ReservationID) record {
	r := shard.records[id]
	delete(shard.records, id)
	if r.isExported {
		shard.deletedIDs = append(shard.deletedIDs, id)
	}
	return r
}

// Locate returns "", because the record of a reservation contains the addresses of its buckets.
func (*Store) Locate(*bucket.Charge) string { return "" }

// Reserve is [Store.Evaluate] in ModeTake, and records reservation if the charges are applied.
// reservation.Holds correspond to the first charges.
func (s *Store) Reserve(_ context.Context, reservation *bucket.Reservation, charges []bucket.Charge, usages []bucket.Usage) (allowed bool, err error) {
	var isEvaluated bool
	holds := make([]heldCharge, len(reservation.Holds))
	reserved, now := newHolds{reservation.Holds, holds}, s.now()
	if len(charges) == 1 && len(holds) == 1 {
		allowed, isEvaluated = s.tryTakeExisting(&charges[0], &reserved, &usages[0])
	}
	if !isEvaluated {
		allowed, err = s.evaluateCharges(bucket.ModeTake, charges, usages, reserved)
	}
	if allowed {
		s.getRecordShard(reservation.ID).insertRecord(reservation.ID, record{expires: now + reservation.Lifetime, holds: holds, changedAt: now}, now)
	}
	return allowed, err
}

// Settle corrects the charges of reservation and deletes its record. It returns false, and changes
// nothing, if there is no record.
func (s *Store) Settle(_ context.Context, reservation *bucket.Reservation) (bool, error) {
	shard := s.getRecordShard(reservation.ID)
	shard.Lock()
	defer shard.Unlock()
	r := shard.deleteRecord(reservation.ID)
	if r.expires <= s.now() {
		return false, nil
	}
	for i, held := range r.holds {
		rule := &reservation.Holds[i].Rule
		refund, excess := reservation.Holds[i].ComputeCorrection()
		if refund == 0 && excess == 0 || held.generation == 0 {
			continue
		}
		s.withEntry(held.address, excess > 0, func(e *entry, now int64) {
			if refund > 0 && e.isRefundable(rule, held, now) {
				e.adjustUsage(rule, now, -refund, held.stamp)
			}
			if excess > 0 {
				e.adjustUsage(rule, now, excess, held.stamp)
			}
		})
	}
	return true, nil
}

// Renew restarts the lifetime of reservation and each of its leases. It returns false if there is no
// record, or if a lease has expired or was reset.
func (s *Store) Renew(_ context.Context, reservation *bucket.Reservation) (bool, error) {
	shard := s.getRecordShard(reservation.ID)
	shard.Lock()
	defer shard.Unlock()
	r := shard.records[reservation.ID]
	if r.expires <= s.now() {
		return false, nil
	}
	isRenewed := true
	for i, held := range r.holds {
		hold := &reservation.Holds[i]
		if hold.Rule.Kind != bucket.KindConcurrency || held.generation == 0 {
			continue
		}
		s.withEntry(held.address, false, func(e *entry, now int64) {
			if !e.isRefundable(&hold.Rule, held, now) {
				isRenewed = false
				return
			}
			e.adjustUsage(&hold.Rule, now, -hold.Estimate, held.stamp)
			e.adjustUsage(&hold.Rule, now, hold.Estimate, bucket.NoStamp)
			r.holds[i].stamp = e.state.Stamp()
		})
	}
	r.changedAt = s.now()
	r.expires = r.changedAt + reservation.Lifetime
	shard.records[reservation.ID] = r
	return isRenewed, nil
}

func (e *entry) isRefundable(rule *bucket.Rule, held heldCharge, now int64) bool {
	return e.generation == held.generation && rule.IsRefundable(&e.state, now, held.stamp)
}

// adjustUsage calls [bucket.Rule.Adjust]. The entry outlives a refund, so that the other reservations of its
// generation stay refundable.
func (e *entry) adjustUsage(rule *bucket.Rule, now, units, stamp int64) {
	rule.Adjust(&e.state, now, units, stamp)
	e.expires, e.isChanged = max(e.expires, rule.Expires(&e.state)), true
}
