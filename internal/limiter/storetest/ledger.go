package storetest

import (
	"slices"
	"time"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

// ledger is a model of one bucket that uses none of the arithmetic of package bucket. It models a token
// bucket that refills one token a second or never, and windows that record every admission.
type ledger struct {
	rule       bucket.Rule
	now        int64
	used       int64   // of a token bucket, in microtokens, or of a quota
	admissions []int64 // the time of each unit in a window, or of each lease, in order
	debt       int64   // the units that wait for capacity in a window
	resetCount int
}

// getPeriodIndex numbers the periods of a quota consecutively.
func (l *ledger) getPeriodIndex(now int64) int64 {
	year, month, day := time.UnixMicro(now).In(l.rule.Zone).Date()
	switch l.rule.Window {
	case bucket.Month:
		return int64(year)*12 + int64(month)
	case bucket.Day:
		return time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix() / 86_400
	}
	return now / l.rule.Window
}

func (l *ledger) advanceTo(now int64) {
	switch {
	case l.rule.Kind == bucket.KindQuota:
		l.used = max(0, l.used-l.rule.Capacity*min(1000, l.getPeriodIndex(now)-l.getPeriodIndex(l.now)))
	case l.rule.Window == 0:
		l.used = max(0, l.used-(now-l.now)*l.rule.Tokens)
	}
	for len(l.admissions) > 0 && l.admissions[0]+l.rule.Window <= now {
		if l.debt > 0 {
			l.admissions, l.debt = append(l.admissions, l.admissions[0]+l.rule.Window), l.debt-1
		}
		l.admissions = l.admissions[1:]
	}
	l.now = now
}

// getRemainingAt returns the requests that the bucket admits at now, without changing l.
func (l ledger) getRemainingAt(now int64) int64 {
	l.admissions = slices.Clone(l.admissions)
	l.advanceTo(now)
	remaining := max(0, l.rule.Capacity-l.used-int64(len(l.admissions)))
	if l.rule.Window == 0 {
		return remaining / bucket.Micro
	}
	return remaining
}

func (l *ledger) addCost(cost int64) {
	switch {
	case l.rule.Kind == bucket.KindQuota:
		l.used += cost
	case l.rule.Window == 0:
		l.used += cost * bucket.Micro
	default:
		fitting := min(cost, l.rule.Capacity-int64(len(l.admissions)))
		l.admissions, l.debt = append(l.admissions, slices.Repeat([]int64{l.now}, int(fitting))...), l.debt+cost-fitting
	}
}

// refundCost refunds cost of a charge made at chargedAt, and reports whether that charge was still counted.
func (l *ledger) refundCost(cost, chargedAt int64) bool {
	switch {
	case l.rule.Window == 0:
		l.used = max(0, l.used-cost*bucket.Micro)
	case l.rule.Kind == bucket.KindQuota && l.getPeriodIndex(chargedAt) == l.getPeriodIndex(l.now):
		l.used -= cost
	case l.rule.Kind != bucket.KindQuota && chargedAt+l.rule.Window > l.now:
		repaid := min(cost, l.debt)
		first := slices.Index(l.admissions, chargedAt)
		l.admissions, l.debt = slices.Delete(l.admissions, first, first+int(cost-repaid)), l.debt-repaid
	default:
		return false
	}
	return true
}
