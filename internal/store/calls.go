package store

import (
	"context"
	"errors"
	"time"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
)

// Errors for a decision that was not recorded.
var (
	// ErrStale means that the policy must be evaluated again.
	ErrStale = errors.New("the run, policy or approval changed during policy evaluation")
	// ErrNonceUsed means that a call's nonce was consumed before, or has expired.
	ErrNonceUsed = errors.New("the nonce was already used or has expired")
)

// Admission is a decision on a call, with its preconditions.
type Admission struct {
	Run     run.Run // the run's state at policy evaluation
	Decided audit.Decided
	Blocked *audit.Blocked // set if the call is denied
	Sync    bool
	// Observation is stored with the decision if Decided.IsObserved is set.
	Observation *run.Observation

	// AssumesNoApproval makes the decision stale if the run has an approved, unused approval.
	AssumesNoApproval bool
	// AssumesNoPendingResult makes the decision stale if [Store.HasPendingResults] is true for the run.
	AssumesNoPendingResult bool
	// Detached is stored with the decision, if it is not nil.
	Detached *DetachedDecision

	ApprovalID string // an approval that the call consumes
	Nonce      Nonce  // a nonce that the call consumes
	ActionID   string // a declared action of which the call consumes one use
	// NewActions are granted to the run. The commit fails with [run.ErrTooManyActions] if they exceed the
	// run's limits.
	NewActions []run.Action
}

// Nonce is a single-use token for the continuation of a call that required input.
type Nonce struct {
	ID      string
	Expires time.Time
}

// selectCallScope returns the locks for a change to a call's run, which adds labels to the snapshot current.
func selectCallScope(current run.Run, labels run.Labels) lockScope {
	if current.Labels.Has(labels) {
		return lockRuns
	}
	return lockStore
}

// CommitDecision records a decision and returns a reference to its event, for the later events of the call. It fails with [ErrStale] if the run's
// labels or status or the tenant's policy changed since evaluation. This optimistic concurrency check
// allows processes to share a store.
func (s *Store) CommitDecision(ctx context.Context, a *Admission) (decision int64, err error) {
	decided := audit.Encode(&a.Decided)
	var blocked []byte
	if a.Blocked != nil {
		blocked = audit.Encode(a.Blocked)
	}
	actionRows := s.newActionRows(a.Run.Tenant, a.NewActions)
	observation := s.sealObservation(a)
	commit := &change{runID: a.Run.ID, durability: durability(a.Sync), scope: lockRuns}
	if a.Detached != nil {
		commit.scope = selectCallScope(a.Run, a.Detached.Labels)
	}
	commit.apply = func(tx *tx) error {
		row, err := tx.checkPreconditions(a)
		if err != nil {
			return err
		}
		if err := tx.checkActions(a, actionRows); err != nil {
			return err
		}
		if err := tx.consumeGrants(a, row); err != nil {
			return err
		}
		decision = tx.appendRunEvent(row, 0, decided)
		if err := tx.insertObservation(row, observation); err != nil {
			return err
		}
		if blocked != nil {
			tx.appendRunEvent(row, decision, blocked)
		}
		if err := tx.insertDetachedDecision(a, row, decision); err != nil {
			return err
		}
		return tx.applyActions(a, actionRows, row, decision)
	}
	err = s.writer.submitChange(ctx, commit)
	return decision, err
}

func (t *tx) checkPreconditions(a *Admission) (*runRow, error) {
	row, err := t.loadRun(a.Run.ID)
	if _, isMissing := errors.AsType[operationError](err); isMissing {
		return nil, operationError{ErrStale}
	} else if err != nil {
		return nil, err
	}
	if err := t.restoreLabels(row, a.Run); err != nil {
		return nil, err
	}
	if row.Status != run.Running || row.Labels != a.Run.Labels || row.policyVersion > a.Decided.PolicyVersion ||
		(a.AssumesNoApproval && row.approvedUntil > t.now.UnixMicro()) || (a.AssumesNoPendingResult && row.pendingResults > 0) {
		return nil, operationError{ErrStale}
	}
	return row, nil
}

// restoreLabels is a no-op, unless a PostgreSQL failover lost a label of row that snapshot has.
func (t *tx) restoreLabels(row *runRow, snapshot run.Run) error {
	if row.Status != run.Running {
		return nil
	}
	return t.addLabels(row, snapshot.Labels, snapshot.TaintedBy)
}

// loadCall returns the run runID, and resolves decision, the reference to one of its events.
func (t *tx) loadCall(runID string, decision int64) (row *runRow, parent int64, err error) {
	if row, err = t.loadRun(runID); err != nil {
		return nil, 0, err
	}
	parent, err = t.resolveReference(row, decision)
	return row, parent, err
}

