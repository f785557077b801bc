package httplimit

import (
	"context"
	"net/http"

	"github.com/sentinel/sentinel/internal/limiter"
)

// NewMiddleware returns middleware that applies [Limiter.AdmitRequest] to each request, calls the next
// handler only if the request is allowed, and settles its reservation.
func (l *Limiter) NewMiddleware(cost int64, endpoints []*limiter.Endpoint, rules ChargeRules) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			verdict, reservation := l.AdmitRequest(r, cost, endpoints, rules)
			if !verdict.Allowed {
				verdict.WriteRejection(w)
				return
			}
			verdict.SetHeaders(w.Header())
			ctx := &decisionContext{r.Context(), verdict.Decision, verdict.Tenant}
			switch {
			case reservation != nil:
				writer := &responseWriter{ResponseWriter: w, isPrivate: verdict.IssuesCookie(), settler: newHandlerSettler(ctx, reservation)}
				serveAndSettle(writer, r.WithContext(context.WithValue(ctx, settlerKey{}, writer.settler)), next)
			case verdict.IssuesCookie():
				writer := &responseWriter{ResponseWriter: w, isPrivate: true}
				defer writer.finalizeImplicitHeader() // for a handler that writes nothing
				next.ServeHTTP(writer, r.WithContext(ctx))
			default:
				next.ServeHTTP(w, r.WithContext(ctx))
			}
		})
	}
}

// serveAndSettle calls next, and settles with w.settler even if next panics.
func serveAndSettle(w *responseWriter, r *http.Request, next http.Handler) {
	hasReturned := false
	defer func() {
		if !hasReturned {
			w.finalizeHeader(0) // the status is unknown, so count_on keeps the charge
			w.settler.reservation.Settle(w.settler.getUsage())
		}
	}()
	next.ServeHTTP(w, r)
	hasReturned = true
	w.finalizeImplicitHeader()
	w.settler.addUsers(-1)
}

// decisionContext is a context that stores the decision and the tenant in one allocation.
type decisionContext struct {
	context.Context
	decision limiter.Decision
	tenant   string
}

type (
	decisionKey struct{}
	tenantKey   struct{}
)

func (c *decisionContext) Value(key any) any {
	switch {
	case key == decisionKey{}:
		return c.decision
	case key == tenantKey{} && c.tenant != "":
		return c.tenant
	}
	return c.Context.Value(key)
}

// DecisionFromContext returns the decision of the innermost middleware that allowed the request.
func DecisionFromContext(ctx context.Context) (limiter.Decision, bool) {
	decision, ok := ctx.Value(decisionKey{}).(limiter.Decision)
	return decision, ok
}

// TenantFromContext returns the tenant in ctx from the innermost middleware that identified one.
func TenantFromContext(ctx context.Context) (string, bool) {
	tenant, ok := ctx.Value(tenantKey{}).(string)
	return tenant, ok
}
