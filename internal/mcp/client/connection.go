package client

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/backoff"
)

// connection maintains a session for one account, or for sharedAccount. It connects when a call is
// waiting or an active listener exists.
type connection struct {
	connectionKey
	server *Server
	ctx    context.Context
	cancel context.CancelCauseFunc

	state            atomic.Pointer[connectionState]
	claimedEra       eraClaim // used only by a primary stdio connection
	connectRequested chan struct{}
	listeners        listenerSet
	sentTokens       tokenRedactor

	// See [connection.recordAccount].
	firstAccount        atomic.Pointer[account.ID]
	hasMultipleAccounts atomic.Bool

	// Server.mu guards these fields.
	referenceCount int
	idleSince      time.Time
	listenerCount  int // the references of listeners, which have no timeout
}

type connectionKey struct {
	owner account.ID
	era   era // anyEra for the primary connection
}

// connectionState contains the current session or the last connection error. Both are nil before the
// first connection attempt. replaced is closed when a newer state is published.
type connectionState struct {
	session  *session
	err      error
	retryAt  time.Time
	replaced chan struct{}
}

// sendSignal does a non-blocking send on a channel of capacity one.
func sendSignal(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

func newConnection(server *Server, key connectionKey) *connection {
	conn := &connection{server: server, connectionKey: key, connectRequested: make(chan struct{}, 1)}
	conn.ctx, conn.cancel = context.WithCancelCause(server.ctx)
	conn.state.Store(&connectionState{replaced: make(chan struct{})})
	return conn
}

// waitForSession returns the live session, waiting at most Options.Timeout for a connection.
func (conn *connection) waitForSession(ctx context.Context) (*session, error) {
	var timeout <-chan time.Time
	for {
		state := conn.state.Load()
		if state.session != nil && !conn.closeIfEraMismatch(state.session) && state.session.ctx.Err() == nil {
			return state.session, nil
		}
		if state.err != nil && (timeout != nil || time.Until(state.retryAt) > maxBackoffWait) {
			return nil, state.err
		}
		if timeout == nil {
			timeout = time.After(conn.server.options.Timeout)
		}
		sendSignal(conn.connectRequested)
		select {
		case <-state.replaced:
		case <-timeout:
			err := newTimeoutError(conn.server.options.Timeout)
			conn.server.reportDown(err)
			return nil, err
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-conn.ctx.Done():
			return nil, context.Cause(conn.ctx)
		}
	}
}

func (conn *connection) runLoop() {
	idle := time.NewTicker(conn.server.limits.idleTimeout / 4)
	defer idle.Stop()
	wait := func(event <-chan struct{}) bool {
		for {
			select {
			case <-idle.C:
				conn.server.evictIfIdle(conn)
			case <-event:
				return conn.ctx.Err() == nil
			case <-conn.ctx.Done():
				return false
			}
		}
	}
	failureCount, wasLost := 0, false
	for conn.listeners.hasActiveListener() || wait(conn.connectRequested) {
		session, err := conn.openSession(wasLost)
		switch {
		case err == nil:
			if !conn.server.checkAccountIsolation(conn, session) {
				return
			}
			startedAt := time.Now()
			conn.activateSession(session, wasLost)
			conn.closeIfEraMismatch(session)
			wait(session.ctx.Done())
			conn.listeners.attachSession(nil)
			if errors.Is(context.Cause(session.ctx), errEraChange) {
				<-session.closed
				conn.publishState(&connectionState{})
				continue
			} else if errors.Is(context.Cause(session.ctx), errGrantChanged) {
				conn.publishState(&connectionState{})
				continue
			}
			failureCount, wasLost, err = computeFailureCount(failureCount, startedAt), true, context.Cause(session.ctx)
		case isAccountError(err): // only a sign-in or another call can change the outcome, so there is no backoff
			conn.publishState(&connectionState{err: err})
			if conn.listeners.hasActiveListener() && !wait(conn.connectRequested) {
				return
			}
			continue
		default:
			failureCount++
		}
		if conn.ctx.Err() != nil {
			return
		}
		if !errors.Is(err, errExclusiveEras) {
			conn.server.reportDown(err)
		}
		delay := reconnectBackoff.Delay(failureCount)
		if session != nil && delay <= maxBackoffWait {
			err = nil // waiting callers get the next session instead of the error
		}
		conn.publishState(&connectionState{err: err, retryAt: time.Now().Add(delay)})
		if !backoff.Sleep(conn.ctx, delay) {
			return
		}
	}
}

// activateSession restores the subscriptions on session and then publishes session, so that no call
// causes a notification before the matching subscription exists.
func (conn *connection) activateSession(session *session, restarted bool) {
	waitForSubscriptions(session.ctx, conn.listeners.attachSession(session))
	if conn.era == anyEra {
		conn.server.handshake.Store(session.handshake.Load())
	}
	if restarted {
		conn.server.mu.Lock()
		conn.server.restartCount++
		conn.server.mu.Unlock()
	}
	conn.server.reportUp()
	conn.publishState(&connectionState{session: session})
	if restarted || conn.listeners.hasActiveListener() { // a passive listener cannot have missed a change before the first start
		conn.listeners.broadcastListChanges()
	}
}

func (conn *connection) publishState(state *connectionState) {
	select {
	case <-conn.connectRequested: // callers that are still waiting signal again
	default:
	}
	state.replaced = make(chan struct{})
	close(conn.state.Swap(state).replaced)
}
