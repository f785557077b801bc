package api

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/inflight"
	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/store"
)

func parseEventQuery(r *route.Request, since string) (store.EventQuery, error) {
	params := r.URL.Query()
	cursor, cursorErr := route.ParseIntParam("since", cmp.Or(since, params.Get("since")), 0, 0)
	limit, limitErr := route.ParseIntParam("limit", params.Get("limit"), store.MaxPageSize, 1)
	target := r.TargetAccount()
	query := store.EventQuery{Tenant: target.Tenant, User: target.User, RunID: params.Get("trace_id"), Since: cursor, Limit: int(min(limit, store.MaxPageSize))}
	return query, cmp.Or(cursorErr, limitErr)
}

func (h *Handler) listEvents(w http.ResponseWriter, r *route.Request) error {
	query, err := parseEventQuery(r, "")
	if err != nil {
		return err
	}
	page, err := h.Store.ListEvents(r.Context(), query)
	if err != nil {
		return err
	}
	// The page is encoded while it is written, so that a slow client keeps only one copy in memory.
	out := bufio.NewWriterSize(route.StartResponse(w, "application/json"), 32<<10)
	_, _ = out.WriteString(`{"events":[`)
	separator := ""
	for _, event := range page.Events {
		_, _ = out.Write(event.AppendJSON(append(out.AvailableBuffer(), separator...)))
		separator = ","
	}
	_, _ = fmt.Fprintf(out, `],"last_event_id":%d,"next_since":%d,"truncated":%t}`, page.LastID, page.NextSince, page.Truncated)
	_ = out.Flush() // a write fails only if the client has disconnected or stalled
	return nil
}

func (h *Handler) streamEvents(w http.ResponseWriter, r *route.Request) error {
	return h.streamSince(w, r, r.Header.Get("Last-Event-ID"))
}

// StreamNewEvents streams the events that are committed after the request arrives.
func (h *Handler) StreamNewEvents(w http.ResponseWriter, r *route.Request) error {
	page, err := h.Store.ListEvents(r.Context(), store.EventQuery{Limit: 1})
	if err != nil {
		return err
	}
	return h.streamSince(w, r, strconv.FormatInt(page.LastID, 10))
}

func (h *Handler) streamSince(w http.ResponseWriter, r *route.Request, since string) error {
	query, queryErr := parseEventQuery(r, since)
	follow, flagErr := r.ParseBoolParam("follow", true)
	if err := cmp.Or(queryErr, flagErr); err != nil {
		return err
	}
	// Validate the cursor first: the status cannot change once the stream has begun.
	if _, err := h.Store.ListEvents(r.Context(), store.EventQuery{Since: query.Since, Limit: 1}); err != nil {
		return err
	}
	if !follow {
		if err := r.ReserveMemory(route.MaxPageBytes); err != nil {
			return err
		}
	}
	limit := h.GetLimits(r.Caller.Tenant).MaxSubscribers
	slot, err := h.Store.AcquireSlot(r.Context(), r.Caller.Account(), int(limit))
	if errors.Is(err, store.ErrNoSlot) {
		return route.LimitErrorf(http.StatusServiceUnavailable, config.EnvMaxSubscribers, "this caller has reached its limit of %d subscribers; poll /events instead", limit).
			WithHeader("Retry-After", "5")
	} else if err != nil {
		return err
	}
	h.Subscribers.Inc()
	defer h.Subscribers.Dec()
	defer slot.Release()

	w.Header().Set("X-Accel-Buffering", "no") // disables nginx's response buffering
	stream := newEventStream(route.StartResponse(w, "text/event-stream"), slot, r.Memory)
	stop := r.WatchCredential()
	defer stop()
	if !follow {
		if h.forEachEvent(r, query, stream.writeEvent) != nil || stream.out.Flush() != nil {
			panic(http.ErrAbortHandler) // abort, so that the client cannot mistake a truncated stream for a complete one
		}
		return nil
	}
	defer context.AfterFunc(h.draining, stop)()
	ticker := time.NewTicker(store.RenewInterval)
	defer ticker.Stop()
	if stream.sendEvents(nil) == nil {
		_ = h.feed.Follow(r.Context(), query, ticker.C, stream.sendEvents) // the client resumes from the last event id that it received
	}
	return nil
}

// forEachEvent calls write for each event that matches query, until write fails or the context of r is
// cancelled.
func (h *Handler) forEachEvent(r *route.Request, query store.EventQuery, write func(audit.Event) error) error {
	return h.Store.ForEachEvent(r.Context(), query, func(event audit.Event) error {
		if err := r.Context().Err(); err != nil {
			return err
		}
		return write(event)
	})
}

// eventStream writes server-sent events, and renews its subscriber slot while writes succeed.
type eventStream struct {
	response  route.TimeoutWriter
	out       *bufio.Writer
	slot      store.Slot
	renewedAt time.Time
	memory    *inflight.Reservation
}

func newEventStream(response route.TimeoutWriter, slot store.Slot, memory *inflight.Reservation) *eventStream {
	return &eventStream{response, bufio.NewWriterSize(response, 16<<10), slot, time.Now(), memory}
}

func (e *eventStream) writeEvent(event audit.Event) error {
	text := strconv.AppendInt(append(e.out.AvailableBuffer(), "id: "...), event.ID, 10)
	text = event.AppendJSON(append(text, "\nevent: span\ndata: "...))
	if _, err := e.out.Write(append(text, "\n\n"...)); err != nil {
		return err
	}
	return e.renewSlot()
}

func (e *eventStream) renewSlot() error {
	if time.Since(e.renewedAt) < store.RenewInterval/2 {
		return nil
	}
	e.renewedAt = time.Now()
	return e.slot.Renew()
}

// sendEvents writes and flushes events, or a keep-alive comment if events is empty.
func (e *eventStream) sendEvents(events []audit.Event) error {
	var pageBytes int64
	for _, event := range events {
		pageBytes += int64(len(event.Payload))
	}
	if err := e.memory.Grow(pageBytes); err != nil {
		return err
	}
	defer e.memory.Shrink(pageBytes)
	for _, event := range events {
		if err := e.writeEvent(event); err != nil {
			return err
		}
	}
	if len(events) == 0 {
		_, _ = e.out.WriteString(": alive\n\n") // Flush reports any error
	}
	// Clear the write deadline, which would otherwise end an idle HTTP/2 stream.
	return errors.Join(e.out.Flush(), e.response.Flush(), e.response.SetWriteDeadline(time.Time{}), e.renewSlot())
}
