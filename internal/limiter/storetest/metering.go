package storetest

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

// Store is the methods of limiter.Store that [RunMetering] calls.
type Store interface {
	Evaluate(context.Context, bucket.Mode, []bucket.Charge, []bucket.Usage) (bool, error)
	Locate(*bucket.Charge) string
	Reserve(context.Context, *bucket.Reservation, []bucket.Charge, []bucket.Usage) (bool, error)
	Settle(context.Context, *bucket.Reservation) (bool, error)
	Renew(context.Context, *bucket.Reservation) (bool, error)
	Reset(context.Context, bucket.Charge) error
}

// RunMetering applies a seeded sequence of checks, reservations, settlements, renewals and resets under
// every algorithm to each of stores, whose clocks setClock sets. All stores must give equal results. For an
// even seed, the results must also equal those of an independent model; an odd seed has extreme rules,
// changing limits and clock regressions instead.
func RunMetering(t *testing.T, seed int, setClock func(now int64), stores ...Store) {
	r := &meteringRun{T: t, Random: NewRandom(seed), seed: seed, stores: stores, hasModel: seed%2 == 0}
	r.now = time.Date(2096, time.Month(r.pickValue(2, 3, 10, 12)), int(r.pickValue(24, 28)), 23, 59, 0, 0, time.UTC).UnixMicro()
	span := r.pickValue(second, 10*second, bucket.Day, bucket.Month)
	for _, rule := range r.newMeteringRules(span) {
		r.ledgers = append(r.ledgers, &ledger{rule: rule, now: r.now})
	}
	for r.step = range 150 {
		r.now += 1 + r.pickValue(0, r.Int64N(span/16), r.Int64N(span/4), r.NextDelay(span))
		if !r.hasModel && r.IntN(40) == 0 {
			r.now -= r.Int64N(span)
		}
		setClock(r.now)
		for _, l := range r.ledgers {
			if r.hasModel {
				l.advanceTo(r.now)
			}
		}
		switch choice := r.IntN(20); {
		case choice == 0:
			r.resetBucket(r.IntN(len(r.ledgers)))
		case choice < 11 || len(r.reservations) == 0:
			r.chargeBuckets(choice > 3)
		case choice < 13:
			r.renewReservation(r.pickReservation())
		default:
			r.settleReservation(r.pickReservation())
		}
		r.compareBuckets()
	}
}

type meteringRun struct {
	*testing.T
	Random
	seed, step   int
	now          int64
	hasModel     bool
	stores       []Store
	ledgers      []*ledger
	reservations []*modelReservation
}

type modelReservation struct {
	id              bucket.ReservationID
	charges         []bucket.Charge
	holds           []modelHold
	provisionalCost int64 // of each hold that is not a lease
	isSettled       bool
}

type modelHold struct {
	*ledger
	chargedAt          int64
	resetCountAtCharge int
}

var meteringNamespace = bucket.NewNamespace(bucket.Tenant, "sentinel:test:", "", "")

func (r *meteringRun) newMeteringRules(span int64) []bucket.Rule {
	zone, _ := bucket.LoadZone([]string{"UTC", "Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"}[r.IntN(4)])
	period := span
	if span < bucket.Day {
		period = second
	}
	if r.hasModel {
		return []bucket.Rule{
			bucket.TokenBucket(r.pickValue(5, 30)*bucket.Micro, r.pickValue(0, 1, 1), 1), bucket.SlidingWindow(r.pickValue(7, 32), span),
			bucket.Quota(r.pickValue(9, 30), period, zone), bucket.Concurrency(r.pickValue(5, 32), span),
		}
	}
	return []bucket.Rule{
		r.newTokenBucketRule(), bucket.SlidingWindow(r.pickValue(33, 60, 1000), span),
		bucket.Quota(r.pickValue(50, bucket.MaxCapacity), r.pickValue(period, bucket.Hour), zone), bucket.Concurrency(r.pickValue(40, 1e9), span),
	}
}

func (r *meteringRun) newCharge(index int, cost int64) bucket.Charge {
	c := bucket.Charge{Key: bucket.Key{Namespace: meteringNamespace, ID: fmt.Sprint(r.seed, "/", index)}, Rule: r.ledgers[index].rule, Cost: cost}
	if !r.hasModel && r.IntN(10) == 0 {
		c.Rule.Capacity = min(2*c.Rule.Capacity, bucket.MaxCapacity)
	}
	return c
}

func (r *meteringRun) formatLabel(subject string) string {
	return fmt.Sprintf("seed %d, step %d, %s", r.seed, r.step, subject)
}

// callStores returns the result of call, which must be equal for all stores.
func callStores[T comparable](r *meteringRun, subject string, call func(Store) (T, error)) (first T) {
	for i, store := range r.stores {
		result, err := call(store)
		require.Equal(r.T, r.formatLabel(subject), err, nil)
		if i == 0 {
			first = result
		}
		require.Equal(r.T, r.formatLabel(fmt.Sprint(subject, " on store ", i)), result, first)
	}
	return first
}

func buildReservation(store Store, m *modelReservation, costs []int64) *bucket.Reservation {
	reservation := &bucket.Reservation{ID: m.id, Lifetime: 100 * bucket.Month}
	for i, c := range m.charges {
		reservation.Holds = append(reservation.Holds, bucket.Hold{Location: store.Locate(&c), Rule: c.Rule, Estimate: c.Cost})
		if c.Rule.Kind != bucket.KindConcurrency {
			reservation.Holds[i].ProvisionalCost = m.provisionalCost
		}
		if costs != nil {
			reservation.Holds[i].Cost = costs[i]
		}
	}
	return reservation
}

