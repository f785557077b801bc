package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/keys"
)

// pruneBatchSize limits the rows deleted per transaction, which bounds how long the write lock is
// held.
const pruneBatchSize = 1000

// PruneAuditLog deletes the events and observations older than before, and the runs that have no remaining events. It stores a
// checkpoint from which the chain can be verified, and keeps the labels and values of each
// conversation.
func (s *Store) PruneAuditLog(ctx context.Context, before time.Time) error {
	// Use the earlier of the local and store cutoffs, so that a clock that is ahead does not cause
	// unexpired events to be deleted.
	if byStoreClock := s.writer.toStoreTime(before); byStoreClock.Before(before) {
		before = byStoreClock
	}
	for removed := 1; removed > 0; {
		err := s.writer.submit(ctx, unsynced, func(tx *tx) (err error) {
			removed, err = tx.pruneEvents(before)
			return err
		})
		if err != nil {
			return err
		}
	}
	if err := s.pruneObservations(ctx, before); err != nil {
		return err
	}
	if err := s.pruneRuns(ctx, before); err != nil {
		return err
	}
	return s.pruneValues(ctx)
}

func (t *tx) pruneEvents(before time.Time) (removed int, err error) {
	if err := t.flushStagedEvents(); err != nil {
		return 0, err
	}
	oldest, err := queryAll(t, scanStoredEvent, selectEvents+`, hash FROM events WHERE id > ? ORDER BY id LIMIT ?`, t.bounds.Checkpoint.EventID, pruneBatchSize)
	if err != nil {
		return 0, err
	}
	// Only verified events are deleted. Otherwise an attacker could delete an event by backdating it.
	node := t.bounds.Checkpoint
	var expiredThrough int64 // the id of an expired event that follows future-dated ones
	for _, event := range oldest {
		if event.ID > expiredThrough && event.At.After(t.now) {
			if expiredThrough, err = t.findExpiredSuccessor(event.ID, before); err != nil {
				return 0, err
			}
		}
		if event.ID > expiredThrough && !event.At.Before(before) {
			break
		}
		if node, err = verifyNext(node, t.keys.Chain, event.Event, keys.Sum(event.hash)); err != nil {
			return 0, operationError{err}
		}
		removed++
	}
	t.bounds.Checkpoint = node
	return removed, t.exec(`DELETE FROM events WHERE id <= ?`, node.EventID)
}

type storedEvent struct {
	audit.Event
	hash storedHash
}

func scanStoredEvent(row scanner) (e storedEvent, err error) {
	e.Event, err = scanEvent(extraColumnScanner{row, []any{&e.hash}})
	return e, err
}

// findExpiredSuccessor determines whether the future-dated event eventID has expired. It returns the
// id of the next event that is not future-dated if that event is older than cutoff, and otherwise 0.
func (t *tx) findExpiredSuccessor(eventID int64, cutoff time.Time) (int64, error) {
	successor, err := scanStoredEvent(t.queryRow(selectEvents+`, hash FROM events WHERE id > ? AND at <= ? ORDER BY id LIMIT 1`, eventID, t.now.UnixMicro()))
	if err != nil || !successor.At.Before(cutoff) {
		return 0, mapNoRows(err, nil)
	}
	var previous audit.ChainNode
	err = t.queryRow(`SELECT id, hash FROM events WHERE id < ? ORDER BY id DESC LIMIT 1`, successor.ID).Scan(&previous.EventID, (*storedHash)(&previous.Hash))
	if err != nil {
		return 0, err
	}
	if _, err := verifyNext(previous, t.keys.Chain, successor.Event, keys.Sum(successor.hash)); err != nil {
		return 0, operationError{err}
	}
	return successor.ID, nil
}

