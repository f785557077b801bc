// Package inflight bounds the memory that requests in flight hold, for each
// principal and in total. Sizes are estimates in bytes; see [EstimateIndexBytes].
package inflight

import (
	"errors"
	"sync"
	"sync/atomic"
)

// unmeteredBytes is the size up to which a reservation is not charged to its budget. A connection
// alone uses that much memory, and a principal at its limit must still be able to cancel a call or end
// a session.
const unmeteredBytes = 32 << 10

// The errors of [Reservation.Grow].
var (
	// ErrExhausted means that a retry can succeed after other requests have ended.
	ErrExhausted = errors.New("the memory limit for requests in flight is reached; retry when one has ended")
	// ErrTooLarge means that the request would exceed the limit even if no other request were in flight.
	ErrTooLarge = errors.New("the request needs more memory than the per-tenant limit; send fewer JSON keys, values, addresses or links")
)

// Budget is the memory that all requests share. A principal's usage may not exceed the free memory, so
// a single principal uses at most half, and some memory always remains for another principal. It is
// safe for concurrent use.
type Budget struct {
	capacity   atomic.Int64
	onRejected func()

	mu          sync.Mutex
	used        int64
	byPrincipal map[string]int64
}

// NewBudget returns a budget of capacity bytes, which calls onRejected each time
// that [Reservation.Grow] fails.
func NewBudget(capacity int64, onRejected func()) *Budget {
	b := &Budget{onRejected: onRejected, byPrincipal: map[string]int64{}}
	b.SetCapacity(capacity)
	return b
}

// SetCapacity changes the capacity. Existing reservations are kept.
func (b *Budget) SetCapacity(capacity int64) {
	b.capacity.Store(capacity)
}

// NewReservation returns an empty reservation for principal. The caller must call
// [Reservation.Release].
func (b *Budget) NewReservation(principal string) *Reservation {
	return &Reservation{budget: b, principal: principal, references: 1}
}

// addUsage adds delta bytes to the usage of principal, or returns false if that would exceed the
// budget. A negative delta always succeeds.
func (b *Budget) addUsage(principal string, delta int64) bool {
	if delta == 0 {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	usage := b.byPrincipal[principal] + delta
	if free := b.capacity.Load() - b.used - delta; delta > 0 && usage > free {
		return false
	}
	b.used += delta
	if usage == 0 {
		delete(b.byPrincipal, principal)
	} else {
		b.byPrincipal[principal] = usage
	}
	return true
}
