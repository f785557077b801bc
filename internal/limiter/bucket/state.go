package bucket

import "slices"

// A window of up to exactLimit requests records each admission. A larger window is divided into cells,
// and records all admissions in a cell at the time of the last. Capacity is therefore restored
// slightly late, and never early.
const (
	exactLimit = 32
	maxSlots   = exactLimit + 1
)

// State is the state of one bucket. The zero value is an unused bucket.
type State struct {
	used  int64   // the usage at the time of the last charge
	last  int64   // the time of the last charge, or the end of a quota's period
	slots *[]slot // a window's admissions, or a quota's debt as one count
}

type slot struct{ time, count int64 }

// IsCurrent reports whether s has been charged, and now is a valid time for its next charge even if
// the clock was read before the last charge.
func (r *Rule) IsCurrent(s *State, now int64) bool {
	if r.Kind == KindQuota {
		return now < s.last
	}
	return s.last > 0 && s.last <= now
}

func (s *State) listSlots() []slot {
	if s.slots == nil {
		return nil
	}
	return *s.slots
}

// findLiveSlots returns the slots of s that are unexpired at now, oldest first, and the sum of their
// counts.
func (r *Rule) findLiveSlots(s *State, now int64) ([]slot, int64) {
	slots, used := s.listSlots(), s.used
	for len(slots) > 0 && slots[0].time+r.Window <= now {
		slots, used = slots[1:], used-slots[0].count
	}
	return slots, used
}

// Used returns the capacity that s has consumed at now. If the clock has stepped back, the time of the
// last charge replaces now.
func (r *Rule) Used(s *State, now int64) int64 {
	switch {
	case r.Window == 0:
		return r.computeUsageAfter(s.used, max(0, now-s.last))
	case r.Kind == KindQuota:
		return r.loadQuota(s, now).used
	}
	_, used := r.findLiveSlots(s, now)
	return used
}

// Spend charges units to s at now. used must be the result of [Rule.Used] for s.
func (r *Rule) Spend(s *State, now, used, units int64) {
	if r.Kind == KindQuota {
		r.adjustQuota(s, now, units)
		return
	}
	if r.Window > 0 {
		r.recordAdmission(s, now, units)
	}
	s.used, s.last = used+units, max(now, s.last)
}

func (r *Rule) recordAdmission(s *State, now, units int64) {
	live, _ := r.findLiveSlots(s, now)
	slots := slices.Delete(s.listSlots(), 0, len(s.listSlots())-len(live))
	if s.slots == nil {
		s.slots = new([]slot)
	}
	*s.slots = r.appendAdmission(slots, max(now, s.last), units)
}

// appendAdmission records units in slots at now, or at the time of the newest slot if that is later.
func (r *Rule) appendAdmission(slots []slot, now, units int64) []slot {
	if len(slots) == 0 {
		return append(slots, slot{now, units})
	}
	newest, cell := &slots[len(slots)-1], (r.Window+exactLimit-1)/exactLimit
	if len(slots) == maxSlots || newest.time >= now || r.Capacity > exactLimit && newest.time/cell == now/cell {
		*newest = slot{max(now, newest.time), newest.count + units}
		return slots
	}
	return append(slots, slot{now, units})
}

// Expires returns the earliest time at which s, which has just been charged, may be evicted.
func (r *Rule) Expires(s *State) int64 {
	if r.Kind == KindQuota {
		return r.findQuotaExpiry(s)
	}
	if r.Tokens == 0 || r.Shared {
		return s.last + r.Expiry
	}
	return s.last + r.computeRefillTime(s.used)
}

// Unreadable is the Usage.Used of a bucket whose stored value is not a valid state. Usage.Wait is then
// the time until the value expires.
const Unreadable = -1

// Usage is the state of a bucket after a decision.
type Usage struct {
	// Used is the consumed capacity: at the current time for a window, and at Last for a token bucket.
	Used int64
	// Last is the time of the last charge, relative to the current time. For a quota, it is the Unix
	// time at which the period ends.
	Last int64
	// Wait is, for a window, the time until a request of the same cost would be admitted. For a quota, it
	// is the time until the period ends.
	Wait int64
	// Debt is the part of a quota's Used that later periods repay.
	Debt int64
}

// Usage returns the Usage of s for a request of units, given the result used of [Rule.Used].
func (r *Rule) Usage(s *State, now, used, units int64) Usage {
	if r.Window == 0 {
		return Usage{Used: s.used, Last: s.last - now}
	}
	if r.Kind == KindQuota {
		q := r.loadQuota(s, now)
		return Usage{Used: q.used, Last: q.end, Wait: q.end - now, Debt: q.debt}
	}
	usage := Usage{Used: used, Last: s.last - now}
	if excess := used + units - r.Capacity; excess > 0 {
		live, _ := r.findLiveSlots(s, now)
		for _, slot := range live {
			excess -= slot.count
			if excess <= 0 {
				usage.Wait = slot.time + r.Window - now
				break
			}
		}
	}
	return usage
}
