package store

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/engine/run"
)

// ApprovalResponse is an approver's response to an approval.
type ApprovalResponse struct {
	Resolution run.Resolution
	Choice     run.Choice
	// Remember grants an approved call's targets with scope "always". It cannot be combined with Choice.
	Remember bool
	By       run.Approver // the role that the approval must permit
	// Subject and IsSignedIn complete the [run.Resolver] of a named user.
	Subject    account.ID
	IsSignedIn bool
	// Actor and Comment are recorded in the audit event.
	Actor   audit.Actor
	Comment string
}

func (r ApprovalResponse) getResolver() run.Resolver {
	return run.Resolver{Role: r.By, Subject: r.Subject, IsSignedIn: r.IsSignedIn}
}

// listCoverages returns the scope and the coverages of the grants that r creates for approval.
func (r ApprovalResponse) listCoverages(approval run.Approval) (scope run.GrantScope, width run.Width, coverages []run.Coverage, err error) {
	switch {
	case r.Resolution != run.Approved:
		return "", "", nil, nil
	case r.Remember && r.Choice != run.Choice{}:
		return "", "", nil, fmt.Errorf("%w: remember cannot be combined with a scope or width", run.ErrInvalidChoice)
	case r.By == run.Client && (r.Remember || r.Choice.Scope == run.GrantAlways):
		return "", "", nil, fmt.Errorf("%w: only the operator can choose scope always", run.ErrInvalidChoice)
	case r.Remember:
		return run.GrantAlways, run.WidthValues, toExactCoverages(approval.Targets), nil
	}
	option, err := approval.FindOption(r.Choice)
	if option == nil {
		return run.GrantOnce, "", nil, err
	}
	// An agent can cause "tool" to be the narrowest width offered, for example by adding recipients to its
	// call.
	if r.By != run.Client && r.Choice.Width == "" && option.Width == run.WidthTool && len(approval.UntrustedDestinations) > 0 {
		return "", "", nil, fmt.Errorf("%w: this call offers only the width tool, which allows any destination and must be chosen explicitly", run.ErrInvalidChoice)
	}
	return r.Choice.Scope, option.Width, option.Covers, nil
}

func toExactCoverages(destinations []run.Destination) (coverages []run.Coverage) {
	for _, value := range destinations {
		coverages = append(coverages, run.Coverage{Width: run.WidthValues, Destination: value})
	}
	return coverages
}

// ResolveApproval resolves the pending approval id, creates the grants that response chooses,
// records an audit event and returns the approval. It then closes the other pending approvals
// that the grants cover. It may fail with [run.ErrInvalidChoice] or [run.ErrTooManyGrants].
func (s *Store) ResolveApproval(ctx context.Context, id string, response ApprovalResponse) (approval run.Approval, err error) {
	var event audit.ApprovalResolved
	err = s.writer.submit(ctx, synced, func(tx *tx) error {
		var err error
		approval, err = s.scanApproval(tx.queryRow(`SELECT `+approvalColumns+` FROM approvals WHERE id = ? AND expires_at > ?`, id, tx.now.UnixMicro()))
		switch {
		case err != nil:
			return mapNoRows(err, operationError{run.ErrNoApproval})
		case !response.getResolver().CanRead(approval):
			return operationError{run.ErrNoApproval}
		case approval.Resolution != run.Pending:
			return operationError{run.ErrAlreadyResolved}
		}
		if approval.HasWaitingCall, err = tx.hasWaitingCall(id); err != nil {
			return err
		}
		event, err = s.applyResponse(tx, approval, response)
		return err
	})
	if err != nil {
		return approval, err
	}
	approval.Resolution, approval.ResolvedBy, approval.Comment = response.Resolution, response.Actor.By, response.Comment
	if len(event.GrantIDs) > 0 {
		err = s.closeCoveredApprovals(context.WithoutCancel(ctx), approval.Account(), response.Actor)
	}
	return approval, err
}

