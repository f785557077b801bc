package store

import (
	"context"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/run"
)

// RecordRequesterHeartbeat records that requester is online, so that requester's own calls wait for approval.
func (s *Store) RecordRequesterHeartbeat(ctx context.Context, requester account.ID) error {
	return s.writer.submit(ctx, unsynced, func(tx *tx) error {
		if err := tx.exec(`DELETE FROM requester_heartbeats WHERE watched_until <= ?`, tx.now.UnixMicro()); err != nil {
			return err
		}
		return tx.exec(`INSERT INTO requester_heartbeats (tenant, user_name, watched_until) VALUES (?, ?, ?)
			ON CONFLICT (tenant, user_name) DO UPDATE SET watched_until = excluded.watched_until`,
			requester.Tenant, requester.User, tx.now.Add(3*ApproverHeartbeatInterval).UnixMicro())
	})
}

// ListApprovalsWithRequesterOnline returns the ids of the pending approvals whose user has a recent heartbeat.
func (s *Store) ListApprovalsWithRequesterOnline(ctx context.Context) ([]string, error) {
	return queryAll(s.newReader(ctx), scanColumn[string], `SELECT approvals.id FROM requester_heartbeats JOIN approvals USING (tenant, user_name)
		WHERE watched_until > ? AND answer = ?`, s.now().UnixMicro(), run.Pending)
}
