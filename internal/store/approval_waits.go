package store

import (
	"context"
	"time"

	"github.com/sentinel/sentinel/internal/engine/run"
)

// WaitRenewalInterval is how often a waiting call calls [Store.RenewApprovalWait]. The record of a wait
// expires after three intervals, so that it does not outlive a process that was killed.
const WaitRenewalInterval = 2 * time.Second

// ApprovalWait identifies one call that is blocked on an approval. Identical calls share the approval.
type ApprovalWait struct {
	id, approvalID string
	deadline       time.Time // on the store's clock
}

// NewApprovalWait returns a wait for approvalID that ends after timeout. It writes nothing.
func (s *Store) NewApprovalWait(approvalID string, timeout time.Duration) ApprovalWait {
	return ApprovalWait{id: run.NewID(), approvalID: approvalID, deadline: s.now().Add(timeout)}
}

// RenewApprovalWait creates or extends the record of wait.
func (s *Store) RenewApprovalWait(ctx context.Context, wait ApprovalWait) error {
	return s.writer.submit(ctx, unsynced, func(tx *tx) error {
		return tx.exec(`INSERT INTO approval_waits (id, approval_id, deadline, expires_at) VALUES (?, ?, ?, ?)
			ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at`,
			wait.id, wait.approvalID, wait.deadline.UnixMicro(), tx.now.Add(3*WaitRenewalInterval).UnixMicro())
	})
}

// DeleteApprovalWait deletes the record of wait.
func (s *Store) DeleteApprovalWait(ctx context.Context, wait ApprovalWait) error {
	return s.writer.submit(ctx, unsynced, func(tx *tx) error { return tx.exec(`DELETE FROM approval_waits WHERE id = ?`, wait.id) })
}

// ListRemainingWaits returns, by approval id, the time until the last call that is blocked on that
// approval times out. It omits approvals on which no call is blocked.
func (s *Store) ListRemainingWaits(ctx context.Context) (map[string]time.Duration, error) {
	now, remaining := s.now(), map[string]time.Duration{}
	err := s.newReader(ctx).forEachRow(func(row scanner) error {
		var approvalID string
		var deadline time.Time
		err := row.Scan(&approvalID, (*unixMicros)(&deadline))
		remaining[approvalID] = max(0, deadline.Sub(now))
		return err
	}, `SELECT approval_id, max(deadline) FROM approval_waits WHERE expires_at > ? GROUP BY approval_id`, now.UnixMicro())
	return remaining, err
}

func (t *tx) hasWaitingCall(approvalID string) (bool, error) {
	return scanColumn[bool](t.queryRow(`SELECT EXISTS (SELECT 1 FROM approval_waits WHERE approval_id = ? AND expires_at > ?)`, approvalID, t.now.UnixMicro()))
}
