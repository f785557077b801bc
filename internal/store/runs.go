package store

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
)

// GetRun returns a run by its id.
func (s *Store) GetRun(ctx context.Context, id string) (run.Run, error) {
	return scanRun(s.newReader(ctx).queryRow(`SELECT `+runColumns+` FROM runs WHERE id = ?`, id))
}

// FindRun returns the active default run of owner, or the active run of its session.
func (s *Store) FindRun(ctx context.Context, owner account.ID, kind run.Kind, session string) (run.Run, error) {
	return scanRun(s.newReader(ctx).queryRow(`SELECT `+runColumns+` FROM runs
		WHERE end_number = `+activeEndNumber+` AND kind = ? AND tenant = ? AND user_name = ? AND key = ?`, kind, owner.Tenant, owner.User, session))
}

// EnsureRun is FindRun, but starts the run if there is none.
func (s *Store) EnsureRun(ctx context.Context, owner account.ID, kind run.Kind, session string) (run.Run, error) {
	found, err := s.FindRun(ctx, owner, kind, session)
	if !errors.Is(err, run.ErrNotFound) {
		return found, err
	}
	return s.changeRun(ctx, "", unsynced, func(tx *tx) (*runRow, error) {
		if row, err := tx.findNewestRun(owner, kind, session); err != nil || (row != nil && row.Status == run.Running) {
			return row, err
		}
		if kind == run.KindSession {
			return tx.startSessionRun(owner, session)
		}
		return tx.startRun(owner, kind, session, 0)
	})
}

// startSessionRun starts the first run of the session sessionID.
func (t *tx) startSessionRun(owner account.ID, sessionID string) (*runRow, error) {
	// A call that outlives its session must not get a new, untainted run.
	if _, err := scanColumn[int](t.queryRow(`SELECT 1 FROM sessions WHERE id = ?`, sessionID)); err != nil {
		return nil, mapNoRows(err, operationError{run.ErrEnded})
	}
	row, err := t.startRun(owner, run.KindSession, sessionID, 0)
	if err != nil {
		return nil, err
	}
	return row, t.inheritSharedSessionLabels(row)
}

func (s *Store) changeRun(ctx context.Context, id string, durability durability, apply func(*tx) (*runRow, error)) (run.Run, error) {
	return s.submitRunChange(ctx, &change{runID: id, durability: durability}, apply)
}

// submitRunChange is changeRun with the run, durability and locks of commit.
func (s *Store) submitRunChange(ctx context.Context, commit *change, apply func(*tx) (*runRow, error)) (changed run.Run, err error) {
	commit.apply = func(tx *tx) error {
		row, err := apply(tx)
		if err == nil {
			changed = row.Run
		}
		return err
	}
	err = s.writer.submitChange(ctx, commit)
	return changed, err
}

// FinishRun ends a task's run, with the status failed if cause is not empty. It is idempotent, and
// ignores the cancellation of ctx.
func (s *Store) FinishRun(ctx context.Context, id, cause string) (run.Run, error) {
	return s.changeRun(context.WithoutCancel(ctx), id, synced, func(tx *tx) (*runRow, error) {
		row, err := tx.loadRun(id)
		switch {
		case err != nil:
			return nil, err
		case row.Kind != run.KindTask:
			return nil, operationError{run.ErrNotTask}
		case row.Status != run.Running:
			return row, nil
		}
		return row, tx.endRun(row, cause)
	})
}

