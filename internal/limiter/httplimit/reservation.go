package httplimit

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sentinel/sentinel/internal/backoff"
	"github.com/sentinel/sentinel/internal/limiter"
)

const (
	// defaultRenewInterval keeps a reservation without a lease from expiring during a long stream.
	defaultRenewInterval = 15 * time.Minute
	maxSettleRetries     = 8
)

var settleBackoff = backoff.Exponential{Initial: 250 * time.Millisecond, Max: 30 * time.Second, Jitter: 0.25}

// Reservation is the reservation of a request in flight. It is renewed until it is settled. Its methods
// are safe for concurrent use.
type Reservation struct {
	limiter   *limiter.Limiter
	token     string
	rules     ChargeRules
	hasLease  bool
	timer     *time.Timer
	isStopped atomic.Bool
}

// StartRenewal returns the reservation of outcome, which must be allowed. The caller must settle it.
func (l *Limiter) StartRenewal(outcome *limiter.Outcome, rules ChargeRules) *Reservation {
	r := &Reservation{limiter: l.Limiter, token: outcome.Reservation, rules: rules, hasLease: outcome.RenewInterval > 0}
	interval := min(cmp.Or(outcome.RenewInterval, defaultRenewInterval), defaultRenewInterval)
	// The timer starts only after it is assigned, because its function reads r.timer.
	r.timer = time.AfterFunc(defaultRenewInterval, func() {
		if r.isStopped.Load() {
			return
		}
		r.timer.Reset(interval)
		_, _ = r.limiter.Renew(context.Background(), r.token) // a failure is retried after interval
	})
	r.timer.Reset(interval)
	return r
}

// HasLease reports whether settling r releases a lease, which must be held until the response ends.
func (r *Reservation) HasLease() bool { return r.hasLease }

// IsMetered reports whether the settlement of r depends on [Usage.Cost].
func (r *Reservation) IsMetered() bool {
	for _, rule := range r.rules {
		if rule.MaxCost > 0 {
			return true
		}
	}
	return false
}

// StopRenewal makes the charges of r final unless it has been settled, and lets its leases expire. It reports
// whether r was being renewed.
func (r *Reservation) StopRenewal() bool {
	wasStopped := r.isStopped.Swap(true)
	r.timer.Stop()
	return !wasStopped
}

// Settle corrects the charges of r according to usage, and releases its leases. Only the first call has
// an effect. If the store fails, Settle returns and retries in the background.
func (r *Reservation) Settle(usage Usage) {
	if !r.StopRenewal() {
		return
	}
	settlement := limiter.Settlement{Costs: make(map[string]int64, len(r.rules))}
	for id, rule := range r.rules {
		if cost := rule.computeCost(usage); cost != rule.Cost {
			settlement.Costs[id] = cost
		}
	}
	r.sendSettlement(settlement, 0)
}

func (r *Reservation) sendSettlement(settlement limiter.Settlement, retryCount int) {
	_, err := r.limiter.Settle(context.Background(), r.token, settlement) // the store's timeout bounds this call
	if errors.Is(err, limiter.ErrStore) && retryCount < maxSettleRetries {
		time.AfterFunc(settleBackoff.Delay(retryCount+1), func() { r.sendSettlement(settlement, retryCount+1) })
	}
}
