package limiter

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

const (
	// ReservationLifetime is how long a reservation can be settled after it was made or renewed, unless
	// one of its leases is longer.
	ReservationLifetime = time.Hour
	// MaxSettledCost is the largest cost in a [Settlement].
	MaxSettledCost = bucket.MaxCapacity
	// renewalsPerLease lets a lease survive one failed renewal.
	renewalsPerLease = 3
)

// ErrInvalidReservation means that a text is not in the format of a reservation.
var ErrInvalidReservation = errors.New("the reservation is malformed; pass the reservation of an allowed request unchanged")

// Settlement is the true costs of a reservation. A check for which it has no cost keeps its estimate.
type Settlement struct {
	// Cost applies to the checks that have [Check.Metered] set or, if there is none, to the checks that have
	// the largest estimate. Concurrency checks are not considered. If several policies have the largest
	// estimate and it is 1, a Cost above 1 is an error: some of them may count requests.
	Cost *int64
	// Costs applies to each check of a policy, by endpoint ID. It takes precedence over Cost.
	Costs map[string]int64
}

// Reserve is [Limiter.CheckList], and returns a reservation with which to correct the costs and release
// the leases. A reservation that is not settled stays charged.
func (l *Limiter) Reserve(ctx context.Context, checks []Check) (Outcome, error) {
	list, err := newCheckList(checks)
	if err != nil {
		return Outcome{}, err
	}
	defer list.releaseList()
	token := newToken(list, l.store)
	text, err := token.encodeText()
	if err != nil {
		return Outcome{}, err
	}
	for i := range list.groups {
		list.groups[i].reservation = &token.groups[i].Reservation
	}
	outcome, err := l.evaluateList(ctx, list, bucket.ModeTake)
	if err == nil && outcome.Decision.Allowed {
		outcome.Reservation, outcome.RenewInterval = text, token.computeRenewInterval()
	}
	return outcome, err
}

// Settle corrects the costs of reservation and releases its leases. It returns false, and changes nothing,
// if the reservation has been settled, has expired or was never issued. After an error that wraps
// [ErrStore], the call can be repeated.
func (l *Limiter) Settle(ctx context.Context, reservation string, settlement Settlement) (settled bool, err error) {
	token, err := parseToken(reservation)
	if err != nil {
		return false, err
	}
	if err := token.applySettlement(settlement); err != nil {
		return false, err
	}
	return l.applyToRecords(ctx, token, Store.Settle)
}

// Renew restarts the lifetime of reservation and of its leases. It returns false if the reservation has
// been settled or has expired, or if one of its leases has expired.
func (l *Limiter) Renew(ctx context.Context, reservation string) (renewed bool, err error) {
	token, err := parseToken(reservation)
	if err != nil {
		return false, err
	}
	return l.applyToRecords(ctx, token, Store.Renew)
}

// applyToRecords calls apply for each group of t, and returns the result of the first. A reservation that
// was made during a failure of Redis is in the fallback store, and also in Redis if only the reply was lost.
func (l *Limiter) applyToRecords(ctx context.Context, t *token, apply func(Store, context.Context, *bucket.Reservation) (bool, error)) (isConfirmed bool, err error) {
	isConfirmed = true // if every check is unlimited, there is no record
	for i := range slices.Backward(t.groups[:]) {
		reservation := &t.groups[i].Reservation
		if len(reservation.Holds) == 0 {
			continue
		}
		isConfirmed, err = apply(l.store, ctx, reservation)
		if !l.IsShared() {
			continue
		}
		if isLocal, _ := apply(l.fallbackStore, ctx, reservation); isLocal { // a memory store cannot fail
			isConfirmed, err = true, nil
		}
	}
	if err != nil {
		return false, fmt.Errorf("%w: %w", ErrStore, err)
	}
	return isConfirmed, nil
}

// applySettlement sets the Cost of each hold of t.
func (t *token) applySettlement(settlement Settlement) error {
	if err := t.validateSettlement(settlement); err != nil {
		return err
	}
	for i, check := range t.checks {
		cost, hasCost := settlement.Costs[check.endpointID]
		if !hasCost && check.isMetered && settlement.Cost != nil {
			cost = *settlement.Cost
		} else if !hasCost {
			cost = check.estimate
		}
		for _, group := range t.groups {
			for holdIndex, owners := range group.owners {
				if owners.contains(i) {
					group.Holds[holdIndex].Cost += cost
				}
			}
		}
	}
	return nil
}

func (t *token) validateSettlement(settlement Settlement) error {
	if cost := settlement.Cost; cost != nil && (*cost < 0 || *cost > MaxSettledCost) {
		return fmt.Errorf("the cost must be from 0 to %d, not %d", int64(MaxSettledCost), *cost)
	}
	if ids := t.listAmbiguousPolicies(settlement); len(ids) > 1 {
		return fmt.Errorf("the cost %d could apply to any of %s, which each have the estimate 1; settle with a cost for each endpoint id, "+
			"or reserve a larger estimate for the policies that count the cost", *settlement.Cost, strings.Join(ids, ", "))
	}
	if len(settlement.Costs) == 0 {
		return nil
	}
	for _, id := range slices.Sorted(maps.Keys(settlement.Costs)) {
		if !slices.ContainsFunc(t.checks, func(check reservedCheck) bool { return check.endpointID == id }) {
			return fmt.Errorf("the reservation has no check with the endpoint id %q", id)
		}
		if cost := settlement.Costs[id]; cost < 0 || cost > MaxSettledCost {
			return fmt.Errorf("the cost of %q must be from 0 to %d, not %d", id, int64(MaxSettledCost), cost)
		}
	}
	return nil
}

// listAmbiguousPolicies returns the IDs of the policies whose estimate of 1 settlement.Cost would raise. A
// request limit and a token limit without an estimate are indistinguishable.
func (t *token) listAmbiguousPolicies(settlement Settlement) (ids []string) {
	if settlement.Cost == nil || *settlement.Cost <= 1 {
		return nil
	}
	for _, check := range t.checks {
		_, hasOwnCost := settlement.Costs[check.endpointID]
		if check.isMetered && check.estimate == 1 && !hasOwnCost && !slices.Contains(ids, check.endpointID) {
			ids = append(ids, check.endpointID)
		}
	}
	return ids
}

func (t *token) computeRenewInterval() (interval time.Duration) {
	for _, group := range t.groups {
		for _, hold := range group.Holds {
			candidate := time.Duration(hold.Rule.Window) * time.Microsecond / renewalsPerLease
			if hold.Rule.Kind == bucket.KindConcurrency && (interval == 0 || candidate < interval) {
				interval = candidate
			}
		}
	}
	return interval
}
