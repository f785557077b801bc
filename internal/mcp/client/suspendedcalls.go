package client

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/inflight"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// suspendedCalls contains the calls to a legacy server that wait for a client's input response. Each is
// keyed by a random, single-use requestState.
type suspendedCalls struct {
	mu             sync.Mutex
	byState        map[string]*suspendedCall
	countByAccount inflight.Counter
}

type suspendedCall struct {
	request      *inputRequest
	expiry       *time.Timer
	stopWatching func() bool
}

const (
	suspendedStatePrefix = "sentinel-parked-"
	inputRequestKey      = "question"
)

// SuspensionTimeout is how long a call to a legacy server waits for a client's input response.
const SuspensionTimeout = 15 * time.Minute

// IsSuspendedState reports whether the requestState state has the form of a suspended call's.
func IsSuspendedState(state string) bool { return strings.HasPrefix(state, suspendedStatePrefix) }

var errUnknownState = mcp.Errorf(mcp.CodeInvalidParams,
	"unknown requestState: the call has ended or is suspended on another replica. "+"Repeat the call, and route each tenant's requests to one replica if this server sends input requests")

// suspendCall returns the input_required result for q. It reports false if q is closed or the account
// has reached limits.maxSuspendedCalls.
func (sc *suspendedCalls) suspendCall(q *inputRequest) (result rawjson.Value, isSuspended bool) {
	if !q.isOpen() {
		return rawjson.Value{}, false
	}
	state := suspendedStatePrefix + rand.Text()
	if !sc.add(state, q) {
		q.sendRejection("limit reached: too many input requests are pending for this tenant")
		return rawjson.Value{}, false
	}
	return mcp.InputRequired(state, mcp.NewInputRequest(inputRequestKey, q.message.Method, q.message.Params)), true
}

func (sc *suspendedCalls) add(state string, q *inputRequest) bool {
	c := q.calls[0]
	server := c.session.server
	sc.mu.Lock()
	defer sc.mu.Unlock()
	if sc.byState == nil {
		sc.byState = map[string]*suspendedCall{}
	}
	if !sc.countByAccount.TryAcquire(c.caller.owner.Key(), server.limits.maxSuspendedCalls) {
		return false
	}
	server.retainConnection(c.session.conn)
	sc.byState[state] = &suspendedCall{
		request: q,
		expiry:  time.AfterFunc(server.limits.suspensionTimeout, func() { c.cancel(newTimeoutError(server.limits.suspensionTimeout)) }),
		stopWatching: context.AfterFunc(c.ctx, func() {
			if sc.removeMatching(state, func(*call) bool { return true }) != nil {
				c.abort(context.Cause(c.ctx))
				c.close()
			}
		}),
	}
	return true
}

// removeMatching removes and returns the input request stored under state. It returns nil if state is
// unknown, or if matches returns false for the request's call.
func (sc *suspendedCalls) removeMatching(state string, matches func(*call) bool) *inputRequest {
	sc.mu.Lock()
	defer sc.mu.Unlock()
	found := sc.byState[state]
	if found == nil || !matches(found.request.calls[0]) {
		return nil
	}
	c := found.request.calls[0]
	delete(sc.byState, state)
	sc.countByAccount.Release(c.caller.owner.Key())
	found.expiry.Stop()
	found.stopWatching()
	c.session.server.releaseConnection(c.session.conn)
	return found.request
}

// resumeCall sends the input response in roundTrip to the server, and waits for the call stored under
// state. If roundTrip has no input response, the call is suspended again.
func (sc *suspendedCalls) resumeCall(ctx context.Context, owner account.ID, state string, roundTrip mcp.Request) (rawjson.Value, error) {
	q := sc.removeMatching(state, func(c *call) bool {
		hasSameParam := func(key string) bool {
			first, _ := c.request.Params.Get(key).Text()
			later, _ := roundTrip.Params.Get(key).Text()
			return first == later
		}
		return c.caller == callerID{owner, roundTrip.Client.Session} && c.request.Method == roundTrip.Method && hasSameParam("name") && hasSameParam("uri")
	})
	if q == nil {
		return rawjson.Value{}, errUnknownState
	}
	c := q.calls[0]
	defer c.bindContext(ctx)()
	if inputResponse := roundTrip.Params.Get("inputResponses", inputRequestKey); inputResponse.Kind() != '{' {
		if result, isSuspended := sc.suspendCall(q); isSuspended {
			return result, nil
		}
	} else if q.close() {
		if err := c.session.transport.sendMessage(c.ctx, mcp.Message{ID: q.message.ID, Result: inputResponse}); err != nil {
			c.abort(newUnavailableError("sending the client's input response failed; the call may have run"))
		}
	}
	return c.waitForResult(roundTrip)
}
