package ratelimit

import (
	"context"
	"slices"
	"time"

	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/limiter/httplimit"
)

var (
	// ErrStore is wrapped by each error that a failure of Redis causes. The call can be repeated.
	ErrStore = limiter.ErrStore
	// ErrInvalidReservation means that a string is not in the format of [Reservation.ID].
	ErrInvalidReservation = limiter.ErrInvalidReservation
)

// Reservation is the result of [Guard.Reserve].
type Reservation struct {
	Decision
	// ID identifies the reservation in every process that shares the store. It is empty after a denial.
	ID string
	// RenewInterval is how often to call [Guard.Renew] to keep the leases, or zero if there are none.
	RenewInterval time.Duration
}

// Reserve charges the estimated costs of requests as [Guard.CheckAll] does, for [Guard.Settle] to correct.
// A reservation that is not settled within an hour stays charged.
func (g *Guard) Reserve(ctx context.Context, requests ...Request) (Reservation, error) {
	outcome, err := g.decideList(ctx, requests, g.limiter.Reserve)
	return Reservation{Decision(outcome.Decision), outcome.Reservation, outcome.RenewInterval}, err
}

// Settle corrects a reservation to its true cost, and releases its leases. The cost applies to the
// policies with the largest estimate, so a reservation of 1 request and 500 tokens settles only the tokens.
// If several policies have the estimate 1 and none has more, a cost above 1 is an error; use
// [Guard.SettleEach]. An excess becomes debt, which denies requests until it is repaid.
//
// It returns false, and changes nothing, if the reservation has been settled, has expired or was never
// issued. If ctx may have ended with the work, pass [context.WithoutCancel] of it.
func (g *Guard) Settle(ctx context.Context, reservationID string, cost int64) (settled bool, err error) {
	return g.limiter.Settle(ctx, reservationID, limiter.Settlement{Cost: &cost})
}

// SettleEach is like [Guard.Settle], with a cost for each endpoint id. Any other policy keeps its
// estimate, so nil costs only release the leases.
func (g *Guard) SettleEach(ctx context.Context, reservationID string, costs map[string]int64) (settled bool, err error) {
	return g.limiter.Settle(ctx, reservationID, limiter.Settlement{Costs: costs})
}

// Renew restarts the lifetime of a reservation and of its leases. It returns false if the reservation has
// been settled, or if it or one of its leases has expired.
func (g *Guard) Renew(ctx context.Context, reservationID string) (renewed bool, err error) {
	return g.limiter.Renew(ctx, reservationID)
}

// Acquire charges requests as [Guard.CheckAll] does, and renews their [Concurrency] leases until release
// is called. release is never nil, and may be called more than once.
func (g *Guard) Acquire(ctx context.Context, requests ...Request) (decision Decision, release func(), err error) {
	checks, err := g.buildChecks(requests)
	if err != nil {
		return Decision{}, releaseNothing, err
	}
	outcome, err := g.acquireChecks(ctx, checks)
	return Decision(outcome.Decision), g.renewUntilReleased(&outcome), err
}

func releaseNothing() {}

// acquireChecks charges checks, with a reservation only if they take a lease.
func (g *Guard) acquireChecks(ctx context.Context, checks []limiter.Check) (limiter.Outcome, error) {
	if slices.ContainsFunc(checks, func(check limiter.Check) bool { return check.Endpoint.IsConcurrency() }) {
		return g.limiter.Reserve(ctx, checks)
	}
	return g.limiter.CheckList(ctx, checks)
}

func (g *Guard) renewUntilReleased(outcome *limiter.Outcome) (release func()) {
	if outcome.Reservation == "" {
		return releaseNothing
	}
	reservation := g.limiter.StartRenewal(outcome, nil)
	return func() { reservation.Settle(httplimit.Usage{}) }
}
