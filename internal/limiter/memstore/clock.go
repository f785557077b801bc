package memstore

import (
	"sync/atomic"
	"time"
)

const (
	// clockCheckInterval is how often a clock is compared with the wall clock, in microseconds.
	clockCheckInterval = 100_000
	// maxClockLag is the largest lag behind the wall clock that is not corrected.
	maxClockLag = 1000
)

// clock reads the Unix time with one call to the monotonic clock, which is faster than [time.Now]. It
// follows the wall clock forward, as after a suspension, and never steps back.
type clock struct {
	start     time.Time
	offset    atomic.Int64 // the Unix time at start
	nextCheck atomic.Int64
}

func newClock() *clock {
	c := &clock{start: time.Now()}
	c.offset.Store(c.start.UnixMicro())
	return c
}

func (c *clock) read() int64 {
	elapsed := time.Since(c.start).Microseconds()
	if elapsed >= c.nextCheck.Load() {
		wall := time.Now()
		current, offset := c.offset.Load(), wall.UnixMicro()-wall.Sub(c.start).Microseconds()
		if offset > current+maxClockLag {
			c.offset.CompareAndSwap(current, offset)
		}
		c.nextCheck.Store(elapsed + clockCheckInterval)
	}
	return elapsed + c.offset.Load()
}