// pruneRuns deletes the prunable runs for the cutoff time before. It searches outside any transaction,
// since the number of retained runs is unbounded. This is safe because a prunable run stays prunable.
func (s *Store) pruneRuns(ctx context.Context, before time.Time) error {
	for after := int64(0); ; {
		through, err := scanColumn[sql.NullInt64](s.newReader(ctx).queryRow(
			`SELECT max(number) FROM (SELECT number FROM runs WHERE number > ? ORDER BY number LIMIT ?) AS step`, after, pruneBatchSize))
		if err != nil || !through.Valid {
			return err
		}
		runs, err := s.findPrunableRuns(ctx, after, through.Int64, before)
		if err == nil && len(runs) > 0 {
			err = s.writer.submit(ctx, unsynced, func(tx *tx) error { return tx.removeRuns(runs) })
		}
		if err != nil {
			return err
		}
		after = through.Int64
	}

}

type prunableRun struct {
	number         int64
	inConversation bool
}

// findPrunableRuns returns the removable runs with numbers in (after, through].
func (s *Store) findPrunableRuns(ctx context.Context, after, through int64, before time.Time) ([]prunableRun, error) {
	// A finish time after futureCutoff came from an incorrect clock, so the run is deleted with its
	// events.
	futureCutoff := time.UnixMicro(max(s.now().UnixMicro(), time.Now().UnixMicro())).Add(clockTolerance)
	// A conversation's run is removable once a later run has all of its labels. The subquery on events is
	// written so that PostgreSQL must use the run_id index.
	return queryAll(s.newReader(ctx), func(row scanner) (r prunableRun, err error) {
		err = row.Scan(&r.number, &r.inConversation)
		return r, err
	}, `SELECT number, kind = ? AND key <> '' FROM runs WHERE number > ? AND number <= ? AND status <> ? AND finished_at NOT BETWEEN ? AND ?
		AND (SELECT run_id FROM events WHERE run_id >= runs.id ORDER BY run_id LIMIT 1) IS DISTINCT FROM runs.id
		AND id NOT IN (SELECT run_id FROM recent_events)
		AND (kind <> ? OR key = '' OR EXISTS (SELECT 1 FROM runs later WHERE later.tenant = runs.tenant AND later.user_name = runs.user_name AND later.kind = runs.kind
			AND later.key = runs.key AND later.number > runs.number AND later.labels & runs.labels = runs.labels))`,
		run.KindTask, after, through, run.Running, before.UnixMicro(), futureCutoff.UnixMicro(), run.KindTask)
}

func (t *tx) removeRuns(runs []prunableRun) error {
	for _, prunable := range runs {
		statements := []string{`DELETE FROM empty_vouches WHERE run = ?`, `DELETE FROM runs WHERE number = ?`}
		if !prunable.inConversation {
			statements = append(statements, `DELETE FROM inherited WHERE heir = ?`, `UPDATE value_sets SET orphaned = 1 WHERE number = ?`)
		}
		for _, statement := range statements {
			if err := t.exec(statement, prunable.number); err != nil {
				return err
			}
		}
	}
	return nil
}

// pruneValues deletes unreferenced value sets, about [run.MaxTrustedDestinations] values per transaction.
func (s *Store) pruneValues(ctx context.Context) error {
	type set struct{ number, size int64 }
	for after := int64(0); ; {
		unreferenced, err := queryAll(s.newReader(ctx), func(row scanner) (s set, err error) {
			err = row.Scan(&s.number, &s.size)
			return s, err
		}, `SELECT number, size FROM value_sets WHERE orphaned = 1 AND number > ?
			AND NOT EXISTS (SELECT 1 FROM inherited WHERE source = number) ORDER BY number LIMIT ?`, after, pruneBatchSize)
		if err != nil || len(unreferenced) == 0 {
			return err
		}
		err = s.writer.submit(ctx, unsynced, func(tx *tx) error {
			for i, removed := 0, int64(0); i < len(unreferenced) && removed < run.MaxTrustedDestinations; i++ {
				after, removed = unreferenced[i].number, removed+unreferenced[i].size
				err := errors.Join(tx.exec(`DELETE FROM vouched WHERE value_set = ?`, after), tx.exec(`DELETE FROM value_sets WHERE number = ?`, after))
				if err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}

}
