package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"math"
	"slices"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// unlimitedUses is the value of grants.remaining_uses for a grant with no limit on uses.
const unlimitedUses = -1

// grantContent is the encrypted part of a row of grants.
type grantContent struct {
	run.Destination
	Arguments rawjson.Value `json:"arguments,omitzero"`
	Server    string        `json:"server,omitzero"`
}

// grantRow is a row of the grants table that is ready to insert. Rows are built outside the
// transaction, since the transaction blocks all other writes.
type grantRow struct {
	id            string
	width         run.Width
	hash          []byte
	remainingUses int64
	sealed        []byte
	tokenHashes   []byte
}

func (s *Store) newGrantRow(tenant string, coverage run.Coverage, arguments rawjson.Value) grantRow {
	id := newShortID()
	return grantRow{
		id: id, width: coverage.Width, hash: s.hashCoverage(tenant, coverage), remainingUses: unlimitedUses,
		sealed: s.sealValue(grantContent{coverage.Destination, arguments, coverage.Server}, id), tokenHashes: []byte{},
	}
}

// hashCoverage returns the grants.hash value for coverage. For an exact destination the result equals
// [Store.hashValue], as in rows written by store format 1.
func (s *Store) hashCoverage(tenant string, coverage run.Coverage) []byte {
	if coverage.Width == run.WidthValues {
		return s.hashValue(tenant, coverage.Destination)
	}
	sum := s.keys.Value.Sum([]byte(tenant), []byte(coverage.Kind), []byte(coverage.Text), []byte(coverage.Width))
	if coverage.Server != "" {
		sum = s.keys.Value.Sum(sum[:], []byte(coverage.Server))
	}
	return sum[:hashedValueBytes]
}

// checkGrantCapacity returns [run.ErrTooManyGrants] if addedCount more grants would exceed the limit
// of the run runID, or of owner if runID is empty.
func (t *tx) checkGrantCapacity(owner account.ID, runID string, addedCount int) error {
	count, err := scanColumn[int](t.queryRow(`SELECT count(*) FROM grants WHERE tenant = ? AND user_name = ? AND run_id = ?`, owner.Tenant, owner.User, runID))
	if err == nil && count+addedCount > run.MaxGrants {
		return operationError{run.ErrTooManyGrants}
	}
	return err
}

