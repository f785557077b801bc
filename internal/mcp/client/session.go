package client

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// transport carries one session's messages. It passes incoming messages to [session.routeMessage].
type transport interface {
	// sendCall sends the request of c. Over HTTP it also reads the response before it returns.
	sendCall(c *call, message mcp.Message) error
	// sendMessage sends a notification or a response.
	sendMessage(ctx context.Context, message mcp.Message) error
	// onInitialized is called after a legacy handshake.
	onInitialized()
	// close ends the session on the server. interrupted lists the calls that were in flight.
	close(interrupted []*call)
}

// session is one process, or one HTTP session.
type session struct {
	server    *Server
	conn      *connection
	transport transport
	handshake atomic.Pointer[handshakeResult] // nil until the handshake

	ctx    context.Context
	cancel context.CancelCauseFunc
	closed chan struct{} // closed after transport.close returns

	sendSemaphore chan struct{} // one slot per background send
	listingCount  atomic.Int32  // in-flight requests whose responses may exceed MaxResultBytes

	isUsed       atomic.Bool // a request with account data has been sent
	hasRandomIDs atomic.Bool // see [session.randomizeRequestIDs]

	accountToken atomic.Pointer[cachedToken] // nil until the first request to a server that supports sign-in

	isChecking  atomic.Bool // a health check is running; its goroutine owns outageCount and recoveredAt
	outageCount int
	recoveredAt time.Time

	logLevelLock chan struct{} // locked while logging/setLevel is in flight
	logLevel     atomic.Pointer[string]

	mu                   sync.Mutex
	lastID               int64
	calls                map[int64]*call
	pendingCancellations map[int64]*call // aborted calls whose cancellation is not sent yet
	drained              chan struct{}   // if not nil, closed when calls becomes empty
	inputRequests        map[string]*inputRequest
	lastAborted          abortedCall
}

// maxAsyncSends limits the number of send goroutines, in case a server sends requests and never reads
// the responses.
const maxAsyncSends = 1024

func newSession(conn *connection) (*session, error) {
	s := &session{
		server:               conn.server,
		conn:                 conn,
		closed:               make(chan struct{}),
		sendSemaphore:        make(chan struct{}, maxAsyncSends),
		logLevelLock:         make(chan struct{}, 1),
		calls:                map[int64]*call{},
		pendingCancellations: map[int64]*call{},
		inputRequests:        map[string]*inputRequest{},
	}
	s.ctx, s.cancel = context.WithCancelCause(conn.ctx)
	if s.server.remote != nil {
		header, cookiePairs := s.server.remote.buildHeader(conn.owner)
		s.transport = &streamableTransport{session: s, remote: s.server.remote, header: header, cookiePairs: cookiePairs, getStreamEnded: make(chan struct{})}
	} else if err := startStdio(s); err != nil {
		s.cancel(err)
		return nil, err
	}
	s.server.goroutines.Go(s.closeWhenEnded)
	return s, nil
}

func (s *session) isModern() bool { return s.handshake.Load().isModern() }

func (s *session) closeWhenEnded() {
	defer close(s.closed)
	<-s.ctx.Done()
	cause := context.Cause(s.ctx)
	if errors.Is(cause, errSessionExpired) {
		// The HTTP response to each in-flight call shows whether that call ran.
		s.drainCalls()
	}
	s.mu.Lock()
	interrupted := slices.AppendSeq(slices.Collect(maps.Values(s.calls)), maps.Values(s.pendingCancellations))
	s.mu.Unlock()
	for _, c := range interrupted {
		c.cancel(cause)
	}
	s.transport.close(interrupted)
}

func (s *session) listInFlightCalls() []*call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.calls))
}

func (s *session) drainCalls() {
	drained := make(chan struct{})
	s.mu.Lock()
	s.drained = drained
	empty := len(s.calls) == 0
	s.mu.Unlock()
	if !empty {
		select {
		case <-drained:
		case <-s.conn.ctx.Done():
		}
	}
}

// registerCall assigns c an id and adds it to s.calls. It fails if the session has ended.
func (s *session) registerCall(c *call) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return notRunError{context.Cause(s.ctx)}
	}
	s.lastID++
	c.id = s.lastID
	s.calls[c.id] = c
	if isListing(c.request.Method) {
		s.listingCount.Add(1)
	} else if !s.isUsed.Load() && hasCallerData(c.request) {
		s.isUsed.Store(true)
	}
	return nil
}

// unregisterCall removes c from s.calls, and reports false if c was already removed.
func (s *session) unregisterCall(c *call, isAborted bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls[c.id] == nil {
		return false
	}
	delete(s.calls, c.id)
	if isListing(c.request.Method) {
		s.listingCount.Add(-1)
	}
	if isAborted {
		s.pendingCancellations[c.id] = c
		s.recordAbortedCall(c)
	}
	if len(s.calls) == 0 && s.drained != nil {
		close(s.drained)
	}
	return true
}

// findInFlightCall returns this session's in-flight call with this id or progress token, or nil.
func (s *session) findInFlightCall(id rawjson.Value) *call {
	number, ok := parseRequestID(id)
	if !ok {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls[number]
}

// runAsync runs work in a goroutine. It returns false if maxAsyncSends goroutines are already running.
func (s *session) runAsync(work func(ctx context.Context)) (started bool) {
	select {
	case s.sendSemaphore <- struct{}{}:
	default:
		return false
	}
	go func() {
		defer func() { <-s.sendSemaphore }()
		ctx, cancel := context.WithTimeout(s.ctx, s.server.limits.startupTimeout)
		defer cancel()
		work(ctx)
	}()
	return true
}

// sendAsync sends message in the background and ignores failure.
func (s *session) sendAsync(message mcp.Message) {
	s.runAsync(func(ctx context.Context) { _ = s.transport.sendMessage(ctx, message) })
}
