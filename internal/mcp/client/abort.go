package client

import (
	"context"
	"errors"

	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// abort fails the call with err and, if the request was sent, sends the server a cancellation.
func (c *call) abort(err error) {
	if c.ctx.Err() != nil && !isNotRunError(err) {
		err = context.Cause(c.ctx)
	}
	s, running := c.session, c.sent.Load()
	if !c.setOutcome(rawjson.Value{}, err, running) || !running {
		return
	}
	clearPending := func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.ctx.Err() == nil { // otherwise transport.close sends the cancellation
			delete(s.pendingCancellations, c.id)
		}
	}
	if !c.needsCancellation() || !s.runAsync(func(ctx context.Context) {
		defer clearPending()
		_ = s.transport.sendMessage(ctx, c.buildCancellation(err))
	}) {
		clearPending()
	}
}

// needsCancellation reports whether aborting c requires a cancellation notification. A handshake must
// not be cancelled, and a modern HTTP server treats the closed connection as the cancellation.
func (c *call) needsCancellation() bool {
	method := c.request.Method
	return !c.isProbe && method != mcp.Initialize && method != mcp.Discover && (!c.isModern || c.session.server.remote == nil)
}

func (c *call) buildCancellation(cause error) mcp.Message {
	reason := "the request was cancelled"
	if errors.Is(cause, ErrTimeout) {
		reason = "the request timed out"
	}
	return mcp.Message{Method: mcp.Cancelled, Params: rawjson.Object(
		rawjson.Member{Name: "requestId", Value: rawjson.Int(c.id)},
		rawjson.Member{Name: "reason", Value: rawjson.String(reason)},
	)}
}
