package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/keys"
)

// ApproverHeartbeatInterval is how often an online approver calls [Store.RecordApproverHeartbeat].
const ApproverHeartbeatInterval = 2 * time.Second

// newShortID returns a 12-character id, which is short enough to type. The id need not be secret.
func newShortID() string { return run.NewID()[:12] }

// OpenApproval is [Store.CommitDecision] for a call that requires approval. It creates an approval,
// unless one is pending for the call that digest identifies. It may also fail with
// [run.ErrTooManyApprovals].
func (s *Store) OpenApproval(ctx context.Context, a *Admission, digest keys.Sum, request run.ApprovalRequest) (approval string, decision int64, err error) {
	newID := newShortID()
	sealed := s.sealValue(request, newID)
	err = s.writer.submitForRun(ctx, a.Run.ID, synced, func(tx *tx) error {
		row, err := tx.checkPreconditions(a)
		if err != nil {
			return err
		}
		// A denied call may request approval again, so its previous approval is deleted.
		err = tx.closeApprovals(outcomeExpired, `tenant = ? AND (expires_at <= ? OR (run_id = ? AND digest = ? AND answer = ?))`,
			row.Tenant, tx.now.UnixMicro(), row.ID, digest[:], run.Denied)
		if err != nil {
			return err
		}
		var resolution run.Resolution
		approval, resolution, err = queryApproval(tx, row.ID, digest, tx.now)
		if errors.Is(err, run.ErrNoApproval) {
			approval, err = newID, tx.openApproval(newID, row, digest, sealed)
		}
		if err != nil {
			return err
		} else if resolution == run.Approved {
			return operationError{ErrStale}
		}
		a.Decided.ApprovalID, a.Decided.OpensApproval = approval, approval == newID
		decision = tx.appendRunEvent(row, 0, audit.Encode(&a.Decided))
		return tx.insertDetachedDecision(a, row, decision)
	})
	return approval, decision, err
}

// checkApprovalCapacity returns [run.ErrTooManyApprovals] unless owner may have another approval of addedBytes.
func (t *tx) checkApprovalCapacity(owner account.ID, addedBytes int) error {
	var count, ownerBytes, tenantBytes int
	err := t.queryRow(`SELECT count(*) FILTER (WHERE user_name = ?), COALESCE(sum(length(sealed)) FILTER (WHERE user_name = ?), 0),
		COALESCE(sum(length(sealed)), 0) FROM approvals WHERE tenant = ? AND answer <> ?`,
		owner.User, owner.User, owner.Tenant, run.Denied).Scan(&count, &ownerBytes, &tenantBytes)
	if err != nil {
		return err
	}
	isTenantFull := tenantBytes+addedBytes > run.MaxTenantApprovalBytes && ownerBytes+addedBytes > run.ReservedApprovalBytes
	if count >= run.MaxApprovals || ownerBytes+addedBytes > run.MaxApprovalBytes || isTenantFull {
		return operationError{run.ErrTooManyApprovals}
	}
	return nil
}

func (t *tx) openApproval(id string, row *runRow, digest keys.Sum, sealed []byte) error {
	if err := t.checkApprovalCapacity(row.Account(), len(sealed)); err != nil {
		return err
	}
	return t.exec(`INSERT INTO approvals (id, tenant, user_name, run_id, digest, answer, created_at, expires_at, sealed) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		id, row.Tenant, row.User, row.ID, digest[:], run.Pending, t.now.UnixMicro(), t.now.Add(run.ApprovalLifetime).UnixMicro(), sealed)
}

// FindApproval returns the approval of the call that digest identifies, or [run.ErrNoApproval].
func (s *Store) FindApproval(ctx context.Context, runID string, digest keys.Sum) (id string, resolution run.Resolution, err error) {
	return queryApproval(s.newReader(ctx), runID, digest, s.now())
}

func queryApproval(from statements, runID string, digest keys.Sum, now time.Time) (id string, resolution run.Resolution, err error) {
	err = from.queryRow(`SELECT id, answer FROM approvals WHERE run_id = ? AND digest = ? AND expires_at > ?`,
		runID, digest[:], now.UnixMicro()).Scan(&id, &resolution)
	return id, resolution, mapNoRows(err, run.ErrNoApproval)
}

const approvalColumns = `id, tenant, user_name, run_id, answer, created_at, expires_at, sealed`

func (s *Store) scanApproval(row scanner) (a run.Approval, err error) {
	var sealed []byte
	err = row.Scan(&a.ID, &a.Tenant, &a.User, &a.RunID, &a.Resolution, (*unixMicros)(&a.CreatedAt), (*unixMicros)(&a.ExpiresAt), &sealed)
	if err != nil || a.Resolution != run.Pending {
		return a, err
	}
	return a, s.unsealValue(sealed, a.ID, &a.ApprovalRequest)
}

// ListApprovals returns the pending approvals, oldest first.
func (s *Store) ListApprovals(ctx context.Context) ([]run.Approval, error) {
	return queryAll(s.newReader(ctx), s.scanApproval, `SELECT `+approvalColumns+` FROM approvals
		WHERE answer = ? AND expires_at > ? ORDER BY created_at, id`, run.Pending, s.now().UnixMicro())
}

// RecordApproverHeartbeat records that an approver is online, so that calls wait for approval.
func (s *Store) RecordApproverHeartbeat(ctx context.Context) error {
	return s.writer.submit(ctx, unsynced, func(tx *tx) error {
		return tx.exec(`UPDATE state SET watched_until = ? WHERE id = 1`, tx.now.Add(3*ApproverHeartbeatInterval).UnixMicro())
	})
}

// IsApproverOnline reports whether [Store.RecordApproverHeartbeat] was called within the last 3 *
// [ApproverHeartbeatInterval].
func (s *Store) IsApproverOnline(ctx context.Context) (bool, error) {
	return scanColumn[bool](s.newReader(ctx).queryRow(`SELECT watched_until > ? FROM `+stateRow, s.now().UnixMicro()))
}

// ListApprovalIDs returns the ids of the pending approvals, oldest first, without decrypting their
// arguments. A pending approval is immutable, so a poller can detect changes from the ids.
func (s *Store) ListApprovalIDs(ctx context.Context) ([]string, error) {
	return s.listApprovalIDs(ctx, account.ID{})
}

func (s *Store) listApprovalIDs(ctx context.Context, filter account.ID) ([]string, error) {
	return queryAll(s.newReader(ctx), scanColumn[string], `SELECT id FROM approvals
		WHERE answer = ? AND expires_at > ? AND ? IN ('', tenant) AND ? IN ('', user_name) ORDER BY created_at, id`,
		run.Pending, s.now().UnixMicro(), filter.Tenant, filter.User)
}

// ListNewApprovals returns the ids of the pending approvals that filter includes, oldest first, and those
// of the approvals whose ids are not in knownIDs.
func (s *Store) ListNewApprovals(ctx context.Context, filter account.ID, knownIDs map[string]bool) (pendingIDs []string, added []run.Approval, err error) {
	ids, err := s.listApprovalIDs(ctx, filter)
	if err != nil {
		return nil, nil, err
	}
	for _, id := range ids {
		if !knownIDs[id] {
			approval, err := s.scanApproval(s.newReader(ctx).queryRow(`SELECT `+approvalColumns+` FROM approvals WHERE id = ? AND answer = ?`, id, run.Pending))
			if errors.Is(err, sql.ErrNoRows) {
				continue // resolved since the ids were read
			} else if err != nil {
				return nil, nil, err
			}
			added = append(added, approval)
		}
		pendingIDs = append(pendingIDs, id)
	}
	return pendingIDs, added, nil
}
