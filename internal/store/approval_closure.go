package store

import (
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
)

// The outcomes of a pending approval that no approver resolved.
const (
	outcomeExpired   = "expired"
	outcomeCancelled = "cancelled" // its run ended
)

// closeApprovals deletes the approvals that the SQL condition selects with args, and appends an event
// with outcome for each that was pending.
func (t *tx) closeApprovals(outcome, condition string, args ...any) error {
	type closedApproval struct {
		runID      string
		resolution run.Resolution
		event      audit.ApprovalResolved
	}
	closed, err := queryAll(t, func(row scanner) (approval closedApproval, err error) {
		var sealed []byte
		var request run.ApprovalRequest
		if err := row.Scan(&approval.event.ID, &approval.runID, &approval.resolution, &sealed); err != nil {
			return approval, err
		}
		_ = unsealJSON(t.keys, sealed, approval.event.ID, &request) // an altered row is closed without its tool's name
		approval.event.Tool, approval.event.Actor, approval.event.Outcome = audit.Text(request.Tool), audit.Actor{By: "sentinel"}, outcome
		return approval, nil
	}, `DELETE FROM approvals WHERE `+condition+` RETURNING id, run_id, answer, sealed`, args...)
	if err != nil {
		return err
	}
	for _, approval := range closed {
		if approval.resolution != run.Pending {
			continue
		}
		row, err := t.loadRun(approval.runID)
		if err != nil {
			return err
		}
		t.appendRunEvent(row, 0, audit.Encode(&approval.event))
	}
	return nil
}
