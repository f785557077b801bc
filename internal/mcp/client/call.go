package client

import (
	"context"
	"sync/atomic"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// call is one request to the server, from when it is sent until the client's last round trip returns.
type call struct {
	session        *session
	id             int64 // also the progress token
	caller         callerID
	request        mcp.Request // the request of the first round trip
	maxBytes       int         // maximum size of one message
	isModern       bool
	isProbe        bool // a periodic health check, which has no call timer and sends no cancellation
	tracksProgress bool // the request carries a progress token
	acceptsInput   bool // a legacy server's input request can be relayed to the client
	// inline is set if notifications can arrive only in the call's own HTTP response. The caller's
	// goroutine then reads and delivers them, without the queue.
	inline bool

	ctx      context.Context
	cancel   context.CancelCauseFunc
	timer    pausableTimer
	sent     atomic.Bool // the server may be executing the request
	deferred atomic.Bool // the server returned 202, so the response is expected on the GET stream

	meter  readMeter
	queue  eventQueue
	result rawjson.Value // result and err are set before queue closes
	err    error
}

// isListing reports whether the response to method describes the server. Such a response is bounded by
// limits.listingBytes instead of MaxResultBytes.
func isListing(method string) bool {
	switch method {
	case mcp.ToolsList, mcp.PromptsList, mcp.ResourcesList, mcp.TemplatesList, mcp.Initialize, mcp.Discover:
		return true
	}
	return false
}

// hasCallerData reports whether request contains caller-supplied arguments or URIs.
func hasCallerData(request mcp.Request) bool {
	return mcp.TakesInput(request.Method) || request.Method == mcp.Complete || request.Method == mcp.Subscribe ||
		request.Params.Get("notifications", "resourceSubscriptions").Exists()
}

// isUntimed reports whether method is an internal request that is limited only by its context, not by
// the call timer.
func isUntimed(method string) bool {
	return method == mcp.Initialize || method == mcp.Discover || method == mcp.Ping || method == mcp.Listen
}

// sendRequest sends request and returns its result, or an input_required result for the first input
// request that it causes.
func (s *session) sendRequest(ctx context.Context, owner account.ID, request mcp.Request) (rawjson.Value, error) {
	if ctx.Err() != nil {
		return rawjson.Value{}, context.Cause(ctx)
	}
	return s.runCall(ctx, s.newCall(owner, request))
}

func (s *session) runCall(ctx context.Context, c *call) (rawjson.Value, error) {
	request := c.request
	if c.acceptsInput && !request.Client.Legacy {
		// A suspended call outlives the context of this round trip.
		c.ctx, c.cancel = context.WithCancelCause(context.Background())
		defer c.bindContext(ctx)()
		request.Memory.Retain()
		context.AfterFunc(c.ctx, request.Memory.Release)
	} else {
		c.ctx, c.cancel = context.WithCancelCause(ctx)
	}
	if !isUntimed(request.Method) && !c.isProbe {
		c.timer.start(s.server.options.Timeout, c.handleTimeout)
	}
	if err := s.registerCall(c); err != nil {
		c.timer.stop()
		c.cancel(nil)
		return rawjson.Value{}, err
	}
	if c.inline || s.server.remote == nil {
		c.sendToServer()
	} else {
		go c.sendToServer()
	}
	return c.waitForResult(request)
}

func (s *session) newCall(owner account.ID, request mcp.Request) *call {
	c := &call{
		session:        s,
		caller:         callerID{owner, request.Client.Session},
		request:        request,
		meter:          readMeter{memory: request.Memory},
		maxBytes:       s.server.options.MaxResultBytes,
		isModern:       request.Method == mcp.Discover || s.isModern(),
		tracksProgress: request.Notify != nil && request.Params.Get("_meta", "progressToken").Exists(),
	}
	if s.server.options.ProgressExtendsTimeout && request.Method == mcp.ToolsCall {
		c.tracksProgress = true // a server reports progress only if the request has a token
	}
	if isListing(request.Method) {
		c.maxBytes = s.server.limits.listingBytes
	}
	c.acceptsInput = !c.isModern && mcp.TakesInput(request.Method) && s.server.canRequestInput(request.Client)
	c.inline = s.server.remote != nil && !c.acceptsInput && (c.isModern || !c.tracksProgress)
	if !c.inline {
		c.queue.wakeup = make(chan struct{}, 1)
	}
	return c
}

// bindContext cancels the call when ctx is done, until stop is called.
func (c *call) bindContext(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { c.cancel(context.Cause(ctx)) })
}

func (c *call) handleTimeout() {
	c.cancel(newTimeoutError(c.session.server.options.Timeout))
	c.session.closeIfUnresponsive()
}

func (c *call) sendToServer() {
	message := mcp.Message{ID: rawjson.Int(c.id), Method: c.request.Method}
	message.Params = c.buildParams(message.ID)
	if err := c.session.transport.sendCall(c, message); err != nil {
		c.abort(err)
	}
}

