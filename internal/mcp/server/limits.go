package server

import (
	"fmt"

	"github.com/sentinel/sentinel/internal/inflight"
	"github.com/sentinel/sentinel/internal/mcp"
)

// getLimit returns the concurrency limit that applies to a request with that method.
func getLimit(method string) Limit {
	if method == mcp.Listen {
		return LimitStreams
	}
	return LimitCalls
}

// getCounter returns the counter for limit, the maximum count, and the unit name for error messages.
func (s *server) getCounter(limit Limit) (counter *inflight.Counter, maximum int, unit string) {
	if limit == LimitStreams {
		return &s.streamCounter, s.MaxStreams, "open streams"
	}
	return &s.callCounter, s.MaxCalls, "requests in flight"
}

// acquireSlot counts one request of the account accountKey against limit. Unless it returns an error, the
// caller must call releaseSlot.
func (s *server) acquireSlot(accountKey string, limit Limit) error {
	counter, maximum, unit := s.getCounter(limit)
	if counter.TryAcquire(accountKey, maximum) {
		return nil
	}
	s.OnLimitExceeded(limit)
	return fmt.Errorf("the limit of %d %s is reached; try again when one has ended", maximum, unit)
}

func (s *server) releaseSlot(accountKey string, limit Limit) {
	counter, _, _ := s.getCounter(limit)
	counter.Release(accountKey)
}
