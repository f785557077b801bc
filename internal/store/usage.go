package store

import (
	"context"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/run"
)

// Usage counts an account's resources that the store limits.
type Usage struct{ ActiveRuns, Subscribers, Sessions, Approvals int64 }

// GetUsage returns the current usage of owner, over all processes.
func (s *Store) GetUsage(ctx context.Context, owner account.ID) (u Usage, err error) {
	now := s.now()
	err = s.newReader(ctx).queryRow(`SELECT
		(SELECT count(*) FROM runs WHERE end_number = `+activeEndNumber+` AND kind = ? AND tenant = ? AND user_name = ?),
		(SELECT count(*) FROM subscribers WHERE tenant = ? AND user_name = ? AND expires_at > ?),
		(SELECT count(*) FROM sessions WHERE tenant = ? AND user_name = ? AND used_at >= ?),
		(SELECT count(*) FROM approvals WHERE tenant = ? AND user_name = ? AND answer <> ? AND expires_at > ?)`,
		run.KindTask, owner.Tenant, owner.User,
		owner.Tenant, owner.User, now.UnixMicro(),
		owner.Tenant, owner.User, computeSessionCutoff(now),
		owner.Tenant, owner.User, run.Denied, now.UnixMicro(),
	).Scan(&u.ActiveRuns, &u.Subscribers, &u.Sessions, &u.Approvals)
	return u, err
}

// ListActiveTenants returns up to limit tenants that have an active run, sorted by name.
func (s *Store) ListActiveTenants(ctx context.Context, limit int) ([]string, error) {
	return queryAll(s.newReader(ctx), scanColumn[string], `SELECT DISTINCT tenant FROM runs WHERE end_number = `+activeEndNumber+` ORDER BY tenant LIMIT ?`, limit)
}
