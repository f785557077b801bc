package store

import (
	"context"
	"time"

	"github.com/sentinel/sentinel/internal/engine/run"
)

// DeleteExpiredRows removes expired sessions, approvals, nonces, subscribers, reported decisions and
// delegated calls.
func (s *Store) DeleteExpiredRows(ctx context.Context) error {
	if err := s.clampFutureTimes(ctx); err != nil {
		return err
	}
	if err := s.sweepRows(ctx, `SELECT id FROM sessions WHERE used_at < ? LIMIT 1000`, computeSessionCutoff, (*tx).closeSession); err != nil {
		return err
	}
	closeApproval := func(tx *tx, id string) error { return tx.closeApprovals(outcomeExpired, `id = ?`, id) }
	if err := s.sweepRows(ctx, `SELECT id FROM approvals WHERE expires_at < ? ORDER BY expires_at LIMIT 1000`, time.Time.UnixMicro, closeApproval); err != nil {
		return err
	}
	for table, cutoff := range map[string]func(time.Time) int64{
		"approval_waits":     time.Time.UnixMicro,
		"subscribers":        time.Time.UnixMicro,
		"detached_decisions": time.Time.UnixMicro,
		"delegated_calls":    time.Time.UnixMicro,
		// A nonce that is deleted while the database's clock is ahead could be replayed afterwards.
		"spent_tickets": func(now time.Time) int64 { return min(now.UnixMicro(), time.Now().UnixMicro()) },
	} {
		err := s.sweepRows(ctx, `SELECT id FROM `+table+` WHERE expires_at < ? LIMIT 10000`, cutoff, func(tx *tx, id string) error {
			return tx.exec(`DELETE FROM `+table+` WHERE id = ?`, id)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// sweepRows calls apply for each id that query selects. The only parameter of query is cutoff(now),
// where now is the store's time, which is read again inside the transaction. If query selects no id,
// nothing is written.
func (s *Store) sweepRows(ctx context.Context, query string, cutoff func(now time.Time) int64, apply func(tx *tx, id string) error) error {
	if ids, err := queryAll(s.newReader(ctx), scanColumn[string], query, cutoff(s.now())); err != nil || len(ids) == 0 {
		return err
	}
	return s.writer.submit(ctx, unsynced, func(tx *tx) error {
		if err := tx.flushStagedEvents(); err != nil { // updates runs.used_at
			return err
		}
		ids, err := queryAll(tx, scanColumn[string], query, cutoff(tx.now))
		for i := 0; err == nil && i < len(ids); i++ {
			err = apply(tx, ids[i])
		}
		return err
	})
}

// clockTolerance is how far a stored time may exceed its maximum before it is attributed to a wrong clock.
const clockTolerance = time.Minute

// maxSignInLifetime is an upper bound on the lifetime of a console session.
const maxSignInLifetime = 24 * time.Hour

// expiryColumns lists the timestamp columns that determine expiry, each with its maximum valid offset
// into the future.
var expiryColumns = []struct {
	table, column, filter string
	maxAhead              time.Duration
}{
	{"approvals", "expires_at", "", run.ApprovalLifetime},
	{"subscribers", "expires_at", "", 3 * RenewInterval},
	{"sign_ins", "expires_at", "", maxSignInLifetime},
	{"state", "watched_until", " AND id = 1", 3 * ApproverHeartbeatInterval},
	{"notification_cursors", "expires_at", "", CursorLeaseDuration},
	{"observations", "at", "", 0},
	{"sessions", "used_at", "", 0},
	{"runs", "used_at", " AND end_number = " + activeEndNumber, 0},
}

// clampFutureTimes lowers the timestamps that were written while the clock was ahead, so that their
// rows expire.
func (s *Store) clampFutureTimes(ctx context.Context) error {
	for _, c := range expiryColumns {
		where := ` WHERE ` + c.column + ` > ?` + c.filter
		threshold := func(now time.Time) int64 { return now.Add(c.maxAhead + clockTolerance).UnixMicro() }
		// The cached clock skew may have been measured while the clock was wrong.
		earliest := min(threshold(s.now()), threshold(time.Now()))
		found, err := scanColumn[bool](s.newReader(ctx).queryRow(`SELECT EXISTS (SELECT 1 FROM `+c.table+where+`)`, earliest))
		if err == nil && found {
			err = s.writer.submit(ctx, unsynced, func(tx *tx) error {
				// A clock that is behind must not shorten valid lifetimes.
				now := time.UnixMicro(max(tx.now.UnixMicro(), time.Now().UnixMicro()))
				return tx.exec(`UPDATE `+c.table+` SET `+c.column+` = ?`+where, now.Add(c.maxAhead).UnixMicro(), threshold(now))
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
