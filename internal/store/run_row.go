package store

import (
	"cmp"
	"database/sql"
	"errors"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/run"
)

// activeEndNumber is the end_number of a run that has not ended.
const activeEndNumber = `9223372036854775807`

const runColumns = `id, number, tenant, kind, key, status, error, labels, tainted_by, started_at, finished_at, client, workspace, user_name`

func scanRun(row scanner) (r run.Run, err error) {
	err = row.Scan(&r.ID, &r.Number, &r.Tenant, &r.Kind, &r.Key, &r.Status, &r.Error, &r.Labels, &r.TaintedBy,
		(*unixMicros)(&r.StartedAt), (*unixMicros)(&r.FinishedAt), &r.Client, &r.Workspace, &r.User)
	return r, mapNoRows(err, run.ErrNotFound)
}

// runRow is a transaction's mutable copy of a run.
type runRow struct {
	run.Run
	seq            int64 // the sequence number of the run's next event
	valueSet       int64
	policyVersion  int64 // the version of the tenant's stored policy, or -1
	approvedUntil  int64 // the latest expiry of the run's approved approvals
	pendingResults int64 // the unreported detached decisions whose results may taint the run
	dirty          bool  // the run has events in this transaction
}

// loadRun returns the transaction's single copy of the run id, and loads it if necessary.
func (t *tx) loadRun(id string) (*runRow, error) {
	t.touchedRunIDs = append(t.touchedRunIDs, id)
	row := t.runs[id]
	if row == nil {
		row = new(runRow)
		if err := row.scan(t.queryRow(selectRunRow, id)); err != nil {
			return nil, err
		}
		t.runs[id] = row
	}
	if row.ID == "" {
		return nil, operationError{run.ErrNotFound}
	}
	return row, nil
}

// prefetchRun queues a read of the run with the given id for the next database round trip.
func (t *tx) prefetchRun(id string) error {
	if t.runs[id] != nil {
		return nil
	}
	row := new(runRow)
	t.runs[id], t.touchedRunIDs = row, append(t.touchedRunIDs, id)
	return t.deferQuery(row.scan, selectRunRow, id)
}

const approvedUntilSQL = `COALESCE((SELECT max(expires_at) FROM approvals WHERE run_id = runs.id AND answer = '` + string(run.Approved) + `'), 0)`

// reloadApprovedUntil recomputes row.approvedUntil after one of the run's approvals was deleted.
func (t *tx) reloadApprovedUntil(row *runRow) error {
	return t.queryRow(`SELECT `+approvedUntilSQL+` FROM runs WHERE number = ?`, row.Number).Scan(&row.approvedUntil)
}

const selectRunRow = `SELECT ` + runColumns + `, seq, value_set, pending_results, ` + approvedUntilSQL + `,
	COALESCE((SELECT version FROM policies WHERE policies.tenant = runs.tenant), -1) FROM runs WHERE id = ?`

func (r *runRow) scan(row scanner) (err error) {
	r.Run, err = scanRun(extraColumnScanner{row, []any{&r.seq, &r.valueSet, &r.pendingResults, &r.approvedUntil, &r.policyVersion}})
	if errors.Is(err, run.ErrNotFound) {
		return nil
	}
	return err
}

// extraColumnScanner is a scanner that appends its own targets to the arguments of Scan.
type extraColumnScanner struct {
	scanner
	more []any
}

func (w extraColumnScanner) Scan(into ...any) error {
	return w.scanner.Scan(append(into, w.more...)...)
}

// findNewestRun returns the newest run of owner with the given kind and key, or nil.
func (t *tx) findNewestRun(owner account.ID, kind run.Kind, key string) (*runRow, error) {
	id, err := scanColumn[string](t.queryRow(`SELECT id FROM runs WHERE tenant = ? AND user_name = ? AND kind = ? AND key = ?
		ORDER BY number DESC LIMIT 1`, owner.Tenant, owner.User, kind, key))
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return t.loadRun(id)
}

// releaseRun keeps the run id in the writer's cache if it is active. Otherwise it saves and evicts the
// run.
func (t *tx) releaseRun(id string) error {
	row := t.runs[id]
	if row == nil {
		return nil
	}
	if t.cache != nil && row.Status == run.Running {
		row.dirty = false
		return nil
	}
	delete(t.runs, id)
	if row.ID == "" || (!row.dirty && t.cache == nil) {
		return nil
	}
	return t.exec(`UPDATE runs SET seq = ?, used_at = ? WHERE number = ?`, row.seq, t.now.UnixMicro(), row.Number)
}

// addLabels adds labels to row, and sets row.TaintedBy to eventID if the run becomes tainted.
func (t *tx) addLabels(row *runRow, labels run.Labels, eventID int64) error {
	if row.Labels.Has(labels) {
		return nil
	}
	if labels.IsTainted() && !row.Labels.IsTainted() {
		row.TaintedBy = eventID
	}
	row.Labels |= labels
	return t.exec(`UPDATE runs SET labels = ?, tainted_by = ? WHERE number = ?`, int64(row.Labels), row.TaintedBy, row.Number)
}

// startRun inserts a run with the labels of the default run of owner, so that a new run cannot drop
// taint. If valueSet is 0, the run gets a new value set.
func (t *tx) startRun(owner account.ID, kind run.Kind, key string, valueSet int64) (*runRow, error) {
	defaultRun, err := t.findDefaultRun(owner)
	if err != nil {
		return nil, err
	}
	labels, taintedBy := run.User, int64(0)
	if defaultRun != nil && defaultRun.Status == run.Running {
		labels, taintedBy = defaultRun.getInheritableLabels(), defaultRun.TaintedBy
	}
	number, err := t.incrementCounter("runs_started")
	if err != nil {
		return nil, err
	}
	id, now := run.NewID(), t.now.UnixMicro()
	err = t.exec(`INSERT INTO runs (number, id, tenant, user_name, kind, key, status, labels, tainted_by, value_set, started_at, used_at)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		number, id, owner.Tenant, owner.User, kind, key, run.Running, int64(labels), taintedBy, cmp.Or(valueSet, number), now, now)
	if err != nil {
		return nil, err
	}
	return t.loadRun(id)
}

// endRun ends a run and deletes its sessions, grants, detached decisions and approvals. If cause is
// not empty, the run's status is failed.
func (t *tx) endRun(row *runRow, cause string) error {
	row.Status, row.Error, row.FinishedAt = run.Completed, cause, t.now
	if cause != "" {
		row.Status = run.Failed
	}
	number, err := t.incrementCounter("runs_ended")
	if err != nil {
		return err
	}
	err = t.exec(`UPDATE runs SET status = ?, error = ?, finished_at = ?, end_number = ?, opener = NULL WHERE number = ?`,
		row.Status, row.Error, t.now.UnixMicro(), number, row.Number)
	if err != nil {
		return err
	}
	// The run's token becomes invalid, so no client could close the sessions that it opened.
	if err := t.exec(`DELETE FROM sessions WHERE owner = ?`, row.ID); err != nil {
		return err
	}
	if err := t.exec(`DELETE FROM grants WHERE tenant = ? AND run_id = ?`, row.Tenant, row.ID); err != nil {
		return err
	}
	if err := t.exec(`DELETE FROM detached_decisions WHERE run_id = ?`, row.ID); err != nil {
		return err
	}
	return t.closeApprovals(outcomeCancelled, `run_id = ?`, row.ID)
}
