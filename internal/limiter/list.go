package limiter

import (
	"cmp"
	"context"
	"fmt"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/limiter/redisstore"
)

// Check is one element of a list that is charged atomically: a policy, with its own caller and cost.
type Check struct {
	Endpoint *Endpoint
	Caller   Caller
	// Metered selects the check for [Settlement.Cost].
	Metered bool
	// InFlightCost, if it exceeds Caller.Cost, is what a reservation counts as until it is settled, up to the
	// capacity of the bucket. Only Caller.Cost must fit.
	InFlightCost int64
}

// Outcome is the result of a list of checks.
type Outcome struct {
	// Decision is the decision for the whole list, with the numbers of the check at Index.
	Decision Decision
	Index    int
	// Results has a decision for each check. In a denied list, it is allowed if that check alone fits.
	Results []Decision
	// Reservation is set by [Limiter.Reserve] if the list is allowed.
	Reservation string
	// RenewInterval is how often to call [Limiter.Renew] to keep the leases of Reservation, or 0 if it has
	// none.
	RenewInterval time.Duration
}

// IsConcurrency reports whether the charges of e are leases, which only a settlement releases early.
func (e *Endpoint) IsConcurrency() bool { return e.base.rule.Kind == bucket.KindConcurrency }

// CheckList charges all of checks or none. Checks that select one bucket are summed. A store failure is
// reported in the outcome; err is either an invalid-argument error or ctx.Err().
func (l *Limiter) CheckList(ctx context.Context, checks []Check) (Outcome, error) {
	list, err := newCheckList(checks)
	if err != nil {
		return Outcome{}, err
	}
	defer list.releaseList()
	return l.evaluateList(ctx, list, bucket.ModeTake)
}

// PeekList returns whether [Limiter.CheckList] would allow checks, with the capacity that remains
// without them, and charges nothing. A store failure is an error that wraps [ErrStore].
func (l *Limiter) PeekList(ctx context.Context, checks []Check) (Outcome, error) {
	list, err := newCheckList(checks)
	if err != nil {
		return Outcome{}, err
	}
	defer list.releaseList()
	return l.evaluateList(ctx, list, bucket.ModePeek)
}

// The indexes of checkList.groups. Shadow policies are charged separately afterwards, so that they do not
// affect the enforced policies, and count only the requests that they would count if enforced.
const (
	enforcedGroup = iota
	shadowGroup
	groupCount
)

// checkList is a validated list of checks, and their charges.
type checkList struct {
	checks []Check
	groups [groupCount]chargeGroup
}

// chargeGroup is the charges that one call to a store applies.
type chargeGroup struct {
	checks  checkSet
	charges []bucket.Charge
	owners  []checkSet     // for each charge, the checks whose costs it sums
	usages  []bucket.Usage // a buffer for the store's results
	// reservation is nil unless the list is being reserved.
	reservation   *bucket.Reservation
	blockedChecks checkSet // the checks whose entry is blocked, which have no charges
}

// checkSet is a set of indexes in a list of checks.
type checkSet uint64

func (s checkSet) contains(index int) bool { return s>>index&1 == 1 }

var checkListPool = sync.Pool{New: func() any { return new(checkList) }}

// releaseList returns list to its pool, with the buffers of its groups.
func (list *checkList) releaseList() {
	list.checks = nil
	for i := range list.groups {
		g := &list.groups[i]
		*g = chargeGroup{charges: g.charges[:0], owners: g.owners[:0], usages: g.usages}
	}
	checkListPool.Put(list)
}

// newCheckList returns a list that the caller must release.
func newCheckList(checks []Check) (*checkList, error) {
	if len(checks) == 0 || len(checks) > ratelimits.MaxEndpoints {
		return nil, fmt.Errorf("expected from 1 to %d checks, got %d", ratelimits.MaxEndpoints, len(checks))
	}
	list := checkListPool.Get().(*checkList)
	list.checks = checks
	for i := range checks {
		check, group := &checks[i], &list.groups[enforcedGroup]
		if err := validateCost(check.Caller.Cost); err != nil {
			return nil, err
		}
		if check.Endpoint.Shadow {
			group = &list.groups[shadowGroup]
		}
		switch check.Endpoint.findAccess(&check.Caller) {
		case unlimitedAccess:
			continue
		case blockedAccess:
			group.checks |= 1 << i
			group.blockedChecks |= 1 << i
			continue
		}
		for _, c := range check.Endpoint.appendCharges(make([]bucket.Charge, 0, 2), &check.Caller) {
			group.addCharge(i, c)
		}
	}
	return list, nil
}

