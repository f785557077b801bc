package server

import (
	"crypto/rand"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/sentinel/sentinel/internal/mcp"
)

// getStream contains the resources of a legacy client's GET request.
type getStream struct {
	session       *storedSession
	accountKey    string
	reply         *reply
	notifications *notificationStream
}

// handleGet streams the notifications that are not tied to a request. Its stack frame must stay small:
// Go shrinks the stack of a waiting goroutine only if little of it is in use.
func (h *Handler) handleGet(w http.ResponseWriter, r *http.Request, caller *Caller) {
	var stream getStream
	defer h.closeStream(&stream)
	if !h.openStream(&stream, w, r, caller) {
		return
	}
	ticker := time.NewTicker(keepAliveInterval)
	defer ticker.Stop()
	for {
		select {
		case <-stream.notifications.ctx.Done():
			return
		case <-h.draining.Done():
			return
		case <-ticker.C:
			// A store call grows the stack, so it runs in a short-lived goroutine, not in each of thousands of
			// streams.
			var maintenance sync.WaitGroup
			maintenance.Go(func() { h.maintainStream(stream.session, stream.notifications) })
			maintenance.Wait()
		}
	}
}

// openStream acquires the resources of stream. On failure it writes the error response, and stream
// contains the resources that were acquired before the failure.
func (h *Handler) openStream(stream *getStream, w http.ResponseWriter, r *http.Request, caller *Caller) (opened bool) {
	if !acceptsEvents(r) {
		writeHTTPError(w, http.StatusNotAcceptable, "%v", errNoEventStream)
		return false
	}
	if stream.session = h.requireSession(w, r, caller); stream.session == nil {
		return false
	}
	stream.accountKey = caller.getAccountKey()
	err := h.acquireSlot(stream.accountKey, LimitStreams)
	if err != nil {
		writeHTTPError(w, http.StatusTooManyRequests, "%v", err)
		return false
	}
	stream.reply = newReply(w, r, caller.Memory)
	if stream.notifications, err = stream.session.openNotificationStream(r.Context(), caller.Service, stream.reply.out); err != nil {
		stream.reply.outbox.close()
		if !stream.reply.streaming {
			writeListenError(w, err)
		}
		return false
	}
	// A client sends this id as Last-Event-ID when it reconnects. The Go SDK closes a session after five
	// streams without a new id.
	_ = stream.reply.outbox.sendText("id: " + rand.Text() + "\n\n") // a failure ends r's context
	if r.Header.Get("Last-Event-Id") != "" {
		stream.notifications.notifyPossibleChanges()
	}
	return true
}

func (h *Handler) closeStream(stream *getStream) {
	if stream.notifications != nil {
		stream.notifications.close()
	}
	if stream.reply != nil {
		stream.reply.outbox.close()
		setWriteDeadline(stream.reply.w) // covers the write that terminates the response body
		h.releaseSlot(stream.accountKey, LimitStreams)
	}
	if stream.session != nil {
		h.sessions.releaseSession(stream.session)
	}
}

// maintainStream sends a keep-alive, and applies the changes that other replicas made to session.
func (h *Handler) maintainStream(session *storedSession, stream *notificationStream) {
	if err := stream.out.sendText(keepAliveComment); err != nil {
		stream.cancel(err)
	} else if h.sessions.refreshSession(stream.ctx, session) == nil {
		_ = stream.syncFilter() // retried at the next tick
	}
}

func writeListenError(w http.ResponseWriter, err error) {
	if rpcErr, final := errors.AsType[*mcp.Error](err); final {
		w.Header().Set("Allow", "POST, DELETE") // clients continue without the stream after a 405
		writeHTTPError(w, http.StatusMethodNotAllowed, "%s", rpcErr.Message())
		return
	}
	writeSessionError(w, err)
}
