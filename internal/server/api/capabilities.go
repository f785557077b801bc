package api

import (
	"net/http"

	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/store"
)

func (h *Handler) getCapabilities(w http.ResponseWriter, r *route.Request) error {
	return route.WriteOK(w, route.Object{
		"version":           h.Version,
		"protocol_versions": mcp.Versions,
		"stores":            route.Object{"record": h.StoreName, "counters": h.CounterStoreName},
		"observe_mode":      h.Engine.IsObserving(r.TargetTenant()),
		"run_scope":         h.RunScope,
		"limits":            h.GetLimits(r.TargetTenant()),
		"max_sessions":      store.MaxSessions,
		"max_events_page":   store.MaxPageSize,
		"retention_days":    h.RetentionDays,
	})
}
