package bucket

import (
	"cmp"
	"slices"
)

// maxDebtTime bounds the time that a debt takes to repay, in microseconds: about 31 years.
const maxDebtTime = 1_000_000_000 * Second

// NoStamp is the stamp of an adjustment that belongs to no reservation. A refund with it applies to the
// latest charge.
const NoStamp = -1

// Stamp identifies the charge that s has just received, for a later [Rule.Adjust]: it is the time of the
// charge, or the end of a quota's period.
func (s *State) Stamp() int64 { return s.last }

// SignedUnits converts a signed cost from requests to the unit of r.Capacity, saturating at ±[Forever].
func (r *Rule) SignedUnits(cost int64) int64 {
	if r.Window > 0 {
		return min(max(cost, -Forever), Forever)
	}
	return min(max(cost, -Forever/Micro), Forever/Micro) * Micro
}

// IsRefundable reports whether the charge that has stamp still counts against s at now.
func (r *Rule) IsRefundable(s *State, now, stamp int64) bool {
	switch {
	case stamp == NoStamp, r.Window == 0:
		return true
	case r.Kind == KindQuota:
		return stamp == r.loadQuota(s, now).end
	}
	return stamp+r.Window > now
}

// Adjust adds units to the usage of s, whether or not they fit. Usage above the capacity becomes debt.
// Negative units refund the charge that has stamp, for which [Rule.IsRefundable] must be true.
//
// A token bucket or window stores debt as a full bucket whose charges are dated in the future, so that
// the debt postpones both recovery and expiry.
func (r *Rule) Adjust(s *State, now, units, stamp int64) {
	switch {
	case r.Kind == KindQuota:
		r.adjustQuota(s, now, units)
	case r.Window > 0:
		r.adjustWindow(s, now, units, stamp)
	default:
		r.adjustTokens(s, now, units)
	}
}

func (r *Rule) adjustTokens(s *State, now, units int64) {
	used, at := r.Used(s, now), max(now, s.last)
	ceiling := max(r.Capacity, used) // usage from a larger plan is not debt
	if r.Tokens == 0 {
		ceiling = Forever
	} else if used >= r.Capacity {
		used, at = used+mulDiv(at-now, r.Tokens, 0, r.Seconds), now
	}
	used = max(0, used+units)
	if used > ceiling && r.Tokens > 0 {
		at += min(r.computeRefillTime(min(used-ceiling, Forever)), maxDebtTime)
	}
	s.used, s.last = min(used, ceiling), at
}

func (r *Rule) adjustWindow(s *State, now, units, stamp int64) {
	live, used := r.findLiveSlots(s, now)
	slots, ceiling := slices.Clone(live), max(r.Capacity, used)
	if r.Kind == KindConcurrency {
		ceiling = Forever
	} else if used >= r.Capacity {
		var debt int64
		slots, debt = r.extractDebt(slots, now)
		units = min(units+debt, Forever)
	}
	if units < 0 {
		slots = refundSlot(slots, -units, stamp)
	} else if admitted := min(units, ceiling-used); admitted > 0 {
		slots = r.appendAdmission(slots, now, admitted)
	}
	if debt := units - (ceiling - used); debt > 0 {
		slots = r.postponeSlots(slots, debt, ceiling)
	}
	for len(slots) > maxSlots {
		slots[1].count += slots[0].count
		slots = slots[1:]
	}
	*s = State{last: now, slots: &slots}
	for _, slot := range slots {
		s.used, s.last = s.used+slot.count, slot.time
	}
}

// refundSlot removes up to units from the slot that contains the charge that has stamp.
func refundSlot(slots []slot, units, stamp int64) []slot {
	i := len(slots) - 1
	if stamp != NoStamp {
		i = slices.IndexFunc(slots, func(s slot) bool { return s.time >= stamp })
	}
	if i < 0 {
		return slots
	}
	slots[i].count -= units
	if slots[i].count <= 0 {
		return slices.Delete(slots, i, i+1)
	}
	return slots
}

// postponeSlots stores debt in slots, whose counts sum to total. Each unit of debt takes the next unit of
// capacity that would be restored, and holds it for one more window.
func (r *Rule) postponeSlots(slots []slot, debt, total int64) []slot {
	shift, remainder := min(debt/total, maxDebtTime/r.Window)*r.Window, debt%total
	for i := range slots {
		slots[i].time += shift
	}
	for remainder > 0 {
		count := min(remainder, slots[0].count)
		slots = append(slots, slot{slots[0].time + r.Window, count})
		slots[0].count -= count
		remainder -= count
		if slots[0].count == 0 {
			slots = slots[1:]
		}
	}
	return slots
}

// extractDebt reverses [Rule.postponeSlots] for the debt that is outstanding at now.
func (r *Rule) extractDebt(slots []slot, now int64) (restored []slot, debt int64) {
	for i, s := range slots {
		if s.time > now {
			windows := (s.time - now + r.Window - 1) / r.Window
			debt = min(debt+mulDiv(windows, s.count, 0, 1), Forever)
			slots[i].time -= windows * r.Window
		}
	}
	slices.SortFunc(slots, func(a, b slot) int { return cmp.Compare(a.time, b.time) })
	restored = slots[:0]
	for _, s := range slots {
		if n := len(restored); n > 0 && restored[n-1].time == s.time {
			restored[n-1].count += s.count
		} else {
			restored = append(restored, s)
		}
	}
	return restored, debt
}
