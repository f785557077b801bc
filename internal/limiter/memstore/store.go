// Package memstore stores buckets in process memory, with a bounded bucket count.
package memstore

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

const shards = 128

// ErrFull means that the store has no capacity for a new tenant's bucket.
var ErrFull = errors.New("the memory store is full of live buckets; set app.redis_url to a Redis server")

// bounds is the maximum number of live buckets of each identity kind.
var bounds = [bucket.IdentityKindCount]int{
	bucket.Tenant:       1 << 21,
	bucket.Cookie:       1 << 18,
	bucket.Address:      1 << 18,
	bucket.Process:      math.MaxInt,
	bucket.Descriptor:   1 << 20,
	bucket.ClientChosen: 1 << 18,
}

// Store is an in-memory bucket store that evicts only buckets with no usage. It is safe for concurrent
// use.
type Store struct {
	tables [bucket.IdentityKindCount * shards]table
	now    func() int64 // the Unix time in microseconds
	// salt, if set, selects fingerprints that stay valid after a restart. They are slower to compute.
	salt *[16]byte

	recordShards [shards]recordShard
}

// New returns an empty store.
func New() *Store { return NewWithClock(newClock().read) }

// NewWithClock returns an empty store that calls now for the Unix time in microseconds.
func NewWithClock(now func() int64) *Store {
	s := &Store{now: now}
	empty := &hashTable{controlBytes: make([]atomic.Uint64, 1)}
	for i := range s.tables {
		s.tables[i].bound = bounds[i/shards] / shards
		s.tables[i].hashTable.Store(empty)
	}
	return s
}

// Ready always returns nil.
func (*Store) Ready(context.Context) error { return nil }

// Close is a no-op, because the store uses only memory.
func (*Store) Close() error { return nil }

// Take applies all of the charges, whose keys must differ, or none.
//
// At capacity, a new address or client-chosen value shares the bucket of unknown addresses, a
// new cookie is ignored as if it had not been sent, and a new tenant gets [ErrFull].
func (s *Store) Take(_ context.Context, charges []bucket.Charge) (result bucket.Result, err error) {
	if len(charges) == 1 {
		var usage bucket.Usage
		if allowed, isEvaluated := s.tryTakeExisting(&charges[0], nil, &usage); isEvaluated {
			result.Allowed = allowed
			result.Include(0, &charges[0], usage)
			return result, nil
		}
	}
	usages := slices.Grow(make([]bucket.Usage, 0, 4), len(charges))[:len(charges)]
	result.Allowed, err = s.evaluateCharges(bucket.ModeTake, charges, usages, newHolds{})
	if err != nil {
		return bucket.Result{}, err
	}
	for i := range charges {
		result.Include(i, &charges[i], usages[i])
	}
	return result, nil
}

// Evaluate applies charges in mode, and writes the resulting usage of each bucket to usages.
func (s *Store) Evaluate(_ context.Context, mode bucket.Mode, charges []bucket.Charge, usages []bucket.Usage) (allowed bool, err error) {
	if mode != bucket.ModePeek {
		return s.evaluateCharges(mode, charges, usages, newHolds{})
	}
	allowed = true
	for i := range charges {
		usages[i] = s.readUsage(&charges[i])
		allowed = allowed && charges[i].FitsUsage(usages[i])
	}
	return allowed, nil
}

// evaluateCharges is [Store.Evaluate] for a mode that writes. The holds in reserved correspond to the
// first charges.
func (s *Store) evaluateCharges(mode bucket.Mode, charges []bucket.Charge, usages []bucket.Usage, reserved newHolds) (bool, error) {
	allowed, overflowIndex := s.applyCharges(mode, charges, usages, reserved)
	if overflowIndex == noOverflow {
		return allowed, nil
	}
	charges = slices.Clone(charges)
	switch key := &charges[overflowIndex].Key; {
	case key.Namespace.IdentityKind.IsUnverified():
		key.ID = authn.UnknownAddress
	case key.Namespace.IdentityKind == bucket.Cookie && len(charges) > 1:
		key.Namespace = nil
	default:
		return false, ErrFull
	}
	return s.evaluateCharges(mode, charges, usages, reserved)
}

