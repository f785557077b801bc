package inflight

import "sync"

// Reservation is the share of a [Budget] that one request has reserved. It is safe for concurrent use,
// and a nil Reservation has no limit.
type Reservation struct {
	budget    *Budget
	principal string

	mu         sync.Mutex
	size       int64
	references int
}

// Grow adds byteCount to the reservation, or fails with [ErrExhausted] or
// [ErrTooLarge] and leaves it unchanged.
func (r *Reservation) Grow(byteCount int64) error {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.references == 0 || r.trySetSize(r.size+byteCount) {
		return nil
	}
	r.budget.onRejected()
	if getMeteredBytes(r.size+byteCount) > r.budget.capacity.Load()/2 {
		return ErrTooLarge
	}
	return ErrExhausted
}

// Shrink returns byteCount bytes to the budget. [Reservation.Grow] must have reserved them earlier.
func (r *Reservation) Shrink(byteCount int64) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trySetSize(max(r.size-byteCount, 0))
}

// Size returns the number of bytes reserved.
func (r *Reservation) Size() int64 {
	if r == nil {
		return 0
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.size
}

// Retain adds a reference, for work that outlives the request. The caller must already hold a
// reference, and must call [Reservation.Release] once more.
func (r *Reservation) Retain() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.references++
}

// Release drops a reference. Dropping the last reference returns the memory to the budget, after which
// [Reservation.Grow] has no effect.
func (r *Reservation) Release() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.references--
	if r.references == 0 {
		r.trySetSize(0)
	}
}

// trySetSize sets r.size to size, or returns false if that would exceed the budget. The caller must
// hold r.mu.
func (r *Reservation) trySetSize(size int64) bool {
	if !r.budget.addUsage(r.principal, getMeteredBytes(size)-getMeteredBytes(r.size)) {
		return false
	}
	r.size = size
	return true
}

func getMeteredBytes(size int64) int64 { return max(size-unmeteredBytes, 0) }
