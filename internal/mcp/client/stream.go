package client

import (
	"bufio"
	"context"
	"errors"
	"net/http"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/sentinel/sentinel/internal/backoff"
	"github.com/sentinel/sentinel/internal/mcp"
)

// readStream reads the event stream of c until the JSON-RPC response arrives. If a legacy server's
// stream disconnects after an event id, the stream is resumed with a GET. The request is never resent.
func (t *streamableTransport) readStream(c *call, response *httpResponse) error {
	events := mcp.NewEventReader(response.Buffered(), c.maxBytes)
	for failureCount := 0; ; {
		resumedAt := events.LastID
		err := t.readUntilResponse(c, response, events)
		if !errors.Is(err, errConnectionClosed) || c.isModern || events.LastID == "" {
			return err
		}
		if events.LastID != resumedAt {
			failureCount = 0
		}
		const maxUnreachable = 3
		for unreachable := 0; err != nil; unreachable++ {
			failureCount++
			if unreachable == maxUnreachable || isRejection(err) || !backoff.Sleep(c.ctx, computeReconnectDelay(events, failureCount)) {
				return errConnectionClosed
			}
			response, err = t.openGETStream(c.ctx, events)
		}
	}
}

// computeReconnectDelay returns events.Retry, the server's SSE retry interval, if it is set and
// failureCount is at most 1. Otherwise it returns the greater of events.Retry and the backoff delay.
func computeReconnectDelay(events *mcp.EventReader, failureCount int) time.Duration {
	if events.Retry > 0 && failureCount <= 1 {
		return max(events.Retry, 10*time.Millisecond)
	}
	return max(events.Retry, reconnectBackoff.Delay(failureCount))
}

// readUntilResponse reads events from the HTTP response until the JSON-RPC response to c arrives or a
// read fails, and then closes the HTTP response.
func (t *streamableTransport) readUntilResponse(c *call, response *httpResponse, events *mcp.EventReader) error {
	response.meter = &c.meter
	for {
		data, err := events.Next()
		if err != nil {
			response.Close()
			if _, oversize := errors.AsType[*mcp.OversizeError](err); oversize {
				return newTooLargeError(c.maxBytes)
			}
			return translateReadError(err)
		}
		message, parseErr := t.parseMessage(data)
		c.meter.release()
		if parseErr == nil && c.isOwnResponse(message) {
			response.DrainAndClose() // before handleResponse, which ends the call's context
			c.handleResponse(message, len(data))
			return nil
		}
		if parseErr == nil {
			t.session.routeMessage(c, message, len(data))
		} else if envelope := mcp.ScanEnvelope(data); !envelope.HasMethod && c.hasID(envelope.ID) {
			response.Close()
			return errMalformed
		} else {
			t.session.rejectMessage(envelope, errMalformed)
		}
	}
}

// openGETStream opens a legacy server's GET stream, resuming after events.LastID.
func (t *streamableTransport) openGETStream(ctx context.Context, events *mcp.EventReader) (*httpResponse, error) {
	header := t.newSessionHeader()
	header.Set("Accept", "text/event-stream")
	if events.LastID != "" && httpguts.ValidHeaderFieldValue(events.LastID) {
		header.Set("Last-Event-ID", events.LastID)
	}
	response, err := t.sendRequest(ctx, http.MethodGet, header, nil)
	if err != nil {
		return nil, err
	}
	t.saveCookies(response, true)
	if response.Status != http.StatusOK || !isEventStream(response) {
		response.DrainAndClose()
		return nil, statusError(response.Status)
	}
	events.Reset(bufio.NewReader(response)) // a small buffer, since each account may keep an idle stream open
	return response, nil
}

// onInitialized opens the GET stream for messages outside calls. Servers drop messages until that
// stream is open, but some send no response headers before the first event, so the wait is bounded.
func (t *streamableTransport) onInitialized() {
	opened, markOpened := context.WithCancel(t.session.ctx)
	t.session.server.goroutines.Go(func() {
		defer markOpened()
		defer close(t.getStreamEnded)
		t.maintainGETStream(markOpened)
	})
	backoff.Sleep(opened, t.session.server.limits.probeTimeout/2)
}

func (t *streamableTransport) maintainGETStream(onAttempt func()) {
	s := t.session
	events := mcp.NewEventReader(nil, s.server.options.MaxResultBytes)
	wasAvailable := false
	for failureCount, needsRelist := 0, false; ; needsRelist = true {
		startedAt, resumedAt := time.Now(), events.LastID
		response, err := t.openGETStream(s.ctx, events)
		status, isStatus := errors.AsType[statusError](err)
		if isStatus && t.closeIfSessionExpired(s.ctx, status, http.MethodGet) {
			return
		}
		onAttempt()
		switch {
		case err == nil:
			wasAvailable = true
			s.server.reportUp()
			if needsRelist && resumedAt == "" {
				s.conn.listeners.broadcastListChanges()
			}
			t.readUnsolicited(response, events)
		case isStatus && !isTransient(status) && resumedAt == "":
			if wasAvailable { // the stream was available before, so the server has been replaced
				s.cancel(errSessionExpired)
			}
			return
		case isStatus && !isTransient(status):
			events.LastID = ""
		}
		failureCount = computeFailureCount(failureCount, startedAt)
		if err == nil && events.Retry > 0 {
			failureCount = 1 // the server closed the stream deliberately, so that the client polls
		}
		if !backoff.Sleep(s.ctx, computeReconnectDelay(events, failureCount)) {
			return
		}
	}
}

// isTransient reports whether a request that failed with status may succeed on retry.
func isTransient(status statusError) bool {
	switch status {
	case http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return true
	}
	return status >= http.StatusInternalServerError && status != http.StatusNotImplemented
}

func (t *streamableTransport) readUnsolicited(response *httpResponse, events *mcp.EventReader) {
	defer response.Close()
	for {
		data, err := events.Next()
		if _, oversize := errors.AsType[*mcp.OversizeError](err); oversize {
			t.failDeferredCalls()
			continue
		} else if err != nil {
			return
		}
		if message, parseErr := t.parseMessage(data); parseErr == nil {
			t.session.routeMessage(nil, message, len(data))
		} else {
			t.session.rejectMessage(mcp.ScanEnvelope(data), errMalformed)
		}
	}
}

// failDeferredCalls fails every call that expects its response on the GET stream. It is called after
// an oversized event that cannot be matched to a call.
func (t *streamableTransport) failDeferredCalls() {
	for _, c := range t.session.listInFlightCalls() {
		if c.deferred.Load() {
			c.cancel(newTooLargeError(t.session.server.options.MaxResultBytes))
		}
	}
}
