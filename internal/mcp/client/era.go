package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/mcp"
)

// A server that supports both eras may be able to request input in only one of them: a tool that sends
// requests fails in the modern era, and a tool that needs several input_required round trips may fail
// in the legacy era. Sentinel therefore connects in the client's era.
//
// The primary connection to a child process uses the era of its first client, and the primary
// connection to an HTTP server is modern. Requests from a client of the other era are translated for
// the primary connection, unless that client accepts input requests, in which case the client gets a
// secondary connection in its era.

// era is a generation of the protocol.
type era uint32

const (
	anyEra era = iota
	legacyEra
	modernEra
)

// detectClientEra returns the era of client, or anyEra for Sentinel's own requests.
func detectClientEra(client mcp.Client) era {
	switch {
	case client.Legacy:
		return legacyEra
	case client.Capabilities.Exists():
		return modernEra
	}
	return anyEra
}

func (s *session) era() era {
	if s.isModern() {
		return modernEra
	}
	return legacyEra
}

var (
	errExclusiveEras = newUnavailableError("the server supports only one era at a time")
	errEraChange     = newUnavailableError("the server is restarting in its client's era")
)

// acquireForClient returns the connection that serves client. The caller must release it.
func (v accountView) acquireForClient(ctx context.Context, client mcp.Client) (*connection, error) {
	s, requested := v.server, detectClientEra(client)
	state := s.eraState.load()
	if requested == anyEra || state == singleEra {
		return v.acquireConnection(anyEra)
	}
	needsSecondary := s.canRequestInput(client) && state == concurrentEras
	if !needsSecondary || !s.hasConnection(v.owner, requested) {
		primary, err := v.acquireConnection(anyEra)
		if err != nil || primary.claimEra(requested) || !needsSecondary {
			return primary, err
		}
		s.releaseConnection(primary)
	}
	secondary, err := v.acquireConnection(requested)
	if err != nil {
		return nil, err
	}
	_, err = secondary.waitForSession(ctx)
	if err == nil {
		return secondary, nil
	}
	s.releaseConnection(secondary)
	if errors.Is(err, errExclusiveEras) {
		return v.acquireConnection(anyEra)
	}
	return nil, err
}

func (s *Server) hasConnection(owner account.ID, e era) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.connections[connectionKey{s.resolveOwner(owner), e}] != nil
}

// claimEra assigns an era to a primary connection that has no era yet, and reports whether the era of
// conn equals requested.
func (conn *connection) claimEra(requested era) bool {
	if conn.server.remote != nil {
		return requested == modernEra
	}
	first, current := requested, conn.state.Load().session
	if current != nil && current.isUsed.Load() { // used before the server was known to support both eras
		first = current.era()
	}
	if conn.claimedEra.setOnce(first) && current != nil {
		conn.closeIfEraMismatch(current)
	}
	return conn.claimedEra.load() == requested
}

// closeIfEraMismatch closes s if conn was claimed for another era, and reports whether it did. Such a
// session has served only listings, so no state is lost.
func (conn *connection) closeIfEraMismatch(s *session) bool {
	claimed := conn.claimedEra.load()
	isMismatch := claimed != anyEra && claimed != s.era()
	if isMismatch {
		s.cancel(errEraChange)
	}
	return isMismatch
}

// openSessionInEra opens a session in the requested era of a server that supports both.
func (conn *connection) openSessionInEra(requested era) (*session, error) {
	s, err := newSession(conn)
	if err != nil {
		return nil, err
	}
	ctx, cancel := s.newHandshakeContext()
	defer cancel()
	if requested == legacyEra {
		err = s.sendInitialize(ctx)
	} else {
		err = s.requireModern(ctx)
	}
	switch {
	case conn.era != anyEra && s.rejectsSecondSession(err):
		conn.server.eraState.recordSecondSessionRejected()
		err = errExclusiveEras
	case isRejection(err) || errors.Is(err, errNoCommonVersion):
		if conn.era == anyEra { // the program was replaced, so the next attempt detects its era again
			conn.server.eraState.recordDetection(false)
			conn.claimedEra.reset()
		}
		err = newUnavailableError("the handshake was rejected")
	}
	if err != nil {
		s.cancel(err)
		<-s.closed
		return nil, err
	}
	return s, nil
}

// requireModern performs the modern handshake, with no fallback to initialize.
func (s *session) requireModern(ctx context.Context) error {
	discovered, err := s.sendDiscover(ctx)
	if discovered == nil {
		return cmp.Or(err, errNoCommonVersion)
	}
	s.handshake.Store(discovered)
	return nil
}

// rejectsSecondSession reports whether the handshake of a secondary connection, which
// returned handshakeErr, shows that the server cannot serve both eras concurrently.
func (s *session) rejectsSecondSession(handshakeErr error) bool {
	switch status, isStatus := errors.AsType[statusError](handshakeErr); {
	case s.server.remote == nil: // a child that holds a lock or a port cannot run twice
		return handshakeErr != nil
	case handshakeErr == nil: // without a session id, an input response cannot be matched to its request
		return s.isSessionless()
	case isStatus:
		return !isTransient(status)
	}
	return isJSONRPCError(handshakeErr) || errors.Is(handshakeErr, errNoCommonVersion)
}

// reopenAsLegacy replaces a child that was detected as modern with a new child that receives
// initialize first, because the first request to a child may determine its era permanently.
//
// The server is treated as supporting both eras only if it lists the same tools in both, since there
// is one set of pins. For example, the TypeScript SDK wraps some output schemas for legacy clients.
func (conn *connection) reopenAsLegacy(modern *session) (*session, error) {
	tools := modern.fetchFirstToolPage()
	modern.cancel(errEraChange)
	<-modern.closed
	s, err := conn.openSessionWithFallback(legacyFirstMode)
	if err == nil && !s.isModern() {
		conn.server.eraState.recordDetection(bytes.Equal(tools, s.fetchFirstToolPage()))
	}
	return s, err
}

func (s *session) fetchFirstToolPage() []byte {
	page, _ := s.sendRequest(s.ctx, account.ID{}, mcp.Request{Method: mcp.ToolsList}) // the catalogue reports a failure
	return page.Get("tools").Canonical()
}
