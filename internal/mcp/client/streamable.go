package client

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// streamableTransport is the Streamable HTTP transport.
type streamableTransport struct {
	session   *session
	remote    *remote
	sessionID atomic.Pointer[string] // nil unless a legacy server assigned a session id
	cookies   cookieStore
	// header and cookiePairs are the results of [remote.buildHeader].
	header      http.Header
	cookiePairs []string
	// getStreamEnded is closed once a legacy server's GET stream will not be opened again.
	getStreamEnded chan struct{}
}

// newHeader returns the configured headers and the session's cookies.
func (t *streamableTransport) newHeader() http.Header {
	header := t.header.Clone()
	t.cookies.setHeader(header, t.remote.address, t.cookiePairs)
	return header
}

// newSessionHeader returns newHeader's result with the protocol version and the session ID.
func (t *streamableTransport) newSessionHeader() http.Header {
	header := t.newHeader()
	if handshake := t.session.handshake.Load(); handshake != nil {
		header.Set(mcp.HeaderVersion, handshake.version)
	}
	if id := t.sessionID.Load(); id != nil {
		header.Set(mcp.HeaderSession, *id)
	}
	return header
}

func setPostHeaders(header http.Header) {
	header.Set("Content-Type", "application/json")
	header.Set("Accept", "application/json, text/event-stream")
}

// postMessage sends message in a POST. c is the call that message belongs to, or nil.
func (t *streamableTransport) postMessage(ctx context.Context, message mcp.Message, c *call) (*httpResponse, error) {
	var header http.Header
	if c != nil && c.isModern {
		header = t.newHeader()
		header.Set(mcp.HeaderVersion, mcp.ModernVersion)
		c.request.SetHeaders(header.Set)
	} else {
		header = t.newSessionHeader()
	}
	if c != nil && c.request.Traceparent != "" {
		header.Set("Traceparent", c.request.Traceparent)
	}
	setPostHeaders(header)
	// The body is not pooled, because net/http may read it after the response has arrived.
	response, err := t.sendRequest(ctx, http.MethodPost, header, message.AppendTo(make([]byte, 0, 512)))
	if err != nil {
		return nil, err
	}
	isHandshake := message.Method == mcp.Initialize || message.Method == mcp.Initialized
	t.saveCookies(response, !isHandshake && !isListing(message.Method))
	// A server may replace the session id in any response. If the handshake assigned no session id, a
	// later id is ignored, since accounts may already share this session.
	if response.Status/100 == 2 && (isHandshake || t.sessionID.Load() != nil) {
		if id := response.Header.Get(mcp.HeaderSession); id != "" {
			t.sessionID.Store(&id)
		}
	}
	return response, nil
}

func (t *streamableTransport) sendMessage(ctx context.Context, message mcp.Message) error {
	response, err := t.postMessage(ctx, message, nil)
	if err != nil {
		return err
	}
	response.DrainAndClose()
	if response.Status == http.StatusNotFound && t.sessionID.Load() != nil {
		t.session.cancel(errSessionExpired)
	}
	if response.Status/100 != 2 {
		return statusError(response.Status)
	}
	return nil
}

func (t *streamableTransport) sendCall(c *call, message mcp.Message) error {
	c.sent.Store(true)
	response, err := t.postMessage(c.ctx, message, c)
	if err != nil {
		c.sent.Store(c.ctx.Err() != nil || errors.Is(err, errConnectionClosed))
		if c.ctx.Err() == nil && !isAccountError(err) {
			t.session.monitorRecovery(!c.sent.Load() || isListing(c.request.Method))
		}
		return err
	}
	response.meter = &c.meter
	defer c.meter.release()
	if response.Status/100 != 2 {
		c.sent.Store(response.Status >= http.StatusInternalServerError) // a 5xx may come from a proxy that had forwarded the request
		return t.readErrorResponse(c, response)
	}
	if t.session.handshake.Load() != nil {
		t.session.server.reportUp()
	}
	if response.Status == http.StatusAccepted && !c.isModern && c.request.Method != mcp.Initialize {
		return t.readAccepted(c, response)
	}
	return t.readResponse(c, response)
}

// readResponse reads a successful HTTP response, which must contain the JSON-RPC response to c.
func (t *streamableTransport) readResponse(c *call, response *httpResponse) error {
	if isEventStream(response) {
		return t.readStream(c, response)
	}
	body, err := readBody(response, c.maxBytes)
	if err != nil {
		return err
	}
	c.sent.Store(response.Status == http.StatusAccepted)
	if t.dispatchMessage(c, body) {
		return nil
	}
	// The body may be an array of messages, as in revision 2025-03-26.
	batch, _ := rawjson.Parse(mcp.NormalizeJSON(body))
	for _, item := range batch.Items() {
		if t.dispatchMessage(c, item.Bytes()) {
			return nil
		}
	}
	return errMalformed
}

// dispatchMessage handles one message of a JSON body, and reports whether it is the response to c.
func (t *streamableTransport) dispatchMessage(c *call, data []byte) (isResponse bool) {
	message, parseErr := t.parseMessage(data)
	switch {
	case parseErr != nil:
	case c.isOwnResponse(message):
		c.handleResponse(message, len(data))
		return true
	default:
		t.session.routeMessage(c, message, len(data))
	}
	return false
}