// addCharge adds c for the check at checkIndex. Charges to one bucket are summed under the smaller capacity.
func (g *chargeGroup) addCharge(checkIndex int, c bucket.Charge) {
	c.Cost = min(c.Cost, bucket.Forever) // above every capacity, and no sum overflows
	i := slices.IndexFunc(g.charges, func(other bucket.Charge) bool { return other.Key == c.Key && other.Rule.Window == c.Rule.Window })
	if i < 0 {
		i, g.charges, g.owners = len(g.charges), append(g.charges, c), append(g.owners, 0)
	} else {
		g.charges[i].Cost += c.Cost
	}
	if c.Rule.Capacity < g.charges[i].Rule.Capacity {
		g.charges[i].Rule = c.Rule
	}
	g.owners[i] |= 1 << checkIndex
	g.checks |= 1 << checkIndex
}

func (g *chargeGroup) applyCharges(ctx context.Context, store Store, mode bucket.Mode) (allowed bool, usages []bucket.Usage, err error) {
	usages = slices.Grow(g.usages[:0], len(g.charges))[:len(g.charges)]
	g.usages = usages
	clear(usages)
	if g.reservation != nil {
		allowed, err = store.Reserve(ctx, g.reservation, g.charges, usages)
	} else {
		allowed, err = store.Evaluate(ctx, mode, g.charges, usages)
	}
	return allowed, usages, err
}

func (l *Limiter) evaluateList(ctx context.Context, list *checkList, mode bucket.Mode) (Outcome, error) {
	if ctx.Err() != nil {
		return Outcome{}, ctx.Err()
	}
	outcome := Outcome{Decision: Decision{Allowed: true, Reason: ReasonAllowed}, Results: make([]Decision, len(list.checks))}
	for i := range list.checks {
		outcome.Results[i] = outcome.Decision
		if mode == bucket.ModeTake {
			l.policies.Load().plans.observeRequest([]*Endpoint{list.checks[i].Endpoint}, list.checks[i].Caller.Claims)
		}
	}
	enforced, shadows := &list.groups[enforcedGroup], &list.groups[shadowGroup]
	shadowCtx := ctx
	if enforced.checks != 0 && shadows.checks != 0 {
		var cancel context.CancelFunc
		shadowCtx, cancel = context.WithTimeoutCause(ctx, l.timeout, redisstore.ErrTimeout)
		defer cancel()
	}
	if enforced.checks != 0 {
		if err := l.evaluateGroup(ctx, list.checks, enforced, mode, &outcome); err != nil {
			return Outcome{}, err
		}
	}
	if shadows.checks == 0 || !outcome.Decision.Allowed {
		return outcome, nil
	}

	shadow := Outcome{Results: outcome.Results}
	err := l.evaluateGroup(shadowCtx, list.checks, shadows, mode, &shadow)
	for i := range outcome.Results {
		outcome.Results[i].allowInShadow()
	}
	switch {
	case enforced.checks == 0:
		shadow.Decision.allowInShadow()
		return shadow, err
	case err == nil && !shadow.Decision.Allowed:
		outcome.Decision.Reason, outcome.Decision.Shadowed = shadow.Decision.Reason, true
	}
	return outcome, nil
}

// evaluateGroup applies the charges of g, and writes the decisions of its checks and of the whole group to
// outcome.
func (l *Limiter) evaluateGroup(ctx context.Context, checks []Check, g *chargeGroup, mode bucket.Mode, outcome *Outcome) error {
	if g.blockedChecks != 0 {
		l.denyBlockedGroup(checks, g, mode, outcome)
		return nil
	}
	startedAt := time.Since(l.startTime)
	allowed, usages, failure := g.applyCharges(ctx, l.store, mode)
	if failure != nil && isCancelled(ctx) {
		return ctx.Err()
	}
	var result bucket.Result
	switch {
	case failure == nil:
		result = g.writeDecisions(outcome, allowed, usages, ReasonAllowed, ReasonRateLimited)
	case mode == bucket.ModePeek:
		return fmt.Errorf("%w: %w", ErrStore, failure)
	default:
		g, result = l.applyGroupFailModes(ctx, checks, g, cmp.Or(context.Cause(ctx), failure), outcome)
	}
	if mode == bucket.ModePeek {
		return nil
	}

	now := time.Since(l.startTime)
	if !outcome.Decision.Allowed {
		check := &checks[outcome.Index]
		l.recordDenial(check.Endpoint, &check.Caller, g.charges[result.Index].Key, outcome.Decision.Reason, result.Unreadable, startedAt, now)
		return nil
	}
	for i := range checks {
		if g.checks.contains(i) {
			checks[i].Endpoint.meter.observeDecision(outcome.Decision.Reason, now-startedAt)
		}
	}
	return nil
}

