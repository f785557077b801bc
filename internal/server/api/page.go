package api

import (
	"net/http"

	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/store"
)

const defaultPageSize = 100

// parsePageSize returns the query parameter limit, reduced to at most [store.MaxPageSize].
func parsePageSize(r *route.Request) (int, error) {
	limit, err := route.ParseIntParam("limit", r.URL.Query().Get("limit"), defaultPageSize, 1)
	return int(min(limit, store.MaxPageSize)), err
}

// writePage responds with the first pageSize of rows under key. If rows has more, next_cursor is the
// result of formatCursor for the page's last row.
func writePage[Row, Cursor any](w http.ResponseWriter, key string, rows []Row, pageSize int, formatCursor func(last Row) Cursor) error {
	if len(rows) <= pageSize {
		return route.WriteOK(w, route.Object{key: rows, "next_cursor": nil})
	}
	return route.WriteOK(w, route.Object{key: rows[:pageSize], "next_cursor": formatCursor(rows[pageSize-1])})
}
