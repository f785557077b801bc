package store

import (
	"context"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/run"
)

// Before app.user_claim was set, a tenant's users worked in the runs of the tenant's own account. Their
// agents keep their context when they move to runs of their own, so those runs inherit the labels.

// findDefaultRun returns the default run whose labels a new run of owner inherits, or nil. For a user
// who has never had a default run, that is the tenant's.
func (t *tx) findDefaultRun(owner account.ID) (*runRow, error) {
	row, err := t.findNewestRun(owner, run.KindDefault, "")
	if err == nil && row == nil && owner.User != "" {
		return t.findNewestRun(account.ID{Tenant: owner.Tenant}, run.KindDefault, "")
	}
	return row, err
}

// inheritSharedSessionLabels adds to row, a new session run, the labels of its tenant's active session
// runs that have no user. Their clients must reconnect, and which session was whose is unknown.
func (t *tx) inheritSharedSessionLabels(row *runRow) error {
	if row.User == "" {
		return nil
	}
	ids, err := queryAll(t, scanColumn[string], `SELECT min(id) FROM runs
		WHERE end_number = `+activeEndNumber+` AND kind = ? AND tenant = ? AND user_name = '' GROUP BY labels`, run.KindSession, row.Tenant)
	if err != nil {
		return err
	}
	for _, id := range ids {
		shared, err := t.loadRun(id)
		if err != nil {
			return err
		}
		if err := t.addLabels(row, shared.getInheritableLabels(), shared.TaintedBy); err != nil {
			return err
		}
	}
	return nil
}

// listSharedConversationRuns returns the runs without a user that have the tenant and key of task. It
// returns nil if task has no user.
func (t *tx) listSharedConversationRuns(task Task) ([]*runRow, error) {
	if task.User == "" {
		return nil, nil
	}
	return t.listConversationRuns(account.ID{Tenant: task.Tenant}, task.Key)
}

// saveOpenerAttributes stores attributes with row, until that run ends.
func (s *Store) saveOpenerAttributes(tx *tx, row *runRow, attributes account.Attributes) error {
	if attributes.Groups == nil && !attributes.Claims.Exists() {
		return nil
	}
	return tx.exec(`UPDATE runs SET opener = ? WHERE number = ?`, s.sealValue(attributes, row.ID), row.Number)
}

// GetOpenerAttributes returns the [Task.Attributes] of the run runID. It fails with [run.ErrNotFound]
// unless that run is active.
func (s *Store) GetOpenerAttributes(ctx context.Context, runID string) (attributes account.Attributes, err error) {
	sealed, err := scanColumn[[]byte](s.newReader(ctx).queryRow(`SELECT opener FROM runs WHERE id = ? AND status = ?`, runID, run.Running))
	if err != nil || len(sealed) == 0 {
		return attributes, mapNoRows(err, run.ErrNotFound)
	}
	err = s.unsealValue(sealed, runID, &attributes)
	return attributes, err
}