// applyResponse resolves the pending approval with response, and returns the audit event that it
// appended.
func (s *Store) applyResponse(tx *tx, approval run.Approval, response ApprovalResponse) (event audit.ApprovalResolved, err error) {
	scope, width, coverages, err := response.listCoverages(approval)
	if err := errors.Join(response.getResolver().CheckResolution(approval, response.Resolution), err); err != nil {
		return event, operationError{err}
	}
	row, err := tx.loadRun(approval.RunID)
	if err != nil {
		return event, err
	}
	event = audit.ApprovalResolved{
		ID: approval.ID, Tool: audit.Text(approval.Tool), Actor: response.Actor, Outcome: string(response.Resolution),
		Scope: string(scope), Width: string(width), Comment: response.Comment,
	}
	grantRunID := row.ID
	if scope == run.GrantAlways {
		grantRunID, event.Remembered = "", len(coverages)
	}
	grantIDs, err := s.addApprovedGrants(tx, row.Account(), grantRunID, response.Actor.By, coverages)
	if err != nil {
		return event, err
	}
	event.GrantIDs = audit.TruncateIDs(grantIDs)
	tx.appendRunEvent(row, 0, audit.Encode(&event))
	if response.Resolution == run.Approved {
		row.approvedUntil = max(row.approvedUntil, approval.ExpiresAt.UnixMicro())
	}
	hashes := []byte{} // NULL would mean that the targets are unknown
	for _, coverage := range append(toExactCoverages(approval.Targets), coverages...) {
		hashes = append(hashes, s.hashCoverage(row.Tenant, coverage)...)
	}
	// The digest suffices to match the call, so the tool's name replaces the encrypted arguments.
	sealed := s.sealValue(grantContent{Destination: run.NewToolCoverage(run.WidthCall, approval.Tool).Destination}, approval.ID)
	return event, tx.exec(`UPDATE approvals SET answer = ?, resolved_by = ?, sealed = ?, target_hashes = ? WHERE id = ?`,
		response.Resolution, response.Actor.By, sealed, hashes, approval.ID)
}

// closeCoveredApprovals deletes the pending approvals of owner that existing grants cover. A call
// that waits for a deleted approval is then evaluated again.
func (s *Store) closeCoveredApprovals(ctx context.Context, owner account.ID, actor audit.Actor) error {
	approvals, err := queryAll(s.newReader(ctx), s.scanApproval, `SELECT `+approvalColumns+` FROM approvals WHERE tenant = ? AND user_name = ? AND answer = ?`, owner.Tenant, owner.User, run.Pending)
	if err != nil {
		return err
	}
	for _, approval := range approvals {
		isCovered, err := s.isCovered(ctx, approval)
		if err == nil && isCovered {
			err = s.writer.submit(ctx, unsynced, func(tx *tx) error { return tx.closeCoveredApproval(approval, actor) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isCovered reports whether existing grants include everything that one of approval's options would grant.
func (s *Store) isCovered(ctx context.Context, approval run.Approval) (bool, error) {
	for _, option := range approval.GrantOptions {
		isCovered := true
		for _, coverage := range option.Covers {
			sufficient := []run.Coverage{coverage}
			if coverage.Width == run.WidthValues {
				sufficient = destination.ListCoverages(coverage.Destination)
			}
			id, err := s.FindApprovedGrant(ctx, approval.Account(), approval.RunID, sufficient)
			if err != nil {
				return false, err
			}
			isCovered = isCovered && id != ""
		}
		if isCovered {
			return true, nil
		}
	}
	return false, nil
}

func (t *tx) closeCoveredApproval(approval run.Approval, actor audit.Actor) error {
	runID, err := scanColumn[string](t.queryRow(`DELETE FROM approvals WHERE id = ? AND answer = ? RETURNING run_id`, approval.ID, run.Pending))
	if errors.Is(err, sql.ErrNoRows) {
		return nil // the approval was resolved concurrently
	} else if err != nil {
		return err
	}
	row, err := t.loadRun(runID)
	if err == nil {
		t.appendRunEvent(row, 0, audit.Encode(&audit.ApprovalResolved{ID: approval.ID, Tool: audit.Text(approval.Tool), Actor: actor, Outcome: "covered"}))
	}
	return err
}

// withdrawApprovals deletes the unused approvals of owner whose targets or grants include valueHash or are unknown.
func (t *tx) withdrawApprovals(owner account.ID, valueHash []byte) error {
	type approval struct {
		id, runID      string
		targetsUnknown bool
		targetHashes   []byte
	}
	approvals, err := queryAll(t, func(row scanner) (a approval, err error) {
		err = row.Scan(&a.id, &a.runID, &a.targetsUnknown, &a.targetHashes)
		return a, err
	}, `SELECT id, run_id, target_hashes IS NULL, target_hashes FROM approvals WHERE tenant = ? AND user_name = ? AND answer = ?`, owner.Tenant, owner.User, run.Approved)
	if err != nil {
		return err
	}
	for _, a := range approvals {
		if !a.targetsUnknown && !bytes.Contains(a.targetHashes, valueHash) {
			continue
		}
		row, err := t.loadRun(a.runID)
		if err != nil {
			return err
		}
		if err := t.exec(`DELETE FROM approvals WHERE id = ?`, a.id); err != nil {
			return err
		}
		if err := t.reloadApprovedUntil(row); err != nil {
			return err
		}
	}
	return nil
}
