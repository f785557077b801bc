package api

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/admin"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/lazyregexp"
	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/store"
)

func (h *Handler) listGrants(w http.ResponseWriter, r *route.Request) error {
	params := r.URL.Query()
	pageSize, limitErr := parsePageSize(r)
	before, cursorErr := parseGrantCursor(params.Get("cursor"))
	text, searchErr := r.ParseSearchParam()
	if err := errors.Join(limitErr, cursorErr, searchErr); err != nil {
		return err
	}
	scope := run.GrantScope(params.Get("scope"))
	if !slices.Contains([]run.GrantScope{"", run.GrantOnce, run.GrantRun, run.GrantAlways}, scope) {
		return route.Errorf(http.StatusUnprocessableEntity, "scope must be once, run or always")
	}
	target := r.TargetAccount()
	if !r.Caller.Role.Has(route.Auditors) {
		target = r.Caller.Subject
	}
	grants, err := h.Admin.SearchGrants(r.Context(), store.GrantQuery{
		Tenant: target.Tenant, User: target.User, RunID: params.Get("run"), Scope: scope, Before: before, Limit: pageSize + 1,
	}, text)
	if err != nil {
		return err
	}
	return writePage(w, "grants", grants, pageSize, formatGrantCursor)
}

func formatGrantCursor(last admin.DescribedGrant) string {
	return fmt.Sprintf("%d-%s", last.CreatedAt.UnixMicro(), last.ID)
}

var grantCursorPattern = lazyregexp.New(`^(\d{1,18})-(\w+)$`)

// parseGrantCursor parses the result of [formatGrantCursor]. It returns nil if text is empty.
func parseGrantCursor(text string) (*store.GrantCursor, error) {
	if text == "" {
		return nil, nil
	}
	match := grantCursorPattern.FindStringSubmatch(text)
	if match == nil {
		return nil, route.Errorf(http.StatusUnprocessableEntity, "cursor must be the next_cursor of the previous page")
	}
	micros, err := strconv.ParseInt(match[1], 10, 64)
	return &store.GrantCursor{CreatedAtMicros: micros, ID: match[2]}, err
}

func (h *Handler) listPermanentGrants(w http.ResponseWriter, r *route.Request) error {
	target := r.TargetAccount()
	grants, err := h.Admin.ListGrants(r.Context(), store.GrantQuery{Tenant: target.Tenant, User: target.User, Scope: run.GrantAlways})
	if err != nil {
		return err
	}
	return route.WriteOK(w, route.Object{"remembered": grants})
}

func (h *Handler) revokeGrant(w http.ResponseWriter, r *route.Request) error {
	var filter account.ID
	if !r.Caller.Role.Has(authn.Operator) {
		filter = r.Caller.Subject
	}
	if err := h.Admin.RevokeGrant(r.Context(), r.Actor(), filter, r.PathValue("id")); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
