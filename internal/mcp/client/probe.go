package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/backoff"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// listingProbeDuration is how long probes send tools/list after a call to [Server.ObserveStatus].
// Otherwise they send a ping, because a listing can be large.
const listingProbeDuration = 5 * time.Minute

// errProbeTimeout is the cancellation cause of a probe after Options.ProbeTimeout.
var errProbeTimeout = errors.New("no response")

// runProbeLoop probes the server until it is closed. A probe only changes the [Status]: it opens no
// connection, holds no reference to one, and does not close an unresponsive session.
func (s *Server) runProbeLoop() {
	needsListing, rejectsPing := false, false
	for backoff.Sleep(s.ctx, s.options.ProbeInterval) {
		session := s.findWatchedSession()
		if session == nil {
			continue // the connection reports its own failures
		}
		hasTools := session.handshake.Load().hasCapability("tools")
		var err error
		if hasTools && (needsListing || rejectsPing || s.isObserved()) {
			err = session.sendProbe(mcp.ToolsList)
		} else if err = session.sendProbe(session.selectPingMethod()); err != nil && hasTools {
			err = session.sendProbe(mcp.ToolsList)
			rejectsPing = err == nil || isNotRunError(err)
		}
		needsListing = err != nil
		if !session.isInconclusive(err) {
			s.recordProbe(err)
		}
	}
}

// findWatchedSession returns the live session of a listener with AnyTenant, or nil. That listener keeps
// its connection open whether or not it is probed.
func (s *Server) findWatchedSession() *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.watchers {
		if session := conn.state.Load().session; session != nil && session.ctx.Err() == nil {
			return session
		}
	}
	return nil
}

func (s *Server) isObserved() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.observedAt) < listingProbeDuration
}

// sendProbe sends a request for method, and returns nil if the response shows a working server.
func (s *session) sendProbe(method string) error {
	timeout := s.server.options.ProbeTimeout
	ctx, cancel := context.WithTimeoutCause(s.ctx, timeout, fmt.Errorf("%w within %v", errProbeTimeout, timeout))
	defer cancel()
	c := s.newCall(account.ID{}, mcp.Request{Method: method, Params: rawjson.Object()})
	c.isProbe = true
	_, err := s.runCall(ctx, c)
	serverError, isServerError := errors.AsType[*mcp.Error](err)
	if err == nil || isServerError && (method != mcp.ToolsList || serverError.Code() == mcp.CodeMethodNotFound) {
		return nil
	}
	if errors.Is(err, errProbeTimeout) && s.isBusy() {
		return fmt.Errorf("%s: %w, during a call that may be blocking the server", method, err)
	}
	return fmt.Errorf("%s: %w", method, err)
}

// isInconclusive reports whether the probe error err can occur with a working server.
func (s *session) isInconclusive(err error) bool {
	return err != nil && s.ctx.Err() != nil || isAccountError(err) || errors.Is(err, statusError(http.StatusTooManyRequests))
}

// isBusy reports whether a client's call is in flight in the process behind s.
// A single-threaded server cannot respond to a probe during that call.
func (s *session) isBusy() bool {
	return slices.ContainsFunc(s.listSessionsOfProcess(), func(other *session) bool {
		return slices.ContainsFunc(other.listInFlightCalls(), func(c *call) bool { return mcp.TakesInput(c.request.Method) })
	})
}

// listSessionsOfProcess returns s for a child process, and all sessions of an HTTP server.
func (s *session) listSessionsOfProcess() (sessions []*session) {
	if s.server.remote == nil {
		return []*session{s}
	}
	s.server.mu.Lock()
	defer s.server.mu.Unlock()
	for _, conn := range s.server.connections {
		if session := conn.state.Load().session; session != nil {
			sessions = append(sessions, session)
		}
	}
	return sessions
}

// recordProbe sets the status from the result err of a probe.
func (s *Server) recordProbe(err error) {
	s.mu.Lock()
	hadFailed := s.hasProbeFailed
	s.hasProbeFailed, s.checkedAt = err != nil, time.Now()
	if err != nil {
		s.lastError = DescribeListingError(err)
	}
	s.mu.Unlock()
	if err == nil {
		s.reportUp()
	}
	if err != nil && !hadFailed {
		s.log.Warn("tool server failed a health check", "at", s.config, "error", DescribeListingError(err))
	} else if err == nil && hadFailed {
		s.log.Info("tool server passed a health check", "at", s.config)
	}
}

// DescribeListingError returns the text of err, an error of tools/list, without text from the server.
func DescribeListingError(err error) string {
	if serverError, ok := errors.AsType[*mcp.Error](err); ok {
		return fmt.Sprintf("%s: the server responded with JSON-RPC error %d", mcp.ToolsList, serverError.Code())
	}
	return err.Error()
}
