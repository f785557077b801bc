package client

import (
	"cmp"
	"slices"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// routeMessage routes message, whose length is size bytes, to the matching call or listeners. origin
// is the call whose HTTP response contained message, or nil. routeMessage can block only on the client
// of origin.
func (s *session) routeMessage(origin *call, message mcp.Message, size int) {
	if message.IsResponse() {
		if c := s.findCall(message.ID); c != nil && !c.requiresOwnResponse() {
			c.handleResponse(message, size)
			c.interruptInlineRead()
		}
		return
	}
	if message.IsRequest() {
		s.receiveRequest(origin, message, size)
		return
	}
	e := event{notification: mcp.Notification{Method: message.Method, Params: message.Params}, size: size}
	switch message.Method {
	case mcp.Progress:
		if c := s.findCall(message.Params.Get("progressToken")); c != nil && c.tracksProgress && (c == origin || !c.inline) {
			if s.server.options.ProgressExtendsTimeout {
				c.timer.restart(s.server.options.Timeout)
			}
			c.deliverEvent(e)
		}
	case mcp.LogMessage:
		s.receiveLog(origin, e)
	case mcp.Cancelled:
		id := message.Params.Get("requestId")
		if !s.isModern() {
			s.cancelInputRequest(id)
		} else if c := s.findInFlightCall(id); c != nil && c.request.Method == mcp.Listen && origin == nil {
			c.setOutcome(message.Result, errConnectionClosed, false)
		}
	default:
		if !s.isModern() {
			s.receiveChange(origin, e)
			return
		}
		if origin == nil {
			origin = s.findInFlightCall(message.Params.Get("_meta", mcp.MetaSubscriptionID))
		}
		if origin != nil && origin.request.Method == mcp.Listen {
			origin.deliverEvent(e)
		}
	}
}

// receiveChange broadcasts a legacy server's list change or resource update. An update that may belong
// to another account is reduced to the URIs that each listener subscribed to.
func (s *session) receiveChange(origin *call, e event) {
	mayCrossAccounts := s.conn.hasMultipleAccounts.Load() || origin == nil && s.mayMixAccounts()
	if e.notification.Method == mcp.ResourceUpdated && mayCrossAccounts {
		s.conn.listeners.broadcastSubscribedURIs(e.notification)
	} else {
		s.broadcastEvent(e, "")
	}
}

func (s *session) receiveLog(origin *call, e event) {
	// A log message outside a call's response may concern any earlier call.
	if origin == nil && (s.mayMixAccounts() || !s.isModern() && s.conn.owner == sharedAccount) {
		return
	}
	// Over HTTP a call's log messages arrive in its own response. On stdio they have no call id.
	if origin == nil && s.server.remote == nil {
		candidates, isAttributable := s.findCandidateCalls(func(c *call) bool { return !c.isModern || c.request.Client.LogLevel != "" })
		if !isAttributable {
			return
		}
		if len(candidates) > 0 {
			origin = candidates[0]
		}
	}
	if origin != nil {
		origin.deliverEvent(e)
	} else if !s.isModern() {
		s.broadcastEvent(e, "")
	}
}

// findCandidateCalls returns the in-flight calls that satisfy isCandidate and may have caused a
// message without a call id, oldest first. It returns nil, false if the message may belong to more
// than one client.
func (s *session) findCandidateCalls(isCandidate func(*call) bool) (calls []*call, isAttributable bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mayMixAccounts() {
		return nil, false
	}
	for _, c := range s.calls {
		if !mcp.TakesInput(c.request.Method) || !isCandidate(c) {
			continue
		}
		if len(calls) > 0 && !calls[0].caller.isSameClient(c.caller) {
			return nil, false
		}
		calls = append(calls, c)
	}
	if len(calls) == 0 {
		return nil, true
	}
	if last := s.lastAborted; time.Since(last.at) < cancellationGracePeriod && !last.caller.isSameClient(calls[0].caller) {
		return nil, false
	}
	slices.SortFunc(calls, func(a, b *call) int { return int(a.id - b.id) })
	return calls, true
}

// callerID identifies a call's client. session is empty if the client has no session id.
type callerID struct {
	owner   account.ID
	session string
}

func (c callerID) isSameClient(other callerID) bool { return c == other && c.session != "" }

// abortedCall records a call that ended without a response. The server may still be executing it, and
// send messages for it while another client's call is in flight.
type abortedCall struct {
	caller callerID
	at     time.Time
}

// cancellationGracePeriod is how long a server may take to process a cancellation.
const cancellationGracePeriod = 2 * time.Second

// recordAbortedCall records c as the last aborted call. The caller must hold s.mu.
func (s *session) recordAbortedCall(c *call) {
	if !mcp.TakesInput(c.request.Method) {
		return
	}
	latest := abortedCall{c.caller, time.Now()}
	if s.lastAborted.caller != c.caller && time.Since(s.lastAborted.at) < cancellationGracePeriod {
		latest.caller.session = "" // several clients aborted calls, so no session id may match
	}
	s.lastAborted = latest
}

// rejectMessage handles an invalid or oversized message: for a response it fails the matching call,
// and for a request it sends an error response. A nil err means that the message exceeded the size
// limit.
func (s *session) rejectMessage(envelope mcp.Envelope, err error) {
	if envelope.HasMethod {
		if envelope.ID.Exists() && !s.isModern() {
			s.sendError(envelope.ID, mcp.CodeInvalidRequest, "the request is invalid or exceeds the size limit")
		}
	} else if c := s.findCall(envelope.ID); c != nil && !c.requiresOwnResponse() {
		c.setOutcome(rawjson.Value{}, cmp.Or(err, newTooLargeError(c.maxBytes)), false)
		c.interruptInlineRead()
	}
}