// insertGrants inserts rows as grants of the run runID, or of owner if runID is empty, and returns
// their ids.
func (t *tx) insertGrants(owner account.ID, runID, grantedBy string, rows []grantRow) (ids []string, err error) {
	for i, row := range rows {
		// The created_at offset preserves the order in which the actions were declared.
		err := t.exec(`INSERT INTO grants (id, tenant, user_name, run_id, width, hash, granted_by, remaining_uses, created_at, sealed, token_hashes)
			VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
			row.id, owner.Tenant, owner.User, runID, string(row.width), row.hash, grantedBy, row.remainingUses, t.now.UnixMicro()+int64(i), row.sealed, row.tokenHashes)
		if err != nil {
			return nil, err
		}
		ids = append(ids, row.id)
	}
	return ids, nil
}

// addApprovedGrants creates a grant for each element of coverages that the run runID, or owner if
// runID is empty, does not have yet. It returns the ids of the new grants.
func (s *Store) addApprovedGrants(tx *tx, owner account.ID, runID, grantedBy string, coverages []run.Coverage) ([]string, error) {
	var rows []grantRow
	for _, coverage := range coverages {
		row := s.newGrantRow(owner.Tenant, coverage, rawjson.Value{})
		_, err := scanColumn[int](tx.queryRow(`SELECT 1 FROM grants WHERE tenant = ? AND user_name = ? AND run_id = ? AND hash = ?`, owner.Tenant, owner.User, runID, row.hash))
		if errors.Is(err, sql.ErrNoRows) {
			rows = append(rows, row)
		} else if err != nil {
			return nil, err
		}
	}
	if len(rows) == 0 {
		return nil, nil
	}
	if err := tx.checkGrantCapacity(owner, runID, len(rows)); err != nil {
		return nil, err
	}
	return tx.insertGrants(owner, runID, grantedBy, rows)
}

var findGrantSQL = `SELECT id FROM grants WHERE tenant = ? AND user_name = ? AND run_id IN ('', ?) AND hash IN ` +
	formatInList(destination.MaxCoverages) + ` LIMIT 1`

// FindApprovedGrant returns the id of a grant of the run or its owner that has one of coverages,
// or "". coverages has from 1 to [destination.MaxCoverages] elements.
func (s *Store) FindApprovedGrant(ctx context.Context, owner account.ID, runID string, coverages []run.Coverage) (string, error) {
	hashes := make([]any, len(coverages))
	for i, coverage := range coverages {
		hashes[i] = s.hashCoverage(owner.Tenant, coverage)
	}
	args := appendPadded([]any{owner.Tenant, owner.User, runID}, hashes, destination.MaxCoverages)
	id, err := scanColumn[string](s.newReader(ctx).queryRow(findGrantSQL, args...))
	return id, mapNoRows(err, nil)
}

// GrantQuery selects grants. An empty field applies no filter.
type GrantQuery struct {
	Tenant, User string
	RunID        string // if set, excludes the grants with scope "always"
	Scope        run.GrantScope
	// Before restricts the result to grants older than this cursor.
	Before *GrantCursor
	// Limit selects the newest Limit grants.
	Limit int
}

// GrantCursor is a position in the order of [Store.ListGrants].
type GrantCursor struct {
	CreatedAtMicros int64
	ID              string
}

// ListGrants returns the grants that a call can still use, unused approvals included, oldest first.
func (s *Store) ListGrants(ctx context.Context, query GrantQuery) ([]run.Grant, error) {
	before, limit := cmp.Or(query.Before, &GrantCursor{CreatedAtMicros: math.MaxInt64}), cmp.Or(query.Limit, math.MaxInt32)
	var where conditions
	where.addFilter(`tenant = ?`, query.Tenant)
	where.addUserFilter(query.User)
	where.addFilter(`run_id = ?`, query.RunID)
	where.addCondition(`(created_at, id) < (?, ?)`, before.CreatedAtMicros, before.ID)
	selection, args := where.text+` ORDER BY created_at DESC, id DESC LIMIT ?`, slices.Concat(where.args, []any{limit})
	scopeCondition := map[run.GrantScope]string{run.GrantOnce: ` AND FALSE`, run.GrantRun: ` AND run_id <> ''`, run.GrantAlways: ` AND run_id = ''`}[query.Scope]
	reader := s.newReader(ctx)
	grants, err := queryAll(reader, s.scanGrant, `SELECT id, tenant, user_name, run_id, width, granted_by, remaining_uses, created_at, sealed
		FROM grants WHERE remaining_uses <> 0`+scopeCondition+selection, args...)
	if err != nil {
		return nil, err
	}
	approvals, err := queryAll(reader, s.scanGrant, `SELECT id, tenant, user_name, run_id, '`+string(run.WidthCall)+`', resolved_by, 1, created_at, sealed
		FROM approvals WHERE answer = ? AND expires_at > ?`+selection, append([]any{run.Approved, s.now().UnixMicro()}, args...)...)
	grants = slices.DeleteFunc(append(grants, approvals...), func(grant run.Grant) bool { return query.Scope != "" && grant.Scope != query.Scope })
	slices.SortFunc(grants, func(a, b run.Grant) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID)) })
	return grants[max(0, len(grants)-limit):], err
}

func (s *Store) scanGrant(row scanner) (grant run.Grant, err error) {
	var remainingUses int64
	var sealed []byte
	err = row.Scan(&grant.ID, &grant.Tenant, &grant.User, &grant.RunID, &grant.Width, &grant.GrantedBy, &remainingUses, (*unixMicros)(&grant.CreatedAt), &sealed)
	if err != nil {
		return grant, err
	}
	if remainingUses != unlimitedUses {
		grant.RemainingUses = &remainingUses
	}
	grant.Source, grant.Scope = run.SourceApproval, run.GrantRun
	switch {
	case grant.RunID == "":
		grant.Scope = run.GrantAlways
	case grant.Width == run.WidthCall:
		grant.Scope = run.GrantOnce
	case grant.Width == run.WidthAction:
		grant.Source = run.SourceIntent
	case grant.Width == run.WidthPrompt:
		grant.Source = run.SourcePrompt
	}
	if len(sealed) == 0 { // the approval was resolved under store format 1
		grant.Coverage = run.NewToolCoverage(run.WidthCall, "an unrecorded tool")
		return grant, nil
	}
	var content grantContent
	err = s.unsealValue(sealed, grant.ID, &content)
	grant.Destination, grant.Arguments, grant.Server = content.Destination, content.Arguments, content.Server
	return grant, err
}

// RevokeGrant deletes the grant or unused approval id, and records an audit event. It also deletes
// its owner's unused approvals that created the grant or that target its destination.
// It fails with [run.ErrNoGrant] unless filter includes the owner.
func (s *Store) RevokeGrant(ctx context.Context, filter account.ID, id string, actor audit.Actor) error {
	const selection = `id = ? AND ? IN ('', tenant) AND ? IN ('', user_name)`
	return s.writer.submit(ctx, synced, func(tx *tx) error {
		var owner account.ID
		var runID string
		var hash []byte
		err := tx.queryRow(`DELETE FROM grants WHERE `+selection+` RETURNING tenant, user_name, run_id, hash`, id, filter.Tenant, filter.User).
			Scan(&owner.Tenant, &owner.User, &runID, &hash)
		if errors.Is(err, sql.ErrNoRows) {
			err = tx.queryRow(`DELETE FROM approvals WHERE `+selection+` AND answer = ? RETURNING tenant, user_name, run_id`, id, filter.Tenant, filter.User, run.Approved).
				Scan(&owner.Tenant, &owner.User, &runID)
		}
		if err != nil {
			return mapNoRows(err, operationError{run.ErrNoGrant})
		}
		if hash != nil {
			if err := tx.withdrawApprovals(owner, hash); err != nil {
				return err
			}
		}
		payload := audit.Encode(&audit.ApprovalResolved{ID: id, Actor: actor, Outcome: "revoked"})
		if runID == "" {
			tx.appendEvent(audit.Event{Tenant: owner.Tenant, User: owner.User, Payload: payload})
			return nil
		}
		row, err := tx.loadRun(runID)
		if err != nil {
			return err
		}
		tx.appendRunEvent(row, 0, payload)
		return tx.reloadApprovedUntil(row)
	})
}
