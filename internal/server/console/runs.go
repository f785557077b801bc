package console

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/store"
)

// The number of rows on one page of the Runs and Users pages.
const (
	runPageSize  = 50
	userPageSize = 25
)

// statusReset is the status that the console shows for a run that was reset. The API reports it as completed.
const statusReset run.Status = "reset"

func formatRun(found run.Run, wasReset bool) rawjson.Value {
	if wasReset {
		found.Status = statusReset
	}
	return rawjson.From(found)
}

// searchRuns responds with a page of all stored runs, including those that GET /runs omits.
func (h *Handler) searchRuns(w http.ResponseWriter, r *route.Request) error {
	search, err := parseRunSearch(r)
	if err != nil {
		return err
	}
	summaries, err := h.Store.SearchRuns(r.Context(), search)
	if err != nil {
		return err
	}
	response := route.Object{"next_cursor": nil}
	if len(summaries) > runPageSize {
		summaries = summaries[:runPageSize]
		last := summaries[runPageSize-1]
		response["next_cursor"] = fmt.Sprintf("%d-%d", last.EndNumber, last.Run.Number)
	}
	runs := make([]rawjson.Value, len(summaries))
	for i, summary := range summaries {
		runs[i] = formatRun(summary.Run, summary.WasReset)
	}
	response["runs"] = runs
	return route.WriteOK(w, response)
}

func parseRunSearch(r *route.Request) (search store.RunSearch, err error) {
	params := r.URL.Query()
	search = store.RunSearch{Owner: r.TargetAccount(), IDPrefix: strings.ToLower(params.Get("id_prefix")), Limit: runPageSize + 1}
	if strings.Trim(search.IDPrefix, "0123456789abcdef") != "" {
		return search, route.Errorf(http.StatusUnprocessableEntity, "id_prefix must consist of hex digits")
	}
	switch status := run.Status(params.Get("status")); status {
	case "", run.Running, run.Completed, run.Failed:
		search.Status = status
	case statusReset:
		search.WasReset = true
	default:
		return search, route.Errorf(http.StatusUnprocessableEntity, "status must be running, completed, failed or reset")
	}
	switch taint := params.Get("taint"); taint {
	case "":
	case "tainted", "clean":
		isTainted := taint == "tainted"
		search.IsTainted = &isTainted
	default:
		return search, route.Errorf(http.StatusUnprocessableEntity, "taint must be tainted or clean")
	}
	if cursor := params.Get("cursor"); cursor != "" {
		if _, err := fmt.Sscanf(cursor, "%d-%d\n", &search.AfterEndNumber, &search.AfterNumber); err != nil {
			return search, route.Errorf(http.StatusUnprocessableEntity, "cursor must be the next_cursor of the previous page")
		}
	}
	search.Text, err = r.ParseSearchParam()
	return search, err
}

// searchUsers responds with a page of the users who have a run. A cursor is a tenant, a newline and a user.
func (h *Handler) searchUsers(w http.ResponseWriter, r *route.Request) error {
	text, err := r.ParseSearchParam()
	if err != nil {
		return err
	}
	tenant, user, _ := strings.Cut(r.URL.Query().Get("cursor"), "\n")
	users, err := h.Store.SearchUsers(r.Context(), store.UserSearch{Tenant: r.TargetTenant(), Text: text, After: account.ID{Tenant: tenant, User: user}, Limit: userPageSize + 1})
	if err != nil {
		return err
	}
	if len(users) > userPageSize {
		last := users[userPageSize-1]
		return route.WriteOK(w, route.Object{"users": users[:userPageSize], "next_cursor": last.Tenant + "\n" + last.User})
	}
	return route.WriteOK(w, route.Object{"users": users, "next_cursor": nil})
}
