package client

import (
	"context"
	"errors"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/backoff"
	"github.com/sentinel/sentinel/internal/mcp"
)

// checkHealth sends the cheapest request of the session's era.
func (s *session) checkHealth(ctx context.Context) error {
	_, err := s.sendRequest(ctx, account.ID{}, mcp.Request{Method: s.selectPingMethod()})
	return err
}

func (s *session) selectPingMethod() string {
	if s.isModern() {
		return mcp.Discover
	}
	return mcp.Ping
}

// closeIfUnresponsive runs a health check on a child process after a call timed out, and closes the
// session if the check times out too. A session with an open input request is kept, since the child
// may be blocked on the client.
func (s *session) closeIfUnresponsive() {
	if s.server.remote != nil || !s.isChecking.CompareAndSwap(false, true) {
		return
	}
	go func() {
		defer s.isChecking.Store(false)
		ctx, cancel := context.WithTimeout(s.ctx, s.server.limits.startupTimeout)
		defer cancel()
		err := s.checkHealth(ctx)
		s.mu.Lock()
		defer s.mu.Unlock()
		if errors.Is(err, context.DeadlineExceeded) && len(s.inputRequests) == 0 {
			s.cancel(newUnavailableError("the process did not respond to a health check"))
		}
	}()
}

// monitorRecovery polls an HTTP server after a failed request, until the server responds or the
// connection has no listeners, and then broadcasts list changes. The session may outlast the outage,
// in which case no reconnect would make the listeners refresh their lists. If needsRelist is set, the
// broadcast happens even when the first poll succeeds.
func (s *session) monitorRecovery(needsRelist bool) {
	if s.handshake.Load() == nil || !s.isChecking.CompareAndSwap(false, true) {
		return
	}
	go func() {
		// outageCount persists across outages; otherwise a listing that always fails would be retried without
		// backoff.
		s.outageCount = max(computeFailureCount(s.outageCount, s.recoveredAt), 1)
		for ; !s.conn.listeners.isEmpty() && backoff.Sleep(s.ctx, reconnectBackoff.Delay(s.outageCount)); s.outageCount++ {
			ctx, cancel := context.WithTimeout(s.ctx, s.server.options.Timeout)
			err := s.checkHealth(ctx)
			cancel()
			if err == nil || isJSONRPCError(err) {
				break
			}
			needsRelist = true
		}
		s.recoveredAt = time.Now()
		s.isChecking.Store(false)
		if needsRelist && s.ctx.Err() == nil {
			s.conn.listeners.broadcastListChanges()
		}
	}()
}
