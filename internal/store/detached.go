package store

import (
	"bytes"
	"context"
	"errors"
	"math"
	"time"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/keys"
)

const (
	// maxEventsBeforeReport is the number of later events in a run after which a detached decision is deleted.
	maxEventsBeforeReport = 10_000
	// reportedDecisionLifetime is how long a report can be repeated.
	reportedDecisionLifetime = time.Hour
)

// Errors returned for the report of a detached decision.
var (
	ErrNoDecision      = errors.New("no such decision; it was not allowed, it has expired, or its run has ended")
	ErrAlreadyReported = errors.New("a different result has already been reported for this decision")
)

// DetachedDecision is a decision whose result any process may report.
type DetachedDecision struct {
	ID     string
	CallID string // the client's id of the call; may be empty
	// Labels are added to the run together with the decision.
	Labels run.Labels
	// IsPending means that the result may taint the run, although Labels does not.
	IsPending bool
	// Sealed is the result of [Store.SealDecisionState].
	Sealed []byte
}

// DetachedReport identifies the detached decision that a [Completion] belongs to.
type DetachedReport struct {
	DecisionID string
	ResultHash keys.Sum
	// ApprovalDigest identifies the approval that the client's own prompt has replaced, if any.
	ApprovalDigest []byte
}

// SealDecisionState encrypts state, which [Store.LoadDetachedDecision] decodes as JSON.
func (s *Store) SealDecisionState(decisionID string, state any) []byte {
	return s.sealValue(state, decisionID)
}

func hashCallID(ring *keys.Ring, scope, callID string) []byte {
	sum := ring.Value.Sum([]byte(scope), []byte("call id"), []byte(callID), nil, nil)
	return sum[:hashedValueBytes]
}

// insertDetachedDecision stores a.Detached, if it is set, for the decision event eventID of the run row.
func (t *tx) insertDetachedDecision(a *Admission, row *runRow, eventID int64) error {
	decision := a.Detached
	if decision == nil {
		return nil
	}
	if err := t.exec(`DELETE FROM detached_decisions WHERE run_id = ? AND seq < ?`, row.ID, row.seq-maxEventsBeforeReport); err != nil {
		return err
	}
	var pendingCount int64
	if decision.IsPending {
		pendingCount = 1
	}
	err := t.exec(`INSERT INTO detached_decisions (id, run_id, seq, event_id, call_hash, is_pending, result_hash, expires_at, sealed)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`, decision.ID, row.ID, row.seq-1, eventID, hashCallID(t.keys, row.ID, decision.CallID),
		pendingCount, []byte{}, int64(math.MaxInt64), decision.Sealed)
	if err != nil {
		return err
	}
	if err := t.addPendingResults(row, pendingCount); err != nil || row.Labels.Has(decision.Labels) {
		return err
	}
	labelled := audit.Labelled{Source: a.Decided.Tool, Method: "authorize", Labels: decision.Labels.Names()}
	return t.addLabels(row, decision.Labels, t.appendRunEvent(row, eventID, audit.Encode(&labelled)))
}

func (t *tx) addPendingResults(row *runRow, count int64) error {
	if count == 0 {
		return nil
	}
	row.pendingResults += count
	return t.exec(`UPDATE runs SET pending_results = ? WHERE number = ?`, row.pendingResults, row.Number)
}

// getInheritableLabels returns the labels that a run which continues r starts with.
func (r *runRow) getInheritableLabels() run.Labels {
	if r.pendingResults > 0 {
		return r.Labels | run.Untrusted
	}
	return r.Labels
}

// HasPendingResults reports whether the run runID has an unreported decision with
// [DetachedDecision.IsPending] set.
func (s *Store) HasPendingResults(ctx context.Context, runID string) (bool, error) {
	hasPending, err := scanColumn[bool](s.newReader(ctx).queryRow(`SELECT pending_results > 0 FROM runs WHERE id = ?`, runID))
	return hasPending, mapNoRows(err, nil)
}

// LoadDetachedDecision decodes the sealed state of decisionID into state, and returns the ids of the
// decision's run and event. It fails with [ErrNoDecision].
func (s *Store) LoadDetachedDecision(ctx context.Context, decisionID string, state any) (runID string, eventID int64, err error) {
	var sealed []byte
	err = s.newReader(ctx).queryRow(`SELECT run_id, event_id, sealed FROM detached_decisions WHERE id = ?`, decisionID).Scan(&runID, &eventID, &sealed)
	if err != nil {
		return "", 0, mapNoRows(err, ErrNoDecision)
	}
	return runID, eventID, s.unsealValue(sealed, decisionID, state)
}

// FindDetachedDecision returns the id of the newest decision on callID in the run runID, preferring
// unreported decisions. It fails with [ErrNoDecision].
func (s *Store) FindDetachedDecision(ctx context.Context, runID, callID string) (string, error) {
	id, err := scanColumn[string](s.newReader(ctx).queryRow(`SELECT id FROM detached_decisions WHERE call_hash = ?
		ORDER BY length(result_hash), seq DESC LIMIT 1`, hashCallID(s.keys, runID, callID)))
	return id, mapNoRows(err, ErrNoDecision)
}

// markReported records that the result of c.Detached has been reported. isFirst is false if the same
// result was reported before, and true if c.Detached is nil.
func (t *tx) markReported(c *Completion, row *runRow, parent int64) (isFirst bool, err error) {
	report := c.Detached
	if report == nil {
		return true, nil
	}
	var pendingCount int64
	var storedHash []byte
	err = t.queryRow(`SELECT is_pending, result_hash FROM detached_decisions WHERE id = ?`, report.DecisionID).Scan(&pendingCount, &storedHash)
	switch {
	case err != nil:
		return false, mapNoRows(err, operationError{ErrNoDecision})
	case bytes.Equal(storedHash, report.ResultHash[:]):
		return false, nil
	case len(storedHash) > 0:
		return false, operationError{ErrAlreadyReported}
	}
	err = t.exec(`UPDATE detached_decisions SET result_hash = ?, expires_at = ? WHERE id = ?`,
		report.ResultHash[:], t.now.Add(reportedDecisionLifetime).UnixMicro(), report.DecisionID)
	if err != nil {
		return false, err
	}
	if err := t.addPendingResults(row, -pendingCount); err != nil || len(report.ApprovalDigest) == 0 {
		return true, err
	}
	approvalID, err := scanColumn[string](t.queryRow(`DELETE FROM approvals WHERE run_id = ? AND digest = ? RETURNING id`, row.ID, report.ApprovalDigest))
	if err != nil {
		return true, mapNoRows(err, nil)
	}
	t.appendRunEvent(row, parent, audit.Encode(&audit.ApprovalResolved{ID: approvalID, Actor: audit.ClientFormActor(), Outcome: "approved"}))
	return true, t.reloadApprovedUntil(row)
}
