package memstore

import (
	"context"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

// Peek returns the result that c would get if it were denied, and changes nothing.
func (s *Store) Peek(_ context.Context, c bucket.Charge) (result bucket.Result, _ error) {
	result.Include(0, &c, s.readUsage(&c))
	return result, nil
}

func (s *Store) readUsage(c *bucket.Charge) (usage bucket.Usage) {
	s.withEntry(s.getAddress(c), false, func(e *entry, now int64) {
		usage = e.applyCharge(c, now, c.Rule.Used(&e.state, now), false)
	})
	return usage
}

// Reset clears the usage of the bucket of c. Earlier reservations can then refund nothing to it.
func (s *Store) Reset(_ context.Context, c bucket.Charge) error {
	s.withEntry(s.getAddress(&c), false, func(e *entry, _ int64) {
		e.bucketData = bucketData{isChanged: true, isExported: e.isExported}
	})
	return nil
}

// withEntry calls fn with the locked entry at a. If there is none, it inserts one if create is set, even
// above the table's bound, and otherwise passes a temporary entry.
func (s *Store) withEntry(a address, create bool, fn func(e *entry, now int64)) {
	t := &s.tables[a.getTableIndex()]
	t.Lock()
	defer t.Unlock()
	e, _ := t.hashTable.Load().findEntry(a.fingerprint)
	if e == nil && create {
		t.reserveSlots(1, s.now)
		e = t.findOrInsert(a.fingerprint, true)
	} else if e == nil {
		e = &entry{}
	}
	e.Lock()
	defer e.Unlock()
	fn(e, s.now())
}
