package client

import (
	"time"

	"github.com/sentinel/sentinel/internal/account"
)

// Each tenant and each user has separate connections, so that accounts never share server-side state. All accounts
// share one connection if Config.Shared is set. Calls also share one connection if the server uses
// HTTP and issues no session ids or cookies and takes no account's token, since such a server cannot
// distinguish connections.

// sharedAccount is the account key of the connection that all accounts share.
var sharedAccount account.ID

var errHasSessions = newUnavailableError("the server started issuing session ids or requiring tokens; retry the request")

// acquireConnection returns the account's connection for era e, creating it if needed. The caller must
// call [Server.releaseConnection].
func (v accountView) acquireConnection(e era) (*connection, error) {
	s := v.server
	key := connectionKey{s.resolveOwner(v.owner), e}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return nil, errStopped
	}
	conn := s.connections[key]
	if conn == nil && e == anyEra && v.mayShare && !s.hasAccountVariables && s.isSessionless && !s.setsCookies.Load() && !s.remote.isProtected.Load() {
		key.owner = sharedAccount
		conn = s.connections[key]
	}
	if conn == nil {
		if len(s.connections) >= s.limits.maxConnections && !s.evictLongestIdle() {
			return nil, s.newConnectionLimitError()
		}
		conn = newConnection(s, key)
		s.connections[key] = conn
		s.attachPassiveListeners(conn)
		s.goroutines.Go(conn.runLoop)
	}
	conn.referenceCount++
	return conn, nil
}

// resolveOwner returns the connectionKey.owner of the connections that serve account.
func (s *Server) resolveOwner(owner account.ID) account.ID {
	if s.config.Shared {
		return sharedAccount
	}
	return owner
}

// retainConnection adds a reference to a connection that the caller has already acquired.
func (s *Server) retainConnection(conn *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	conn.referenceCount++
}

func (s *Server) releaseConnection(conn *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	conn.referenceCount--
	if conn.referenceCount == 0 {
		conn.idleSince = time.Now()
		s.signalIdleConnection()
	}
}

func (s *Server) evictLongestIdle() (found bool) {
	var longestIdle *connection
	for _, conn := range s.connections {
		if conn.referenceCount == 0 && (longestIdle == nil || conn.idleSince.Before(longestIdle.idleSince)) {
			longestIdle = conn
		}
	}
	if longestIdle != nil {
		s.removeConnection(longestIdle, errStopped)
	}
	return longestIdle != nil
}

func (s *Server) evictIfIdle(conn *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if conn.referenceCount == 0 && time.Since(conn.idleSince) >= s.limits.idleTimeout {
		s.removeConnection(conn, errStopped)
	}
}

func (s *Server) removeConnection(conn *connection, cause error) {
	if s.connections[conn.connectionKey] == conn {
		delete(s.connections, conn.connectionKey)
	}
	conn.cancel(cause)
}

// isSessionless reports whether s is an HTTP session without a session id.
func (s *session) isSessionless() bool {
	remote, overHTTP := s.transport.(*streamableTransport)
	return overHTTP && remote.sessionID.Load() == nil
}

// checkAccountIsolation records whether session, the new session of a primary connection, is
// sessionless. If conn is shared and session has an id, it removes conn and returns false, so that
// each caller retries on a per-account connection.
func (s *Server) checkAccountIsolation(conn *connection, session *session) bool {
	if conn.era != anyEra || s.config.Shared {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isSessionless = session.isSessionless()
	if s.isSessionless || conn.owner != sharedAccount {
		return true
	}
	s.removeConnection(conn, errHasSessions)
	return false
}