// readAccepted handles an HTTP 202 response to a legacy request. Unless the body contains the JSON-RPC
// response, readAccepted blocks until a response on the GET stream finishes c.
func (t *streamableTransport) readAccepted(c *call, response *httpResponse) error {
	c.deferred.Store(true)
	if err := t.readResponse(c, response); err == nil || errors.Is(err, ErrTooLarge) || errors.Is(err, errResultDiscarded) {
		return err
	}
	select {
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	case <-t.getStreamEnded:
		return newUnavailableError("received HTTP 202, but the server has no GET stream for the response; the call may have run")
	}
}

// isOwnResponse reports whether message, read from the HTTP response to the POST of c, is the JSON-RPC
// response to c. An error response in that body may omit the id.
func (c *call) isOwnResponse(message mcp.Message) bool {
	return message.IsResponse() && (!message.ID.Exists() || c.hasID(message.ID))
}

func (c *call) hasID(id rawjson.Value) bool {
	number, ok := parseRequestID(id)
	return ok && number == c.id
}

func isEventStream(response *httpResponse) bool {
	return mcp.HasMediaType(response.Header.Get("Content-Type"), "text/event-stream")
}

// readBody reads and closes a body of at most limit bytes.
func readBody(response *httpResponse, limit int) ([]byte, error) {
	defer response.Close()
	if response.Length > int64(limit) {
		return nil, newTooLargeError(limit)
	}
	if response.Length >= 0 {
		if err := response.meter.reserve(response.Length); err != nil {
			return nil, err
		}
		body := make([]byte, response.Length)
		if _, err := io.ReadFull(response.decoded, body); err != nil {
			return nil, errConnectionClosed
		}
		return body, nil
	}
	buffer := mcp.NewBuffer()
	defer mcp.FreeBuffer(buffer)
	body := bytes.NewBuffer(*buffer)
	_, err := body.ReadFrom(io.LimitReader(response, int64(limit)+1))
	*buffer = body.Bytes()
	if body.Len() > limit {
		return nil, newTooLargeError(limit)
	} else if err != nil {
		return nil, translateReadError(err)
	}
	return bytes.Clone(body.Bytes()), nil
}

// readErrorResponse handles a response with a non-2xx status.
func (t *streamableTransport) readErrorResponse(c *call, response *httpResponse) error {
	s, status := t.session, statusError(response.Status)
	var message mcp.Message
	var body []byte
	if isEventStream(response) {
		response.Close()
	} else {
		body, _ = readBody(response, s.server.options.MaxResultBytes)
		message, _ = t.parseMessage(body)
	}
	isOwnError := message.Error != nil && c.isOwnResponse(message) && (message.ID.Exists() || isModernError(message.Error))
	established := s.handshake.Load() != nil && (c.isModern == s.isModern())
	// A modern server also uses 400 and 404 for ordinary JSON-RPC errors.
	isOrdinaryError := c.isModern && isOwnError && message.Error.Code() != mcp.CodeUnsupportedVersion
	if established && !isOrdinaryError && t.closeIfSessionExpired(c.ctx, status, c.request.Method) {
		return notRunError{errSessionExpired}
	}
	if isOwnError {
		c.handleResponse(message, len(body))
		return nil
	}
	if established && (status == http.StatusUnauthorized || status >= http.StatusInternalServerError) {
		s.server.reportDown(status)
		s.monitorRecovery(isListing(c.request.Method))
	}
	return status
}

// closeIfSessionExpired closes the session, and reports true, if status means that the session expired
// or the server was replaced by a server of the other era. Many servers signal expiry with 400, or
// return 404 for an unsupported GET, so a health check resolves those cases.
func (t *streamableTransport) closeIfSessionExpired(ctx context.Context, status statusError, method string) bool {
	s := t.session
	if status != http.StatusBadRequest && status != http.StatusNotFound {
		return false
	}
	if method == mcp.Ping || method == mcp.Discover || (status == http.StatusNotFound && method != http.MethodGet && t.sessionID.Load() != nil) {
		s.cancel(errSessionExpired)
	} else {
		ctx, cancel := context.WithTimeout(ctx, s.server.options.Timeout)
		defer cancel()
		_ = s.checkHealth(ctx)
	}
	return errors.Is(context.Cause(s.ctx), errSessionExpired)
}

// close cancels the interrupted calls and deletes the session on a legacy server.
func (t *streamableTransport) close(interrupted []*call) {
	if errors.Is(context.Cause(t.session.ctx), errSessionExpired) {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for _, c := range interrupted { // servers wait for in-flight calls before they end a session
		if c.needsCancellation() {
			_ = t.sendMessage(ctx, c.buildCancellation(errStopped))
		}
	}
	if t.sessionID.Load() == nil {
		return
	}
	if response, err := t.sendRequest(ctx, http.MethodDelete, t.newSessionHeader(), nil); err == nil {
		response.Close()
	}
}
