package server

import (
	"net/http"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/limiter/httplimit"
	"github.com/sentinel/sentinel/internal/server/route"
)

// chargeGlobalLimit charges r to the caller's per-minute rate limit. Without a valid credential the
// key is the client address, so that each invalid token does not get a separate quota.
func (s *Server) chargeGlobalLimit(r *route.Request) error {
	budget, id, limit := limiter.OperatorLimit, "", s.RatePerMinute
	switch role := r.Caller.Role; {
	case role.Has(route.OperatorRoles | authn.ConsoleUser):
		id = r.Caller.Subject.Key()
	case role.Has(authn.Tenant | authn.Run):
		budget, id, limit = limiter.TenantLimit, r.Caller.Account().Key(), s.GetTenantRatePerMinute(r.Caller.Tenant)
	default:
		budget, id = limiter.AddressLimit, authn.ClientAddress(r.Request)
	}
	if allowed, retryAfter := s.Limiter.AllowGlobal(r.Context(), budget, id, limit); !allowed {
		return route.LimitErrorf(http.StatusTooManyRequests, config.EnvRatePerMinute, "rate limit exceeded: more than %d requests a minute", limit).
			WithHeader("Retry-After", httplimit.FormatSeconds(retryAfter))
	}
	return nil
}

// isChargeDeferred reports whether r may end a session or a run. A request that does so is exempt from
// the rate limit, so a [deferredLimitWriter] decides whether to charge r after the handler has run.
func isChargeDeferred(r *route.Request, target route.Route) bool {
	return target.CanEndRunOrSession && r.Caller.Role.Has(target.Roles) && r.ContentLength <= maxSmallBodyBytes
}

// deferredLimitWriter charges a request that ended neither a session nor a run. If the rate limit is
// exceeded, it replaces the handler's response with the 429.
type deferredLimitWriter struct {
	http.ResponseWriter
	server     *Server
	request    *route.Request
	isRejected bool
}

func (w *deferredLimitWriter) WriteHeader(status int) {
	isSessionEnded := status == http.StatusNoContent
	if !isSessionEnded && !w.request.HasEndedRun {
		if err := w.server.chargeGlobalLimit(w.request); err != nil {
			w.isRejected = true
			clear(w.Header())
			w.server.writeError(w.ResponseWriter, w.request, err)
			return
		}
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *deferredLimitWriter) Write(data []byte) (int, error) {
	if w.isRejected {
		return len(data), nil
	}
	return w.ResponseWriter.Write(data)
}

// Unwrap returns the underlying writer, for [http.ResponseController].
func (w *deferredLimitWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
