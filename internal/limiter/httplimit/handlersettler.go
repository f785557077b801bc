package httplimit

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"sync"

	"github.com/sentinel/sentinel/internal/limiter"
)

// handlerSettler settles the reservation of a request that a handler serves. It settles before the client
// can see the end of the response, so that the client's next request finds the corrected balance.
type handlerSettler struct {
	reservation *Reservation
	requestCtx  context.Context
	outer       *handlerSettler // of an enclosing middleware, or nil
	unsentBytes int64           // of the declared Content-Length; zero if there is none

	mu    sync.Mutex
	usage Usage
	// userCount counts the handler until it returns, and a hijacked connection until it is closed.
	userCount int
}

type settlerKey struct{}

func newHandlerSettler(ctx context.Context, reservation *Reservation) *handlerSettler {
	outer, _ := ctx.Value(settlerKey{}).(*handlerSettler)
	return &handlerSettler{reservation: reservation, requestCtx: ctx, outer: outer, usage: Usage{Basis: CostMissing}, userCount: 1}
}

// SetCost records the cost of the request with context ctx, and reports whether any middleware meters it.
// A negative cost counts as missing.
func SetCost(ctx context.Context, cost int64) (isMetered bool) {
	for s, _ := ctx.Value(settlerKey{}).(*handlerSettler); s != nil; s = s.outer {
		s.mu.Lock()
		s.usage.Cost, s.usage.Basis = min(cost, limiter.MaxSettledCost), CostReported
		if cost < 0 {
			s.usage.Cost, s.usage.Basis = 0, CostMissing
		}
		s.mu.Unlock()
		isMetered = isMetered || s.reservation.IsMetered()
	}
	return isMetered
}

func (s *handlerSettler) getUsage() Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.usage
}

func (s *handlerSettler) observeHeader(status int, header http.Header) {
	// After a disconnect, the status may describe the cancellation and not the result of the request.
	if s.requestCtx.Err() == nil {
		s.mu.Lock()
		s.usage.Status, s.usage.HasFailed = status, status >= http.StatusMultipleChoices
		s.mu.Unlock()
	}
	s.unsentBytes, _ = strconv.ParseInt(header.Get("Content-Length"), 10, 64)
	if !s.reservation.HasLease() && !s.reservation.IsMetered() {
		s.reservation.Settle(s.getUsage())
	}
}

// observeWrite settles if the next byteCount bytes complete the body, unless the handler has yet to set
// the cost.
func (s *handlerSettler) observeWrite(byteCount int) {
	isLastWrite := s.unsentBytes > 0 && s.unsentBytes <= int64(byteCount)
	s.unsentBytes -= int64(byteCount)
	if isLastWrite && (s.getUsage().Basis == CostReported || !s.reservation.IsMetered()) {
		s.reservation.Settle(s.getUsage())
	}
}

// addUsers changes userCount by delta, and settles if no user remains.
func (s *handlerSettler) addUsers(delta int) {
	s.mu.Lock()
	s.userCount += delta
	isUnused := s.userCount == 0
	s.mu.Unlock()
	if isUnused {
		s.reservation.Settle(s.getUsage())
	}
}

// watchConnection delays the settlement until conn is closed, since a WebSocket may outlive its handler.
func (s *handlerSettler) watchConnection(conn net.Conn) net.Conn {
	s.addUsers(1)
	return &watchedConn{conn, sync.OnceFunc(func() { s.addUsers(-1) })}
}

type watchedConn struct {
	net.Conn
	onClose func()
}

func (c *watchedConn) Close() error {
	c.onClose()
	return c.Conn.Close()
}