func (r *meteringRun) chargeBuckets(isReserved bool) {
	m, expected := &modelReservation{}, true
	binary.LittleEndian.PutUint64(m.id[:], uint64(r.seed<<16+r.step))
	if isReserved && !r.hasModel {
		m.provisionalCost = r.pickValue(0, 0, 4, 40)
	}
	for _, index := range r.Perm(len(r.ledgers))[:r.pickValue(1, 1, 2, 4)] {
		l, cost := r.ledgers[index], r.pickValue(1, 1, 2, 5)
		if !r.hasModel && r.IntN(10) == 0 {
			cost = max(1, l.rule.Limit()-r.pickValue(0, 7))
		}
		m.charges, m.holds = append(m.charges, r.newCharge(index, cost)), append(m.holds, modelHold{l, r.now, l.resetCount})
		expected = expected && r.hasModel && cost <= l.getRemainingAt(r.now)
	}
	result := callStores(r, "charge", func(store Store) (result bucket.Result, err error) {
		usages := make([]bucket.Usage, len(m.charges))
		if isReserved {
			result.Allowed, err = store.Reserve(r.Context(), buildReservation(store, m, nil), m.charges, usages)
		} else {
			result.Allowed, err = store.Evaluate(r.Context(), bucket.ModeTake, m.charges, usages)
		}
		for i := range usages {
			result.Include(i, &m.charges[i], usages[i])
		}
		return result, err
	})
	if isReserved {
		m.isSettled = !result.Allowed
		r.reservations = append(r.reservations, m)
	}
	if r.hasModel {
		require.Equal(r.T, r.formatLabel("Allowed"), result.Allowed, expected)
	}
	for i, hold := range m.holds {
		if expected {
			hold.addCost(m.charges[i].Cost)
		}
	}
}

// pickReservation returns a recent reservation, which may have been denied or settled.
func (r *meteringRun) pickReservation() *modelReservation {
	return r.reservations[max(0, len(r.reservations)-1-r.IntN(5))]
}

func (h *modelHold) refundHeldCost(cost int64) bool {
	return h.resetCount == h.resetCountAtCharge && h.refundCost(cost, h.chargedAt)
}

func (r *meteringRun) settleReservation(m *modelReservation) {
	var costs []int64
	for _, c := range m.charges {
		costs = append(costs, r.pickValue(0, 0, 1, c.Cost, c.Cost+3, r.pickValue(20, 70)))
		if !r.hasModel && r.IntN(8) == 0 {
			costs[len(costs)-1] = r.pickValue(2500, 2500, 2500, bucket.MaxCapacity)
		}
	}
	settled := callStores(r, "Settle", func(store Store) (bool, error) { return store.Settle(r.Context(), buildReservation(store, m, costs)) })
	require.Equal(r.T, r.formatLabel("settled"), settled, !m.isSettled)
	m.isSettled = true
	for i, hold := range m.holds {
		switch estimate := m.charges[i].Cost; {
		case !settled || !r.hasModel:
		case hold.rule.Kind == bucket.KindConcurrency:
			hold.refundHeldCost(estimate)
		case costs[i] < estimate:
			hold.refundHeldCost(estimate - costs[i])
		default:
			hold.addCost(costs[i] - estimate)
		}
	}
}

func (r *meteringRun) renewReservation(m *modelReservation) {
	renewed := callStores(r, "Renew", func(store Store) (bool, error) { return store.Renew(r.Context(), buildReservation(store, m, nil)) })
	if !r.hasModel {
		return
	}
	expected := !m.isSettled
	if i := slices.IndexFunc(m.holds, func(h modelHold) bool { return h.rule.Kind == bucket.KindConcurrency }); i >= 0 && expected {
		expected = m.holds[i].refundHeldCost(m.charges[i].Cost)
		if expected {
			m.holds[i].addCost(m.charges[i].Cost)
			m.holds[i].chargedAt = r.now
		}
	}
	require.Equal(r.T, r.formatLabel("renewed"), renewed, expected)
}

func (r *meteringRun) resetBucket(index int) {
	c, l := r.newCharge(index, 1), r.ledgers[index]
	callStores(r, "Reset", func(store Store) (bool, error) { return true, store.Reset(r.Context(), c) })
	*l = ledger{rule: l.rule, now: r.now, resetCount: l.resetCount + 1}
}

// compareBuckets peeks at every bucket, and compares its remaining capacity and RetryAfter with the model.
func (r *meteringRun) compareBuckets() {
	var charges []bucket.Charge
	for i := range r.ledgers {
		charges = append(charges, r.newCharge(i, 3))
	}
	results := callStores(r, "peek", func(store Store) (results [4]bucket.Result, err error) {
		usages := make([]bucket.Usage, len(charges))
		_, err = store.Evaluate(r.Context(), bucket.ModePeek, charges, usages)
		for i := range usages {
			results[i].Include(0, &charges[i], usages[i])
		}
		return results, err
	})
	for i, l := range r.ledgers {
		if !r.hasModel {
			return
		}
		label, wait := r.formatLabel(fmt.Sprintf("%+v", l.rule)), results[i].RetryAfter
		require.Equal(r.T, label+", Remaining", results[i].Remaining, l.getRemainingAt(r.now))
		if wait > 0 && wait != bucket.Never && l.rule.Kind != bucket.KindConcurrency {
			require.Equal(r.T, label+", fits before RetryAfter", l.getRemainingAt(r.now+wait.Microseconds()-1) >= 3, false)
			require.Equal(r.T, label+", fits at RetryAfter", l.getRemainingAt(r.now+wait.Microseconds()) >= 3, true)
		}
	}
}
