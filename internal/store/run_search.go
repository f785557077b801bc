package store

import (
	"context"
	"database/sql"
	"errors"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/run"
)

// RunSummary is a run as the console lists it.
type RunSummary struct {
	Run run.Run
	// WasReset means that [Store.ResetRun] ended the run.
	WasReset bool
	// EndNumber and Run.Number are the run's position in the order of [Store.SearchRuns].
	EndNumber int64
}

// RunSearch selects runs. A field with the zero value applies no filter.
type RunSearch struct {
	Owner    account.ID
	IDPrefix string // lowercase hex digits
	// Text is a substring of the id, tenant, user, task key, client or workspace.
	Text      string
	Status    run.Status // excludes the runs that were reset
	WasReset  bool
	IsTainted *bool
	// AfterEndNumber and AfterNumber are the position of the last run of the previous page.
	AfterEndNumber, AfterNumber int64
	Limit                       int
}

// recencyIndexCondition is the condition of the partial indexes runs_by_recency and
// runs_of_tenant. It is always true, and keeps the queries of a call from choosing those indexes.
const recencyIndexCondition = `started_at > 0`

// taintedCondition is the condition of the partial index tainted_runs. Its literal is [run.RetrievedContent].
const taintedCondition = `(labels & 4) <> 0`

// searchedRunText omits the key of a session run, which is its MCP session id.
const searchedRunText = `id || ' ' || tenant || ' ' || user_name || ' ' || client || ' ' || workspace || ' ' ||
	CASE kind WHEN '` + string(run.KindTask) + `' THEN key ELSE '' END`

// SearchRuns returns a page of all stored runs: the active runs, newest first, and then the ended runs,
// most recently ended first.
func (s *Store) SearchRuns(ctx context.Context, search RunSearch) ([]RunSummary, error) {
	var where conditions
	if search.IDPrefix != "" {
		where.addCondition(`id >= ? AND id < ? AND ? IN ('', tenant) AND ? IN ('', user_name)`, search.IDPrefix, search.IDPrefix+"g", search.Owner.Tenant, search.Owner.User)
	} else {
		where.addCondition(recencyIndexCondition)
		where.addFilter(`tenant = ?`, search.Owner.Tenant)
		where.addUserFilter(search.Owner.User)
	}
	where.addSubstringFilter(searchedRunText, search.Text)
	switch search.Status {
	case run.Running:
		where.addCondition(`end_number = ` + activeEndNumber)
	case run.Failed: // a literal, which selects the partial index failed_runs
		where.addCondition(`status = '` + string(run.Failed) + `' AND was_reset = 0`)
	default:
		where.addFilter(`status = ? AND was_reset = 0`, string(search.Status))
	}
	if search.WasReset {
		where.addCondition(`was_reset = 1`)
	}
	if search.IsTainted != nil && *search.IsTainted {
		where.addCondition(taintedCondition)
	} else if search.IsTainted != nil {
		where.addCondition(`NOT ` + taintedCondition)
	}
	if search.AfterEndNumber > 0 {
		where.addCondition(`(end_number, number) < (?, ?)`, search.AfterEndNumber, search.AfterNumber)
	}
	return queryAll(s.newReader(ctx), func(row scanner) (summary RunSummary, err error) {
		summary.Run, err = scanRun(extraColumnScanner{row, []any{&summary.WasReset, &summary.EndNumber}})
		return summary, err
	}, `SELECT `+runColumns+`, was_reset = 1, end_number FROM runs WHERE TRUE`+where.text+` ORDER BY end_number DESC, number DESC LIMIT ?`, append(where.args, search.Limit)...)
}

// WasRunReset reports whether [Store.ResetRun] ended the run with the given id.
func (s *Store) WasRunReset(ctx context.Context, id string) (bool, error) {
	wasReset, err := scanColumn[bool](s.newReader(ctx).queryRow(`SELECT was_reset = 1 FROM runs WHERE id = ?`, id))
	return wasReset, mapNoRows(err, run.ErrNotFound)
}

// UserSummary counts what one user owns.
type UserSummary struct {
	Tenant           string `json:"tenant"`
	User             string `json:"user"`
	ActiveRunCount   int    `json:"active_runs"`
	TaintedRunCount  int    `json:"tainted_runs"` // among the active runs
	GrantCount       int    `json:"grants"`       // as in [Store.ListGrants]
	PendingCallCount int    `json:"pending_calls"`
}

// UserSearch selects a page of users. An empty field applies no filter.
type UserSearch struct {
	Tenant string
	Text   string // a substring of the user's name
	After  account.ID
	Limit  int
}

// SearchUsers returns the users who have a stored run, ordered by name and tenant.
func (s *Store) SearchUsers(ctx context.Context, search UserSearch) (users []UserSummary, err error) {
	reader := s.newReader(ctx)
	// Each query seeks to the next user in the index runs_of_user, instead of reading all of the runs.
	for last := search.After; len(users) < search.Limit; {
		var where conditions
		// SQLite does not seek past the rows that equal a row value, so the bound is last's successor.
		where.addCondition(`(user_name, tenant) >= (?, ?) AND ? IN ('', tenant)`, last.User, last.Tenant+" ", search.Tenant)
		where.addSubstringFilter(`user_name`, search.Text)
		err := reader.queryRow(`SELECT user_name, tenant FROM runs WHERE user_name <> ''`+where.text+` ORDER BY user_name, tenant LIMIT 1`, where.args...).Scan(&last.User, &last.Tenant)
		if errors.Is(err, sql.ErrNoRows) {
			break
		} else if err != nil {
			return nil, err
		}
		summary, err := s.summarizeUser(reader, last)
		if err != nil {
			return nil, err
		}
		users = append(users, summary)
	}
	return users, nil
}

func (s *Store) summarizeUser(reader statements, owner account.ID) (UserSummary, error) {
	const ofUser = ` WHERE tenant = ? AND user_name = ? AND user_name <> ''`
	summary := UserSummary{Tenant: owner.Tenant, User: owner.User}
	err := reader.queryRow(`SELECT run_count, tainted_count, grant_count + approved_count, pending_count FROM
		(SELECT count(*) AS run_count, count(*) FILTER (WHERE `+taintedCondition+`) AS tainted_count FROM runs`+ofUser+` AND end_number = `+activeEndNumber+`) AS r,
		(SELECT count(*) AS grant_count FROM grants`+ofUser+` AND remaining_uses <> 0) AS g,
		(SELECT count(*) FILTER (WHERE answer = ?) AS approved_count, count(*) FILTER (WHERE answer = ?) AS pending_count FROM approvals`+ofUser+` AND expires_at > ?) AS a`,
		owner.Tenant, owner.User, owner.Tenant, owner.User, run.Approved, run.Pending, owner.Tenant, owner.User, s.now().UnixMicro(),
	).Scan(&summary.ActiveRunCount, &summary.TaintedRunCount, &summary.GrantCount, &summary.PendingCallCount)
	return summary, err
}