func (t *tx) consumeGrants(a *Admission, row *runRow) error {
	if a.Nonce.ID != "" {
		if a.Nonce.Expires.Before(t.now) { // the nonce's row may already be deleted, although a process with a slow clock still accepts the nonce
			return operationError{ErrNonceUsed}
		}
		added, err := t.execAndCount(`INSERT INTO spent_tickets (id, expires_at) VALUES (?, ?) ON CONFLICT DO NOTHING`,
			a.Nonce.ID, a.Nonce.Expires.UnixMicro())
		if err != nil {
			return err
		} else if added == 0 {
			return operationError{ErrNonceUsed}
		}
	}
	if a.ApprovalID != "" {
		used, err := t.execAndCount(`DELETE FROM approvals WHERE id = ? AND run_id = ? AND answer = ? AND expires_at > ?`,
			a.ApprovalID, a.Run.ID, run.Approved, t.now.UnixMicro())
		if err != nil {
			return err
		} else if used == 0 {
			return operationError{ErrStale}
		}
		return t.reloadApprovedUntil(row)
	}
	return nil
}

// RecordBlocked records that a call which awaited approval was not executed. It ignores the
// cancellation of ctx.
func (s *Store) RecordBlocked(ctx context.Context, runID string, decision int64, blocked *audit.Blocked) error {
	payload := audit.Encode(blocked)
	return s.writer.submitForRun(context.WithoutCancel(ctx), runID, unsynced, func(tx *tx) error {
		row, parent, err := tx.loadCall(runID, decision)
		if err == nil {
			tx.appendRunEvent(row, parent, payload)
		}
		return err
	})
}

// maxIndexedBytes keeps a string within the 2,700-byte limit of a PostgreSQL index entry.
const maxIndexedBytes = 1000

// Completion is the result of a forwarded call.
type Completion struct {
	Run      run.Run // the caller's latest snapshot
	Decision int64
	Executed audit.Executed

	Labels              run.Labels
	TrustedDestinations []run.Destination
	UnmatchedTrustPaths []string
	// RefundedActionID is the declared action to which the call's use is refunded.
	RefundedActionID string
	// Detached is set for the result of a detached decision, which is committed at most once.
	Detached *DetachedReport
}

// CommitResult records the result of a call, adds its labels and trusted destinations to the run, and
// returns the run. If the run has ended, the result is recorded as withheld and adds nothing. It
// ignores the cancellation of ctx, since the call was executed.
func (s *Store) CommitResult(ctx context.Context, c *Completion) (run.Run, error) {
	ctx = context.WithoutCancel(ctx)
	payload := audit.Encode(&c.Executed)
	leadingValues, values := splitLastChunk(s.hashValues(c.Run.Tenant, c.TrustedDestinations))
	if _, err := s.insertValueChunks(ctx, c.Run.ID, leadingValues, run.MaxTrustedDestinations); err != nil {
		return run.Run{}, err
	}
	commit := &change{runID: c.Run.ID, durability: durability(!c.Run.Labels.Has(c.Labels)), scope: selectCallScope(c.Run, c.Labels)}
	return s.submitRunChange(ctx, commit, func(tx *tx) (*runRow, error) {
		row, parent, err := tx.loadCall(c.Run.ID, c.Decision)
		if err != nil {
			return nil, err
		}
		if err := tx.restoreLabels(row, c.Run); err != nil {
			return nil, err
		}
		if isFirst, err := tx.markReported(c, row, parent); err != nil || !isFirst {
			return row, err
		}
		if row.Status != run.Running {
			lateResult := c.Executed
			lateResult.Labels, lateResult.Declassified = nil, ""
			if lateResult.Result != nil {
				lateResult.Outcome = audit.Withheld
			}
			tx.appendRunEvent(row, parent, audit.Encode(&lateResult))
			return row, nil
		}
		if c.RefundedActionID != "" {
			if err := tx.exec(`UPDATE grants SET remaining_uses = remaining_uses + 1 WHERE id = ?`, c.RefundedActionID); err != nil {
				return nil, err
			}
		}
		for _, path := range c.UnmatchedTrustPaths {
			if err := tx.exec(`INSERT INTO empty_vouches (run, path) VALUES (?, ?) ON CONFLICT DO NOTHING`,
				row.Number, audit.Truncate(path, maxIndexedBytes)); err != nil {
				return nil, err
			}
		}
		if _, err := tx.addTrustedHashes(row.valueSet, values, run.MaxTrustedDestinations); err != nil {
			return nil, err
		}
		return row, tx.addLabels(row, c.Labels, tx.appendRunEvent(row, parent, payload))
	})
}

// AddLabels adds labels to the run runID for content other than a tool call's result, and returns the
// run. If the run has ended, it is unchanged and its agent must not receive the content.
func (s *Store) AddLabels(ctx context.Context, runID string, decision int64, labels run.Labels, source, method string) (run.Run, error) {
	payload := audit.Encode(&audit.Labelled{Source: audit.Text(source), Method: method, Labels: labels.Names()})
	return s.changeRun(ctx, runID, synced, func(tx *tx) (*runRow, error) {
		row, parent, err := tx.loadCall(runID, decision)
		if err != nil || row.Status != run.Running || row.Labels.Has(labels) {
			return row, err
		}
		return row, tx.addLabels(row, labels, tx.appendRunEvent(row, parent, payload))
	})
}