// noOverflow is the result of applyCharges when every charge has an entry.
const noOverflow = -1

// address locates an entry.
type address struct {
	fingerprint bucket.Fingerprint
	kind        bucket.IdentityKind
}

func (s *Store) getAddress(c *bucket.Charge) address {
	if s.salt != nil {
		return address{c.StableFingerprint(s.salt), c.Key.Namespace.IdentityKind}
	}
	return address{c.Fingerprint(), c.Key.Namespace.IdentityKind}
}

func (a address) getTableIndex() int { return int(a.kind)*shards + int(a.fingerprint.High%shards) }

// tryTakeExisting evaluates c into usage without the table's lock. It requires an existing entry that is not
// locked and has not changed since the clock was read. reserved is nil unless c is a reservation's only charge.
func (s *Store) tryTakeExisting(c *bucket.Charge, reserved *newHolds, usage *bucket.Usage) (allowed, isEvaluated bool) {
	a := s.getAddress(c)
	now := s.now() // read before locking, so that the call overlaps the entry's cache miss
	e, _ := s.tables[a.getTableIndex()].hashTable.Load().findEntry(a.fingerprint)
	if e == nil || !e.TryLock() {
		return false, false
	}
	if !c.Rule.IsCurrent(&e.state, now) {
		e.Unlock()
		return false, false
	}
	used := c.Rule.Used(&e.state, now)
	allowed = c.Fits(used)
	*usage = e.applyCharge(c, now, used, allowed)
	if allowed && reserved != nil {
		reserved.recordCharge(0, a, e, now)
	}
	e.Unlock()
	return allowed, true
}

// applyCharges evaluates charges under the locks of their tables, and skips each charge whose key has no
// namespace. If a table is at capacity, it changes nothing and returns the index of that charge.
func (s *Store) applyCharges(mode bucket.Mode, charges []bucket.Charge, usages []bucket.Usage, reserved newHolds) (allowed bool, overflowIndex int) {
	type target struct {
		address
		*entry
		index int
	}
	targets, tables := make([]target, 0, 4), make([]int, 0, 4)
	for i := range charges {
		if charges[i].Key.Namespace == nil {
			continue
		}
		// Two addresses have one bucket after an overflow.
		if a := s.getAddress(&charges[i]); !slices.ContainsFunc(targets, func(t target) bool { return t.address == a }) {
			targets, tables = append(targets, target{address: a, index: i}), append(tables, a.getTableIndex())
		}
	}
	slices.Sort(tables) // a global lock order prevents deadlock
	tables = slices.Compact(tables)
	for _, i := range tables {
		s.tables[i].Lock()
	}
	defer func() {
		for _, i := range tables {
			s.tables[i].Unlock()
		}
	}()
	for _, i := range tables {
		s.tables[i].reserveSlots(len(charges), s.now)
	}

	for i, t := range targets {
		isUnknownAddress := t.kind.IsUnverified() && charges[t.index].Key.ID == authn.UnknownAddress
		targets[i].entry = s.tables[t.getTableIndex()].findOrInsert(t.address.fingerprint, isUnknownAddress)
		if targets[i].entry == nil {
			return false, t.index
		}
	}
	for _, t := range targets {
		t.Lock()
	}
	now := s.now()
	allowed = true
	for _, t := range targets {
		c := &charges[t.index]
		allowed = allowed && (mode == bucket.ModeAdjust || c.Fits(c.Rule.Used(&t.state, now)))
	}
	for _, t := range targets {
		c := &charges[t.index]
		if mode == bucket.ModeAdjust {
			usages[t.index] = t.applyAdjustment(c, now)
		} else {
			usages[t.index] = t.applyCharge(c, now, c.Rule.Used(&t.state, now), allowed)
		}
		if allowed && t.index < len(reserved.holds) {
			reserved.recordCharge(t.index, t.address, t.entry, now)
		}
		t.Unlock()
	}
	return allowed, noOverflow
}
