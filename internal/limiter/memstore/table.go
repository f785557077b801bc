package memstore

import (
	"sync"
	"sync/atomic"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

// sweepInterval is the minimum time between sweeps, so that new keys do not each scan a full table.
const sweepInterval = 1_000_000

// table is one shard of a store. Entries are removed only by a rebuild, which also resizes the table.
//
// The table's lock is needed to add an entry, to wait for an entry's lock, or to lock several entries.
// Most requests therefore write only to their own entry, which avoids contention between cores.
type table struct {
	hashTable atomic.Pointer[hashTable]

	sync.Mutex
	count     int
	bound     int
	nextSweep int64
}

// findOrInsert returns the entry that has fingerprint, inserting it if absent. It returns nil if the table
// is at capacity, unless ignoreBound is set. A slot must have been reserved.
func (t *table) findOrInsert(fingerprint bucket.Fingerprint, ignoreBound bool) *entry {
	e, free := t.hashTable.Load().findEntry(fingerprint)
	if e == nil {
		if t.count >= t.bound && !ignoreBound {
			return nil
		}
		e = t.hashTable.Load().insertAt(free, fingerprint)
		t.count++
	}
	return e
}

// applyCharge applies c if allowed is set, and returns the resulting usage.
func (e *entry) applyCharge(c *bucket.Charge, now, used int64, allowed bool) bucket.Usage {
	units := c.Rule.Units(c.Cost)
	if allowed {
		c.Rule.Spend(&e.state, now, used, units)
		used += units
		e.expires, e.isChanged = c.Rule.Expires(&e.state), true
	}
	return c.Rule.Usage(&e.state, now, used, units)
}

// applyAdjustment applies c in ModeAdjust, and returns the resulting usage. It does not create a state
// without usage.
func (e *entry) applyAdjustment(c *bucket.Charge, now int64) bucket.Usage {
	if c.Cost > 0 || e.expires > now {
		e.adjustUsage(&c.Rule, now, c.Rule.SignedUnits(c.Cost), bucket.NoStamp)
	}
	return c.Rule.Usage(&e.state, now, c.Rule.Used(&e.state, now), 0)
}

// reserveSlots ensures that the table can insert extra more entries without a rebuild.
func (t *table) reserveSlots(extra int, now func() int64) {
	if (t.count+extra)*8 > len(t.hashTable.Load().entries)*7 || t.count >= t.bound && now() >= t.nextSweep {
		t.rebuildHashTable(extra, now())
	}
}

// rebuildHashTable drops the entries that have expired at now, and sizes the table for the remaining
// entries plus extra.
func (t *table) rebuildHashTable(extra int, now int64) {
	old := t.hashTable.Load().entries
	t.count, t.nextSweep = 0, now+sweepInterval
	for i := range old {
		old[i].Lock()
		if old[i].isNeeded(now) {
			t.count++
		}
	}
	kept := newHashTable((t.count + extra) * 3 / 2)
	for i := range old {
		if e := &old[i]; e.isNeeded(now) {
			_, free := kept.findEntry(e.fingerprint)
			kept.insertAt(free, e.fingerprint).bucketData = e.bucketData
		}
	}
	t.hashTable.Store(kept)
}
