package server

import (
	"errors"
	"net/http"

	"github.com/sentinel/sentinel/internal/admin"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/store"
)

var statusByError = map[error]int{
	store.ErrTooManyValues:  http.StatusUnprocessableEntity,
	engine.ErrPromptTooLong: http.StatusUnprocessableEntity,
	run.ErrTooManyPrompts:   http.StatusUnprocessableEntity,
	run.ErrInvalidChoice:    http.StatusUnprocessableEntity,

	authn.ErrNoKeys:        http.StatusServiceUnavailable,
	run.ErrNotFound:        http.StatusNotFound,
	run.ErrNoApproval:      http.StatusNotFound,
	run.ErrNoGrant:         http.StatusNotFound,
	store.ErrNoAPIKey:      http.StatusNotFound,
	store.ErrNoPolicy:      http.StatusNotFound,
	store.ErrNoOverride:    http.StatusNotFound,
	run.ErrNotApprover:     http.StatusForbidden,
	run.ErrEnded:           http.StatusConflict,
	run.ErrNotTask:         http.StatusConflict,
	run.ErrAlreadyResolved: http.StatusConflict,
	run.ErrTooManyGrants:   http.StatusConflict,
	store.ErrNotOffered:    http.StatusConflict,
}

// writeError writes the response for err. An unrecognized error is treated as a store
// failure: it is logged, and its text is not sent.
func (s *Server) writeError(w http.ResponseWriter, r *route.Request, err error) {
	if errors.Is(err, authn.ErrUnauthenticated) {
		err = s.newUnauthenticatedError(r)
	}
	status, body := 0, route.Object{"detail": err.Error()}
	for known, knownStatus := range statusByError {
		if errors.Is(err, known) {
			status = knownStatus
		}
	}
	if routeErr, ok := errors.AsType[*route.Error](err); ok {
		status = routeErr.Status
		if routeErr.HeaderName != "" {
			w.Header().Set(routeErr.HeaderName, routeErr.HeaderValue)
		}
		if routeErr.ExceededLimit != "" {
			s.OnLimitExceeded(routeErr.ExceededLimit)
		}
	} else if cursor, ok := errors.AsType[*store.CursorError](err); ok {
		status, body["oldest_event_id"], body["last_event_id"] = http.StatusConflict, cursor.Oldest, cursor.Newest
	} else if _, ok := errors.AsType[*store.OldPolicyError](err); ok {
		status = http.StatusConflict
	} else if _, ok := errors.AsType[engine.InvalidPolicyError](err); ok {
		status = http.StatusUnprocessableEntity
	} else if _, ok := errors.AsType[admin.InvalidInputError](err); ok {
		status = http.StatusUnprocessableEntity
	} else if status == 0 {
		status, body["detail"] = http.StatusServiceUnavailable, s.Engine.ReportStoreFailure(err).Error()
	}
	route.WriteJSON(w, status, body)
}