// denyBlockedGroup writes to outcome the denial of g, which has a blocked check.
func (l *Limiter) denyBlockedGroup(checks []Check, g *chargeGroup, mode bucket.Mode, outcome *Outcome) {
	outcome.Decision, outcome.Index = Decision{Reason: ReasonBlocked}, bits.TrailingZeros64(uint64(g.blockedChecks))
	for i := range checks {
		if g.blockedChecks.contains(i) {
			outcome.Results[i] = outcome.Decision
		}
	}
	if mode != bucket.ModePeek {
		l.recordBlocked(checks[outcome.Index].Endpoint, &checks[outcome.Index].Caller)
	}
}

// writeDecisions writes to outcome the decisions for the usages of g.charges, and returns the result of the
// whole group.
func (g *chargeGroup) writeDecisions(outcome *Outcome, allowed bool, usages []bucket.Usage, allowedReason, deniedReason Reason) bucket.Result {
	decide := func(d *Decision, checks checkSet) bucket.Result {
		result, includedCount, areAllFitting := bucket.Result{Allowed: allowed}, 0, true
		*d = Decision{}
		for i := range g.charges {
			if c := &g.charges[i]; g.owners[i]&checks != 0 {
				result.Include(includedCount, c, usages[i])
				includedCount++
				areAllFitting = areAllFitting && c.FitsUsage(usages[i])
				d.OverCapacity = d.OverCapacity || c.Cost > c.Rule.Limit()
			}
		}
		result.Allowed = allowed || areAllFitting && d != &outcome.Decision
		d.setFromResult(&result, allowedReason, deniedReason)
		return result
	}
	result := decide(&outcome.Decision, g.checks)
	for i := range outcome.Results {
		if g.checks == 1<<i && allowed {
			outcome.Results[i] = outcome.Decision
		} else if g.checks.contains(i) {
			decide(&outcome.Results[i], 1<<i)
		}
	}
	outcome.Index = bits.TrailingZeros64(uint64(g.owners[result.Index]))
	return result
}

// applyGroupFailModes is [Limiter.applyFailModes] for the checks of g. It returns the group that the
// fallback store evaluated, and its result.
func (l *Limiter) applyGroupFailModes(ctx context.Context, checks []Check, g *chargeGroup, failure error, outcome *Outcome) (*chargeGroup, bucket.Result) {
	reason := l.reportFailure(failure)
	var fallbackOnly chargeGroup
	for i := range checks {
		if !g.checks.contains(i) {
			continue
		}
		if checks[i].Endpoint.failMode == ratelimits.FailClosed {
			outcome.Decision, outcome.Index = newFailClosedDecision(reason), i
			for j := range checks {
				if g.checks.contains(j) {
					outcome.Results[j] = outcome.Decision
				}
			}
			return g, bucket.Result{}
		}
		fallbackOnly.addCharge(i, checks[i].Endpoint.fallbackCharge)
	}
	for i := range fallbackOnly.charges {
		fallbackOnly.charges[i].Cost = 1 // a list is one request, even if it repeats a policy
	}
	g = &chargeGroup{
		checks: g.checks, charges: slices.Concat(g.charges, fallbackOnly.charges), owners: slices.Concat(g.owners, fallbackOnly.owners), reservation: g.reservation,
	}
	allowed, usages, err := g.applyCharges(ctx, l.fallbackStore, bucket.ModeTake)
	if err != nil {
		g = &fallbackOnly
		allowed, usages, _ = g.applyCharges(ctx, l.fallbackStore, bucket.ModeTake) // buckets of kind Process have no capacity bound
	}
	return g, g.writeDecisions(outcome, allowed, usages, reason, ReasonEmergencyLocalLimit)
}
