package console

import (
	"cmp"
	"net/http"

	"github.com/sentinel/sentinel/internal/server/route"
)

// timelinePageSize is the number of events on one page of a timeline.
const timelinePageSize = 100

// getTimeline returns a run and the calls of one page of its events, newest first: the events below the id in
// `before`, those around the id in `at`, or by default the newest. Its cost does
// not depend on the length of the run.
func (h *Handler) getTimeline(w http.ResponseWriter, r *route.Request) error {
	params := r.URL.Query()
	before, beforeErr := route.ParseIntParam("before", params.Get("before"), 0, 0)
	at, atErr := route.ParseIntParam("at", params.Get("at"), 0, 1)
	if err := cmp.Or(beforeErr, atErr); err != nil {
		return err
	}
	found, err := h.API.FindRun(r)
	if err == nil && at > 0 {
		before, err = h.Store.FindEventIDAfter(r.Context(), found.ID, at, timelinePageSize/2)
	}
	if err != nil {
		return err
	}
	events, err := h.Store.ListEventsBefore(r.Context(), found.ID, before, timelinePageSize+1)
	if err != nil {
		return err
	}
	wasReset, err := h.Store.WasRunReset(r.Context(), found.ID)
	if err != nil {
		return err
	}
	// "older" and "newer" are values for `before`; zero selects the newest page.
	response := route.Object{"run": formatRun(found, wasReset), "older": nil, "newer": nil, "taint": nil, "range": nil}
	window := eventWindow{store: h.Store, runID: found.ID, hasOldest: len(events) <= timelinePageSize, hasNewest: before == 0}
	if !window.hasOldest {
		events = events[:timelinePageSize]
		response["older"] = events[timelinePageSize-1].ID
	}
	if len(events) > 0 {
		response["range"] = route.Object{"first_seq": events[len(events)-1].Seq, "last_seq": events[0].Seq, "last_event_id": events[0].ID}
	}
	window.events = parseCallEvents(events)
	if response["calls"], err = window.listCalls(r.Context(), at); err != nil {
		return err
	}
	if before > 0 {
		if response["newer"], err = h.Store.FindEventIDAfter(r.Context(), found.ID, before, timelinePageSize); err != nil {
			return err
		}
	}
	if taint, isRetained, err := h.Store.FindEvent(r.Context(), found.TaintedBy); err != nil {
		return err
	} else if isRetained {
		response["taint"] = taint
	}
	return route.WriteOK(w, response)
}

func (h *Handler) listConnectedClients(w http.ResponseWriter, r *route.Request) error {
	found, err := h.API.FindRun(r)
	if err != nil {
		return err
	}
	clients, err := h.Admin.ListConnectedClients(r.Context(), found)
	if err != nil {
		return err
	}
	return route.WriteOK(w, route.Object{"clients": clients})
}
