package store

import (
	"context"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
)

// ListActions returns the declared actions of target for tool that have uses left, oldest first.
func (s *Store) ListActions(ctx context.Context, target run.Run, tool string) ([]run.Action, error) {
	return s.queryActions(ctx, target, tool, `remaining_uses > ?`, 0)
}

// ListActionsByID returns the declared action id of target for tool, even if it has no uses left.
// The result is empty if the action has been revoked.
func (s *Store) ListActionsByID(ctx context.Context, target run.Run, tool, id string) ([]run.Action, error) {
	return s.queryActions(ctx, target, tool, `id = ?`, id)
}

// queryActions returns the actions that satisfy condition, whose only placeholder is bound to parameter.
func (s *Store) queryActions(ctx context.Context, target run.Run, tool, condition string, parameter any) ([]run.Action, error) {
	scanAction := func(row scanner) (run.Action, error) {
		action := run.Action{Tool: tool}
		var sealed []byte
		if err := row.Scan(&action.GrantID, &action.MaxCalls, &sealed); err != nil {
			return action, err
		}
		var content grantContent
		err := s.unsealValue(sealed, action.GrantID, &content)
		action.Arguments = content.Arguments
		return action, err
	}
	return queryAll(s.newReader(ctx), scanAction, `SELECT id, remaining_uses, sealed FROM grants
		WHERE tenant = ? AND run_id = ? AND hash = ? AND `+condition+` ORDER BY created_at, id`,
		target.Tenant, target.ID, s.hashCoverage(target.Tenant, run.NewToolCoverage(run.WidthAction, tool)), parameter)
}

func (s *Store) newActionRows(tenant string, actions []run.Action) (rows []grantRow) {
	for _, action := range actions {
		row := s.newGrantRow(tenant, run.NewToolCoverage(run.WidthAction, action.Tool), action.Arguments)
		row.remainingUses = action.MaxCalls
		rows = append(rows, row)
	}
	return rows
}

// checkActions returns [ErrStale] if the action a.ActionID has no remaining uses, and
// [run.ErrTooManyActions] if newRows would exceed the run's action limits. It makes no change that
// needs a rollback if the operation fails.
func (t *tx) checkActions(a *Admission, newRows []grantRow) error {
	if a.ActionID != "" {
		_, err := scanColumn[int](t.queryRow(`SELECT 1 FROM grants WHERE id = ? AND remaining_uses > 0`, a.ActionID))
		if err != nil {
			return mapNoRows(err, operationError{ErrStale})
		}
	}
	if len(newRows) == 0 {
		return nil
	}
	// An exhausted action is deleted only here, since its last call may fail and refund the use.
	if err := t.exec(`DELETE FROM grants WHERE tenant = ? AND run_id = ? AND remaining_uses = 0`, a.Run.Tenant, a.Run.ID); err != nil {
		return err
	}
	var count, size int
	err := t.queryRow(`SELECT count(*), COALESCE(sum(length(sealed)), 0) FROM grants WHERE tenant = ? AND run_id = ? AND width = ?`,
		a.Run.Tenant, a.Run.ID, string(run.WidthAction)).Scan(&count, &size)
	for _, row := range newRows {
		size += len(row.sealed)
	}
	if err == nil && (count+len(newRows) > run.MaxActions || size > run.MaxActionBytes) {
		return operationError{run.ErrTooManyActions}
	}
	return err
}

// applyActions consumes one use of the action a.ActionID if that is set. Otherwise it inserts newRows
// as grants of the run row, and records an audit event whose parent is decisionID.
func (t *tx) applyActions(a *Admission, newRows []grantRow, row *runRow, decisionID int64) error {
	if a.ActionID != "" {
		return t.exec(`UPDATE grants SET remaining_uses = remaining_uses - 1 WHERE id = ?`, a.ActionID)
	}
	if len(newRows) == 0 {
		return nil
	}
	grantedBy := "agent"
	if a.ApprovalID != "" {
		grantedBy = "approval " + a.ApprovalID
	}
	ids, err := t.insertGrants(row.Account(), row.ID, grantedBy, newRows)
	if err == nil {
		t.appendRunEvent(row, decisionID, audit.Encode(&audit.GrantCreated{
			Actor: audit.Actor{By: grantedBy}, Source: string(run.SourceIntent), Count: len(ids), GrantIDs: audit.TruncateIDs(ids),
		}))
	}
	return err
}
