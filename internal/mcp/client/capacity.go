package client

import (
	"context"
	"errors"
	"time"

	"github.com/sentinel/sentinel/internal/mcp"
)

// connectionLimitError means that the server has its maximum of connections, and none is idle.
type connectionLimitError struct {
	error
	idleSignal <-chan struct{} // closed when a connection becomes idle
}

func (e connectionLimitError) Unwrap() error { return e.error }

// newConnectionLimitError requires that the caller hold s.mu.
func (s *Server) newConnectionLimitError() error {
	if s.idleSignal == nil {
		s.idleSignal = make(chan struct{})
	}
	const format = "connection limit reached: %d connections of other tenants or users are active and none is idle; retry later"
	return connectionLimitError{newUnavailableError(format, s.limits.maxConnections), s.idleSignal}
}

// signalIdleConnection wakes the calls in [accountView.waitForConnection]. The caller must hold s.mu.
func (s *Server) signalIdleConnection() {
	if s.idleSignal != nil {
		close(s.idleSignal)
		s.idleSignal = nil
	}
}

// waitForConnection is [accountView.acquireForClient]. A tenant may have many more users than the server
// has connections, so at that limit a user's call waits up to Options.Timeout for an idle one to replace.
func (v accountView) waitForConnection(ctx context.Context, client mcp.Client) (*connection, error) {
	var timeout <-chan time.Time
	for {
		conn, err := v.acquireForClient(ctx, client)
		limitErr, isAtLimit := errors.AsType[connectionLimitError](err)
		if !isAtLimit || v.owner.User == "" {
			return conn, err
		}
		if timeout == nil {
			timeout = time.After(v.server.options.Timeout)
		}
		select {
		case <-limitErr.idleSignal:
		case <-timeout:
			return nil, err
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// tryAddListener counts a listener that keeps conn open. It returns false if conn belongs to a user and
// listeners would keep more than three quarters of maxConnections open, since other users' calls could
// then wait for an idle connection indefinitely.
func (s *Server) tryAddListener(conn *connection) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if conn.listenerCount == 0 {
		if conn.owner.User != "" && s.listenedConnectionCount >= s.limits.maxConnections*3/4 {
			s.subscriptionLimitLog.Do(func() {
				s.log.Warn("rejected a user's resource subscription, because the remaining connections are reserved for calls; for a stdio server, raise max_processes",
					"subscribed_connections", s.listenedConnectionCount)
			})
			return false
		}
		s.listenedConnectionCount++
	}
	conn.listenerCount++
	return true
}

// removeListener reverses a successful [Server.tryAddListener].
func (s *Server) removeListener(conn *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	conn.listenerCount--
	if conn.listenerCount == 0 {
		s.listenedConnectionCount--
	}
}