// ResetRun ends the run with the given id, records an audit event and returns the replacement
// run, which has only the labels that its kind starts with. A task run has no replacement, so the ended run is returned.
func (s *Store) ResetRun(ctx context.Context, id string, actor audit.Actor) (run.Run, error) {
	return s.changeRun(ctx, id, synced, func(tx *tx) (*runRow, error) {
		row, err := tx.loadRun(id)
		if err != nil {
			return nil, err
		} else if row.Status != run.Running {
			return nil, operationError{run.ErrEnded}
		}
		if err := tx.endRun(row, ""); err != nil {
			return nil, err
		}
		if err := tx.exec(`UPDATE runs SET was_reset = 1 WHERE number = ?`, row.Number); err != nil {
			return nil, err
		}
		next, reset := row, audit.RunReset{Actor: actor, Labels: row.Labels.Names()}
		if row.Kind != run.KindTask {
			if next, err = tx.startReplacementRun(row); err != nil {
				return nil, err
			}
			reset.NextRunID = next.ID
		}
		tx.appendRunEvent(row, 0, audit.Encode(&reset))
		return next, nil
	})
}

func (t *tx) startReplacementRun(ended *runRow) (*runRow, error) {
	if ended.Kind == run.KindConversation {
		return t.startConversationRun(ended.Run)
	}
	return t.startRun(ended.Account(), ended.Kind, ended.Key, 0)
}

// RunQuery selects a page of the run index, newest first.
type RunQuery struct {
	Tenant   string     // empty selects all tenants
	User     string     // empty selects all users
	Status   run.Status // empty selects all statuses
	Before   int64      // a run's number, or zero for the first page
	Limit    int
	Retained int // how many finished runs the index contains, over all tenants
}

// ListRuns returns a page of the run index.
func (s *Store) ListRuns(ctx context.Context, query RunQuery) ([]run.Run, error) {
	if query.Before == 0 {
		query.Before = math.MaxInt64
	}
	// The unary + prevents the planner from scanning all runs in order of number.
	return queryAll(s.newReader(ctx), scanRun, `SELECT `+runColumns+` FROM runs
		WHERE end_number > (SELECT runs_ended FROM `+stateRow+`) - ? AND ? IN ('', tenant) AND ? IN ('', user_name) AND ? IN ('', status) AND +number < ?
		ORDER BY +number DESC LIMIT ?`, query.Retained, query.Tenant, query.User, query.Status, query.Before, query.Limit)
}

// IsRunIndexed reports whether the run with the given id is active or among the most recently finished
// runs. retained is the number of finished runs in the index.
func (s *Store) IsRunIndexed(ctx context.Context, id string, retained int) (bool, error) {
	indexed, err := scanColumn[bool](s.newReader(ctx).queryRow(`SELECT end_number > (SELECT runs_ended FROM `+stateRow+`) - ? FROM runs WHERE id = ?`, retained, id))
	return indexed, mapNoRows(err, run.ErrNotFound)
}

// ListEndedRunIDs returns the ids of the runs whose end number is in (after, through]. Both bounds are
// values of [Versions.RunsEnded].
func (s *Store) ListEndedRunIDs(ctx context.Context, after, through int64) ([]string, error) {
	return queryAll(s.newReader(ctx), scanColumn[string], `SELECT id FROM runs WHERE end_number > ? AND end_number <= ?`, after, through)
}

// TouchRuns updates the last-use time of the runs in ids.
func (s *Store) TouchRuns(ctx context.Context, ids []string) error {
	return s.writer.submit(ctx, unsynced, func(tx *tx) error {
		for _, id := range ids {
			if err := tx.exec(`UPDATE runs SET used_at = ? WHERE id = ?`, tx.now.UnixMicro(), id); err != nil {
				return err
			}
		}
		return nil
	})
}

// ExpireRuns ends the task runs that have been unused for idleTimeout.
func (s *Store) ExpireRuns(ctx context.Context, idleTimeout time.Duration) error {
	const query = `SELECT id FROM runs WHERE end_number = ` + activeEndNumber + ` AND kind = '` + string(run.KindTask) + `' AND used_at < ? LIMIT 1000`
	cutoff := func(now time.Time) int64 { return now.Add(-idleTimeout).UnixMicro() }
	return s.sweepRows(ctx, query, cutoff, func(tx *tx, id string) error {
		row, err := tx.loadRun(id)
		if err != nil || row.dirty {
			return err
		}
		return tx.endRun(row, "idle for "+idleTimeout.String())
	})
}
