package store

import (
	"context"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/session"
)

// MaxSessions is the maximum number of legacy MCP sessions per account, across all processes.
const MaxSessions = 512

const sessionIdleTimeout = 15 * time.Minute

// computeSessionCutoff returns now minus sessionIdleTimeout, in Unix microseconds. A session last used
// before that time has expired.
func computeSessionCutoff(now time.Time) int64 { return now.Add(-sessionIdleTimeout).UnixMicro() }

// OpenSession stores a new session, or fails with [session.ErrLimit].
func (s *Store) OpenSession(ctx context.Context, state session.State) error {
	sealed := s.sealValue(state, state.ID)
	return s.writer.submit(ctx, unsynced, func(tx *tx) error {
		activeCount, err := scanColumn[int](tx.queryRow(`SELECT count(*) FROM sessions WHERE tenant = ? AND user_name = ? AND used_at >= ?`,
			state.Tenant, state.User, computeSessionCutoff(tx.now)))
		if err != nil {
			return err
		} else if activeCount >= MaxSessions {
			return operationError{session.ErrLimit}
		}
		return tx.exec(`INSERT INTO sessions (id, tenant, user_name, owner, used_at, sealed) VALUES (?, ?, ?, ?, ?, ?)`,
			state.ID, state.Tenant, state.User, state.Owner, tx.now.UnixMicro(), sealed)
	})
}

// FindSession returns a session, or fails with [session.ErrNotFound].
func (s *Store) FindSession(ctx context.Context, id string) (session.State, error) {
	return s.findSession(s.newReader(ctx), id, session.ErrNotFound)
}

func (s *Store) findSession(from statements, id string, notFoundErr error) (state session.State, err error) {
	sealed, err := scanColumn[[]byte](from.queryRow(`SELECT sealed FROM sessions WHERE id = ? AND used_at >= ?`, id, computeSessionCutoff(s.now())))
	if err != nil {
		return state, mapNoRows(err, notFoundErr)
	}
	return state, s.unsealValue(sealed, id, &state)
}

// UpdateSession reads the session id, applies change and stores the result in one transaction.
func (s *Store) UpdateSession(ctx context.Context, id string, change func(*session.State) error) (state session.State, err error) {
	err = s.writer.submit(ctx, unsynced, func(tx *tx) error {
		var err error
		if state, err = s.findSession(tx, id, operationError{session.ErrNotFound}); err != nil {
			return err
		}
		if err := change(&state); err != nil {
			return operationError{err}
		}
		return tx.exec(`UPDATE sessions SET sealed = ?, used_at = ? WHERE id = ?`, s.sealValue(state, id), tx.now.UnixMicro(), id)
	})
	return state, err
}

// TouchSession updates the last-use time of the session id.
func (s *Store) TouchSession(ctx context.Context, id string) error {
	return s.writer.submit(ctx, unsynced, func(tx *tx) error {
		touched, err := tx.execAndCount(`UPDATE sessions SET used_at = ? WHERE id = ? AND used_at >= ?`, tx.now.UnixMicro(), id, computeSessionCutoff(tx.now))
		if err == nil && touched == 0 {
			return operationError{session.ErrNotFound}
		}
		return err
	})
}

// CloseSession ends a session and its run, if any. It ignores the cancellation of ctx.
func (s *Store) CloseSession(ctx context.Context, id string) error {
	return s.writer.submit(context.WithoutCancel(ctx), unsynced, func(tx *tx) error { return tx.closeSession(id) })
}

func (t *tx) closeSession(id string) error {
	var owner account.ID
	if err := t.queryRow(`DELETE FROM sessions WHERE id = ? RETURNING tenant, user_name`, id).Scan(&owner.Tenant, &owner.User); err != nil {
		return mapNoRows(err, operationError{session.ErrNotFound})
	}
	row, err := t.findNewestRun(owner, run.KindSession, id)
	if err != nil || row == nil || row.Status != run.Running {
		return err
	}
	return t.endRun(row, "")
}