var modernVersion = rawjson.String(mcp.ModernVersion)

// buildParams converts the request's parameters to the server's era, with id as the progress token.
func (c *call) buildParams(id rawjson.Value) rawjson.Value {
	params, client := c.request.Params, c.request.Client
	meta := params.Get("_meta")
	if c.tracksProgress {
		meta = meta.With("progressToken", id)
	} else {
		meta = meta.Without("progressToken")
	}
	if !c.isModern {
		return params.Without("inputResponses", "requestState").With("_meta", meta)
	}
	server := c.session.server
	if !client.Info.Exists() {
		client.Info = server.clientInfo
	}
	if !client.Capabilities.Exists() && isListing(c.request.Method) {
		client.Capabilities = appsCapabilities
	}
	var level rawjson.Value
	if client.LogLevel != "" && client.LogLevel != mcp.LogLevelUnset {
		level = rawjson.String(client.LogLevel)
	}
	members := append(make([]rawjson.Member, 0, 8), meta.Without(mcp.MetaVersion, mcp.MetaCapabilities, mcp.MetaClientInfo, mcp.MetaLogLevel).Members()...)
	return params.With("_meta", rawjson.Object(append(members,
		rawjson.Member{Name: mcp.MetaVersion, Value: modernVersion},
		rawjson.Member{Name: mcp.MetaCapabilities, Value: server.filterCapabilities(client.Capabilities)},
		rawjson.Member{Name: mcp.MetaClientInfo, Value: client.Info},
		rawjson.Member{Name: mcp.MetaLogLevel, Value: level},
	)...))
}

// waitForResult delivers the call's events to roundTrip until the call finishes or is suspended.
func (c *call) waitForResult(roundTrip mcp.Request) (rawjson.Value, error) {
	for {
		switch e, found, closed := c.queue.pop(); {
		case closed:
			c.close()
			return c.result, c.err
		case !found:
			select {
			case <-c.queue.wakeup:
			case <-c.ctx.Done():
				c.abort(context.Cause(c.ctx))
			}
		case c.ctx.Err() != nil:
			c.abort(context.Cause(c.ctx))
		case e.inputRequest == nil:
			notifyClient(roundTrip, e.notification)
		default:
			if result, isSuspended := c.session.server.suspendedCalls.suspendCall(e.inputRequest); isSuspended {
				return result, nil
			}
		}
	}
}

// deliverEvent delivers the notification in e, directly for an inline call and otherwise through the
// queue.
func (c *call) deliverEvent(e event) {
	if c.inline {
		notifyClient(c.request, e.notification)
	} else {
		c.queue.push(e)
	}
}

// notifyClient passes notification to roundTrip.Notify if the client requested such notifications. A
// progress notification is sent with the client's progress token.
func notifyClient(roundTrip mcp.Request, notification mcp.Notification) {
	requested := roundTrip.Notify != nil
	switch notification.Method {
	case mcp.Progress:
		token := roundTrip.Params.Get("_meta", "progressToken")
		notification.Params = notification.Params.With("progressToken", token)
		requested = requested && token.Exists()
	case mcp.LogMessage:
		requested = requested && notification.PassesLevel(roundTrip.Client.LogLevel)
	}
	if requested {
		roundTrip.Notify(notification)
	}
}

// handleResponse finishes the call with response. size is the length of response in bytes.
func (c *call) handleResponse(response mcp.Message, size int) {
	c.meter.release()
	var err error
	switch {
	case size > c.maxBytes:
		err = newTooLargeError(c.maxBytes)
	case c.request.Memory.Grow(estimateResponseBytes(response, size)) != nil:
		err = errResultDiscarded
	case response.Error != nil:
		err = response.Error
	default:
		err = c.checkResult(response.Result)
	}
	if err != nil {
		response.Result = rawjson.Value{}
	}
	c.setOutcome(response.Result, err, false)
}

// requiresOwnResponse reports whether the call's result can arrive only in the HTTP response to its
// own POST.
func (c *call) requiresOwnResponse() bool { return c.isModern && c.session.server.remote != nil }

// interruptInlineRead unblocks the caller of an inline call that another goroutine finished.
func (c *call) interruptInlineRead() {
	if c.inline {
		c.cancel(nil)
	}
}

// setOutcome stores result and err, and reports false if the call had already finished.
func (c *call) setOutcome(result rawjson.Value, err error, isAborted bool) bool {
	if !c.session.unregisterCall(c, isAborted) {
		return false
	}
	c.timer.stop()
	c.result, c.err = result, err
	c.queue.close()
	return true
}

// close releases the context and open input requests of a finished call.
func (c *call) close() {
	c.cancel(nil)
	if c.acceptsInput {
		c.session.rejectInputRequests(c)
	}
}
