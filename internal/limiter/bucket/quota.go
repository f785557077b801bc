package bucket

import "time"

// Quota returns the rule that admits limit requests in each calendar period of zone. period is one of
// [Second], [Minute], [Hour], [Day] and [Month].
func Quota(limit, period int64, zone *time.Location) Rule {
	rule := FixedQuota(limit, period)
	rule.Zone = zone
	return rule
}

// HasFixedPeriods reports whether each period of quota r starts at a multiple of r.Window. The offset
// of every time zone is a whole number of minutes.
func (r *Rule) HasFixedPeriods() bool {
	return r.Zone == nil || r.Window < Hour || r.Zone == time.UTC && r.Window != Month
}

// FixedQuota returns the rule that admits limit requests in each period of length microseconds,
// counted from the Unix epoch.
func FixedQuota(limit, length int64) Rule {
	return Rule{Kind: KindQuota, Capacity: limit, Window: length, Expiry: length}
}

// quotaState is the [State] of a quota.
type quotaState struct {
	used int64
	end  int64 // the end of the period in which used was counted
	// debt is the part of used that settlements added above the capacity. Later periods repay it. Usage
	// that exceeds the capacity only because the limit was lowered is not debt.
	debt int64
}

// loadQuota returns the state of s in the period that contains now. If the clock has stepped back, the
// stored period continues.
func (r *Rule) loadQuota(s *State, now int64) quotaState {
	q := quotaState{used: s.used, end: s.last}
	if slots := s.listSlots(); len(slots) > 0 {
		q.debt = r.clampDebt(slots[0].count, q.used)
	}
	if now < q.end {
		return q
	}
	end := r.FindPeriodEnd(now)
	idlePeriods := max(0, (end-q.end+r.Window/2)/r.Window-1)
	used := max(0, q.debt-mulDiv(idlePeriods, r.Capacity, 0, 1))
	return quotaState{used: used, end: end, debt: r.clampDebt(used, used)}
}

func (r *Rule) clampDebt(debt, used int64) int64 { return max(0, min(debt, used-r.Capacity)) }

func (s *State) storeQuota(q quotaState) {
	*s = State{used: q.used, last: q.end}
	if q.debt > 0 {
		s.slots = &[]slot{{count: q.debt}}
	}
}

func (r *Rule) adjustQuota(s *State, now, units int64) {
	q := r.loadQuota(s, now)
	q.used = min(max(0, q.used+units), Forever)
	q.debt = r.clampDebt(q.debt+units, q.used)
	s.storeQuota(q)
}

// findQuotaExpiry returns a time by which s has no usage and no debt.
func (r *Rule) findQuotaExpiry(s *State) int64 {
	slots := s.listSlots()
	if len(slots) == 0 {
		return s.last
	}
	return s.last + min(mulDiv(slots[0].count/r.Capacity+2, r.Window, 0, 1), maxDebtTime)
}

// computeQuotaWait returns the time until the start of the first later period in which the debt of
// usage leaves units of capacity.
func (r *Rule) computeQuotaWait(usage Usage, units int64) time.Duration {
	periods := (usage.Debt + units - 1) / r.Capacity
	if periods == 0 {
		return toDuration(0, usage.Wait)
	}
	span := min(mulDiv(periods, r.Window, 0, 1), maxDebtTime)
	return toDuration(usage.Wait, r.FindPeriodEnd(usage.Last+span-r.Window/2)-usage.Last)
}
