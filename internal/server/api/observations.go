package api

import (
	"errors"
	"net/http"

	"github.com/sentinel/sentinel/internal/observe"
	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/store"
)

// getObserveReport serves GET /audit/report.
func (h *Handler) getObserveReport(w http.ResponseWriter, r *route.Request) error {
	since, err := observe.ParseSince(r.Context(), h.Store, r.URL.Query().Get("since"))
	if errors.Is(err, observe.ErrInvalidSince) {
		return route.Errorf(http.StatusUnprocessableEntity, "%v", err)
	} else if err != nil {
		return err
	}
	report, err := observe.BuildReport(r.Context(), h.Store, store.ObservationQuery{Tenant: r.TargetTenant(), Since: since}, nil)
	if err != nil {
		return err
	}
	return route.WriteOK(w, report)
}
