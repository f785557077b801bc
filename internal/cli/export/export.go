// Package export writes the audit log as JSON Lines, for `sentinel audit export`.
package export

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"github.com/sentinel/sentinel/internal/backoff"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/store"
)

const pollInterval = 200 * time.Millisecond

// WriteEvents writes the events that query selects to out, up to the newest at the time of the call.
func WriteEvents(ctx context.Context, source *store.Store, query store.EventQuery, out io.Writer, onProgress store.ProgressFunc) error {
	query.Limit = store.MaxPageSize
	page, err := source.ListEvents(ctx, query)
	if err != nil || len(page.Events) == 0 {
		return err
	}
	startID, lastID := page.Events[0].ID-1, page.LastID
	for {
		if err := writeLines(out, page.Events); err != nil {
			return err
		}
		onProgress.Report(store.CountEventsBetween(startID, min(page.NextSince, lastID)), store.CountEventsBetween(startID, lastID))
		if page.NextSince >= lastID {
			return nil
		}
		query.Since = page.NextSince
		if page, err = source.ListEvents(ctx, query); err != nil {
			return err
		}
	}
}

// FollowEvents writes the events that query selects to out as they are committed, and retries while the
// store fails. It returns nil when ctx ends or the reader of out closes it. It fails with
// [*store.CursorError] if query.Since is invalid or retention has removed unwritten events.
func FollowEvents(ctx context.Context, source *store.Store, query store.EventQuery, out *os.File, logger *slog.Logger) error {
	query.Limit = store.MaxPageSize
	failureLog := rate.Sometimes{Interval: time.Minute}
	for hasStarted := false; ctx.Err() == nil && !isPipeClosed(out); {
		page, err := source.ListEvents(ctx, query)
		cursorErr, isOutOfRange := errors.AsType[*store.CursorError](err)
		switch {
		case ctx.Err() != nil:
			continue
		case isOutOfRange && hasStarted && cursorErr.Since > cursorErr.Newest:
			logger.Warn("a failover or restore lost exported events; continuing after the newest event", "exported", cursorErr.Since, "newest", cursorErr.Newest)
			query.Since = cursorErr.Newest
		case isOutOfRange:
			return err
		case err != nil:
			failureLog.Do(func() { logger.Warn("cannot read the store; retrying", "since", query.Since, "error", err) })
		default:
			hasStarted, query.Since = true, page.NextSince
		}
		if err := writeLines(out, page.Events); errors.Is(err, syscall.EPIPE) {
			return nil
		} else if err != nil {
			return err
		}
		if !page.Truncated {
			backoff.Sleep(ctx, pollInterval)
		}
	}
	return nil
}

// writeLines writes events in one call, so that no signal leaves part of a line in a buffer.
func writeLines(out io.Writer, events []audit.Event) error {
	if len(events) == 0 {
		return nil
	}
	const typicalLineBytes = 768
	lines := make([]byte, 0, len(events)*typicalLineBytes)
	for _, event := range events {
		lines = append(event.AppendJSON(lines), '\n')
	}
	_, err := out.Write(lines)
	return err
}
