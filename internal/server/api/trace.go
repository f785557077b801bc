package api

import (
	"errors"
	"net/http"
	"strconv"

	"go.opentelemetry.io/otel/attribute"

	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/telemetry"
)

// traceRoute returns handle, the handler of POST path, within a server span.
func traceRoute(path string, handle route.Handler) route.Handler {
	return func(w http.ResponseWriter, r *route.Request) error {
		if !telemetry.IsEnabled() {
			return handle(w, r)
		}
		ctx, span := telemetry.StartServerSpan(telemetry.WithHeaderParent(r.Request).Context(), r.Method+" "+path,
			attribute.String("http.request.method", r.Method), attribute.String("http.route", path))
		defer span.End()
		r.Request = r.WithContext(ctx)
		err := handle(w, r)
		status := http.StatusOK
		if routeErr, isRouteError := errors.AsType[*route.Error](err); isRouteError {
			status = routeErr.Status
		} else if err != nil {
			telemetry.SetErrorType(span, "_OTHER")
			return err
		}
		span.SetAttributes(attribute.Int("http.response.status_code", status))
		if status >= http.StatusInternalServerError {
			telemetry.SetErrorType(span, strconv.Itoa(status))
		}
		return err
	}
}
