package store

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/sentinel/sentinel/internal/engine/audit"
)

// MaxPageSize is the maximum number of events in a [Page].
const MaxPageSize = 1000

// EventQuery selects a page of events.
type EventQuery struct {
	Tenant string // empty selects all tenants
	User   string // empty selects all users
	RunID  string // empty selects all runs
	Since  int64  // event id cursor; zero starts at the oldest retained event
	Limit  int
	// PayloadField, if not empty, omits most events whose payload lacks that field. A page may then be empty
	// and truncated. [Feed] does not support it.
	PayloadField string
}

// Page is a sequence of events in ascending order of id.
type Page struct {
	Events    []audit.Event
	NextSince int64 // the cursor of the next page
	Truncated bool  // more events follow
	LastID    int64 // the id of the newest event in the store
}

// CursorError means that the cursor Since is outside the range of retained events.
type CursorError struct{ Since, Oldest, Newest int64 }

func (e *CursorError) Error() string {
	if e.Since > e.Newest {
		return fmt.Sprintf("since=%d is ahead of the newest event, %d; start again from since=0", e.Since, e.Newest)
	}
	return fmt.Sprintf("retention has removed events after since=%d; the retained ids are %d to %d", e.Since, e.Oldest, e.Newest)
}

const selectEvents = `SELECT id, tenant, run_id, seq, parent, at, payload, user_name`

func scanEvent(row scanner) (e audit.Event, err error) {
	err = row.Scan(&e.ID, &e.Tenant, &e.RunID, &e.Seq, &e.Parent, (*unixMicros)(&e.At), &e.Payload, &e.User)
	return e, err
}

// ListEvents returns the page after query.Since, or fails with [*CursorError].
func (s *Store) ListEvents(ctx context.Context, query EventQuery) (Page, error) {
	if err := s.sequenceBeforeRead(ctx); err != nil {
		return Page{}, err
	}
	limit := min(query.Limit, MaxPageSize)
	before, _, err := readChainBounds(s.newReader(ctx))
	if err != nil {
		return Page{}, err
	}
	lastID, err := s.findScanLimit(ctx, query, before.Head.EventID)
	if err != nil {
		return Page{}, err
	}
	where, args := ``, []any{query.Since, lastID}
	switch {
	case query.RunID != "":
		where, args = `AND run_id = ? AND ? IN ('', tenant) AND ? IN ('', user_name)`, append(args, query.RunID, query.Tenant, query.User)
	case query.User != "": // the second condition selects the partial index
		where, args = `AND user_name = ? AND user_name <> '' AND ? IN ('', tenant)`, append(args, query.User, query.Tenant)
	case query.Tenant != "":
		where, args = `AND tenant = ?`, append(args, query.Tenant)
	}
	if query.PayloadField != "" {
		where, args = where+` AND payload LIKE ?`, append(args, `%"`+query.PayloadField+`":%`)
	}
	events, err := queryAll(s.newReader(ctx), scanEvent, selectEvents+` FROM all_events WHERE id > ? AND id <= ? `+where+` ORDER BY id LIMIT ?`, append(args, limit+1)...)
	if err != nil {
		return Page{}, err
	}
	// Read the bounds again, since retention may have advanced past the cursor.
	after, _, err := readChainBounds(s.newReader(ctx))
	if err != nil {
		return Page{}, err
	}
	if query.Since > before.Head.EventID || (query.Since > 0 && query.Since < after.Checkpoint.EventID) {
		return Page{}, &CursorError{query.Since, after.Checkpoint.EventID + 1, before.Head.EventID}
	}
	page := Page{Events: events, NextSince: lastID, Truncated: lastID < before.Head.EventID, LastID: before.Head.EventID}
	if len(events) > limit {
		page.Events, page.NextSince, page.Truncated = events[:limit], events[limit-1].ID, true
	}
	return page, nil
}

// findScanLimit returns the highest id that one page of query may read. No index serves
// query.PayloadField, so such a page reads at most maxScannedEvents events.
func (s *Store) findScanLimit(ctx context.Context, query EventQuery, headID int64) (int64, error) {
	const maxScannedEvents = 20_000
	if query.PayloadField == "" || headID-query.Since <= maxScannedEvents {
		return headID, nil
	}
	id, err := scanColumn[int64](s.newReader(ctx).queryRow(`SELECT id FROM all_events WHERE id > ? ORDER BY id LIMIT 1 OFFSET ?`, query.Since, maxScannedEvents))
	return min(cmp.Or(id, headID), headID), mapNoRows(err, nil)
}

// ForEachEvent calls visit for each event that query selects, up to the newest event at the time of the
// call.
func (s *Store) ForEachEvent(ctx context.Context, query EventQuery, visit func(audit.Event) error) error {
	query.Limit = MaxPageSize
	for last := int64(-1); ; {
		page, err := s.ListEvents(ctx, query)
		if err != nil {
			return err
		}
		if last < 0 {
			last = page.LastID
		}
		for _, event := range page.Events {
			if err := visit(event); err != nil {
				return err
			}
		}
		query.Since = page.NextSince
		if query.Since >= last {
			return nil
		}
	}
}

// FindEvent returns the event with the given id. found is false if the event never existed or was
// pruned.
func (s *Store) FindEvent(ctx context.Context, id int64) (event audit.Event, found bool, err error) {
	event, err = scanEvent(s.newReader(ctx).queryRow(selectEvents+` FROM all_events WHERE id = ?`, id))
	return event, err == nil, mapNoRows(err, nil)
}

// ListEventsBefore returns up to limit events of a run with ids below before, newest first. If before is
// 0, there is no upper bound.
func (s *Store) ListEventsBefore(ctx context.Context, runID string, before int64, limit int) ([]audit.Event, error) {
	if err := s.sequenceBeforeRead(ctx); err != nil {
		return nil, err
	}
	return queryAll(s.newReader(ctx), scanEvent, selectEvents+` FROM all_events WHERE run_id = ? AND id < ? ORDER BY id DESC LIMIT ?`,
		runID, cmp.Or(before, math.MaxInt64), limit)
}

// ListEventsAfter returns up to limit events of a run with ids above after, oldest first.
func (s *Store) ListEventsAfter(ctx context.Context, runID string, after int64, limit int) ([]audit.Event, error) {
	if err := s.sequenceBeforeRead(ctx); err != nil {
		return nil, err
	}
	return queryAll(s.newReader(ctx), scanEvent, selectEvents+` FROM all_events WHERE run_id = ? AND id > ? ORDER BY id LIMIT ?`, runID, after, limit)
}

// FindEventIDAfter returns the id at zero-based offset count among the events of run runID with id >=
// from, or 0 if the run has too few events.
func (s *Store) FindEventIDAfter(ctx context.Context, runID string, from int64, count int) (int64, error) {
	if err := s.sequenceBeforeRead(ctx); err != nil {
		return 0, err
	}
	id, err := scanColumn[int64](s.newReader(ctx).queryRow(`SELECT id FROM all_events WHERE run_id = ? AND id >= ? ORDER BY id LIMIT 1 OFFSET ?`, runID, from, count))
	return id, mapNoRows(err, nil)
}

// RecordAdminEvent writes an event that only the operator can read, for an action whose effect is
// outside the store. It ignores the cancellation of ctx.
func (s *Store) RecordAdminEvent(ctx context.Context, payload audit.Payload) error {
	return s.writer.submit(context.WithoutCancel(ctx), synced, func(tx *tx) error {
		tx.appendEvent(audit.Event{Payload: audit.Encode(payload)})
		return nil
	})
}
