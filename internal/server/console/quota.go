package console

import (
	"errors"
	"net/http"

	"github.com/sentinel/sentinel/internal/admin"
	"github.com/sentinel/sentinel/internal/config/reverseproxy"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/server/route"
)

// quotaQuery identifies one subject's bucket for one endpoint. It is sent in the body, so that no
// tenant or address appears in a proxy's access log.
type quotaQuery struct {
	EndpointID string `key:"endpoint_id"`
	Tenant     string `key:"tenant"`
	Plan       string `key:"plan"`
	Address    string `key:"address"`
	Cookie     string `key:"cookie"`
}

func (q quotaQuery) toSubject() limiter.Subject {
	return limiter.Subject{Tenant: q.Tenant, Plan: q.Plan, Address: q.Address, Cookie: q.Cookie}
}

// lookUpCaller responds with what the next request of the caller in the body would get.
func (h *Handler) lookUpCaller(w http.ResponseWriter, r *route.Request) error {
	var query admin.CallerQuery
	if err := r.DecodeBody(&query, nil); err != nil {
		return err
	}
	var routes []reverseproxy.Route
	if proxyConfig := h.GetProxyConfig(); proxyConfig != nil {
		routes = proxyConfig.Routes
	}
	report, err := h.Admin.LookUpCaller(r.Context(), query, routes)
	if err != nil {
		return mapLimitError(err)
	}
	return route.WriteOK(w, report)
}

// resetQuota resets one bucket, and responds with whether the bucket had any usage.
func (h *Handler) resetQuota(w http.ResponseWriter, r *route.Request) error {
	var query quotaQuery
	if err := r.DecodeBody(&query, nil); err != nil {
		return err
	}
	previous, err := h.Admin.GetLimit(r.Context(), query.EndpointID, query.toSubject())
	if err != nil {
		return mapLimitError(err)
	}
	if _, err := h.Admin.ResetLimit(r.Context(), r.Actor(), query.EndpointID, query.toSubject()); err != nil {
		return mapLimitError(err)
	}
	h.Logger.Info("the operator reset a rate-limit bucket", "endpoint_id", query.EndpointID)
	return route.WriteOK(w, route.Object{"changed": previous.Remaining < previous.Limit})
}

func mapLimitError(err error) error {
	if errors.Is(err, limiter.ErrStore) {
		return route.Errorf(http.StatusServiceUnavailable, "%v", limiter.ErrStore)
	}
	if _, ok := errors.AsType[admin.UnknownBucketError](err); ok {
		return route.Errorf(http.StatusUnprocessableEntity, "%v", err)
	}
	return err
}
