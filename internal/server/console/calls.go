package console

import (
	"cmp"
	"context"
	"slices"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/store"
)

// maxContextEvents limits the events on each side of a page that are read to complete its calls.
const maxContextEvents = 6400

// call is one row of a timeline: a decision, the events that it caused, and every event of its approval,
// which includes the agent's retries. Any other event is a row of its own.
type call struct {
	Events []audit.Event `json:"events"` // oldest first
	// IsTruncated means that the call's last event may lie beyond maxContextEvents.
	IsTruncated bool `json:"is_truncated"`

	hasStart, hasEnd, hasApproval bool
}

// callEvent is an event with the fields of its payload that assign it to a call.
type callEvent struct {
	audit.Event
	approvalID                  string
	isStart, isFinal, isBlocked bool
}

func parseCallEvent(event audit.Event) callEvent {
	payload, _ := rawjson.Parse(event.Payload) // a corrupt payload is a row of its own
	getText := func(name string) string {
		text, _ := payload.Get(name).Text()
		return text
	}
	parsed := callEvent{Event: event, approvalID: cmp.Or(getText("approval_id"), getText("awaited_approval_id"))}
	parsed.isStart = payload.Get("opens_approval").Exists() || event.Parent == 0 && parsed.approvalID == ""
	switch getText("event_type") {
	case audit.TypeDecided:
	case audit.TypeBlocked: // the agent may retry a call whose approval is still pending
		parsed.isBlocked, parsed.isFinal = true, getText("blocked_by") != string(audit.ByApproval)
	case audit.TypeApprovalResolved:
		parsed.isFinal = !slices.Contains([]string{"approved", "covered"}, getText("outcome"))
	case audit.TypeLabelled:
		parsed.isFinal = event.Parent == 0
	default:
		parsed.isFinal = true
	}
	return parsed
}

// groupCalls returns the calls of events, both in ascending order.
func groupCalls(events []callEvent) (calls []*call) {
	byEventID, byApprovalID := map[int64]*call{}, map[string]*call{}
	for _, event := range events {
		owner := cmp.Or(byEventID[event.Parent], byApprovalID[event.approvalID])
		if owner == nil {
			owner = &call{hasStart: event.isStart}
			calls = append(calls, owner)
		}
		owner.Events = append(owner.Events, event.Event)
		// A call without an approval cannot be retried, so any ToolBlocked event ends it.
		owner.hasEnd = owner.hasEnd || event.isFinal || event.isBlocked && !owner.hasApproval
		byEventID[event.ID] = owner
		if event.Parent != 0 {
			byEventID[event.Parent] = owner
		}
		if event.approvalID != "" {
			byApprovalID[event.approvalID], owner.hasApproval = owner, true
		}
	}
	return calls
}

// eventWindow is a contiguous range of one run's events, in ascending order, that can grow in both directions.
type eventWindow struct {
	store                *store.Store
	runID                string
	events               []callEvent
	hasOldest, hasNewest bool // the window contains the run's first or last event
}

func parseCallEvents(events []audit.Event) []callEvent {
	parsed := make([]callEvent, len(events))
	for i, event := range events {
		parsed[i] = parseCallEvent(event)
	}
	slices.SortFunc(parsed, func(a, b callEvent) int { return cmp.Compare(a.ID, b.ID) })
	return parsed
}

func (w *eventWindow) readOlder(ctx context.Context, count int) error {
	events, err := w.store.ListEventsBefore(ctx, w.runID, w.events[0].ID, count)
	w.events, w.hasOldest = append(parseCallEvents(events), w.events...), len(events) < count
	return err
}

func (w *eventWindow) readNewer(ctx context.Context, count int) error {
	events, err := w.store.ListEventsAfter(ctx, w.runID, w.events[len(w.events)-1].ID, count)
	w.events, w.hasNewest = append(w.events, parseCallEvents(events)...), len(events) < count
	return err
}

// listCalls returns, newest first, the calls that start within the window's initial range or contain the
// event requestedID. It grows the window until each of them has all of its events.
func (w *eventWindow) listCalls(ctx context.Context, requestedID int64) ([]*call, error) {
	if len(w.events) == 0 {
		return nil, nil
	}
	firstID, lastID := w.events[0].ID, w.events[len(w.events)-1].ID
	isOnPage := func(event audit.Event) bool { return firstID <= event.ID && event.ID <= lastID }
	isRequested := func(event audit.Event) bool { return event.ID == requestedID }
	// readCount doubles in each iteration.
	for readCount := 0; ; {
		calls := slices.DeleteFunc(groupCalls(w.events), func(c *call) bool {
			return !isOnPage(c.Events[0]) && !slices.ContainsFunc(c.Events, isRequested)
		})
		needsOlder, needsNewer := false, false
		for _, c := range calls {
			c.IsTruncated = !c.hasEnd && !w.hasNewest
			needsOlder, needsNewer = needsOlder || !c.hasStart && !w.hasOldest, needsNewer || c.IsTruncated
		}
		if !needsOlder && !needsNewer || readCount >= maxContextEvents {
			slices.Reverse(calls)
			return calls, nil
		}
		batchSize := max(readCount, maxContextEvents/256)
		readCount += batchSize
		if needsOlder {
			if err := w.readOlder(ctx, batchSize); err != nil {
				return nil, err
			}
		}
		if needsNewer {
			if err := w.readNewer(ctx, batchSize); err != nil {
				return nil, err
			}
		}
	}
}
