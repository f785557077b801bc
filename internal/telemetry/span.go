package telemetry

import (
	"context"
	"net/http"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// TraceparentKey is the name of the W3C trace context, as an HTTP header and in MCP's _meta.
const TraceparentKey = "traceparent"

// maxUntaintedTraces limits the traces that [RecordUntaintedTrace] keeps in memory.
const maxUntaintedTraces = 50_000

// WithRemoteParent returns ctx with the span that traceparent identifies, or ctx if tracing is off or
// traceparent is invalid. A caller's tracestate and baggage are never read.
func WithRemoteParent(ctx context.Context, traceparent string) context.Context {
	if !IsEnabled() {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{TraceparentKey: traceparent})
}

// WithHeaderParent is [WithRemoteParent] for the header of request.
func WithHeaderParent(request *http.Request) *http.Request {
	if !IsEnabled() {
		return request
	}
	return request.WithContext(WithRemoteParent(request.Context(), request.Header.Get(TraceparentKey)))
}

// FormatTraceparent returns the traceparent of the span in ctx, or "" if there is none.
func FormatTraceparent(ctx context.Context) string {
	if !IsEnabled() {
		return ""
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[TraceparentKey]
}

// runTrace is the part of a traceparent that a caller chooses and a tool server would receive, in one run.
type runTrace struct {
	runID   string
	traceID trace.TraceID
	flags   trace.TraceFlags
}

// callerTraceKey is the context key of the span context that the caller sent.
type callerTraceKey struct{}

// findCallerTrace returns the trace that the caller of the server span in ctx chose. isPresent is false if
// Sentinel generated the trace id.
func findCallerTrace(ctx context.Context, runID string) (key runTrace, isPresent bool) {
	parent, _ := ctx.Value(callerTraceKey{}).(trace.SpanContext)
	return runTrace{runID, parent.TraceID(), parent.TraceFlags()}, parent.IsValid()
}

// RecordUntaintedTrace records that the trace in ctx began before the run runID was tainted, so that
// its id cannot encode anything that the run reads afterwards.
func RecordUntaintedTrace(ctx context.Context, runID string) {
	if key, isPresent := findCallerTrace(ctx, runID); isPresent {
		active.Load().untaintedTraces.Set(key, struct{}{})
	}
}

// StartServerSpan starts the span of a request that Sentinel receives.
func StartServerSpan(ctx context.Context, name string, attributes ...attribute.KeyValue) (context.Context, trace.Span) {
	ctx = context.WithValue(ctx, callerTraceKey{}, trace.SpanContextFromContext(ctx))
	return active.Load().tracer.Start(ctx, name, trace.WithSpanKind(trace.SpanKindServer), trace.WithAttributes(attributes...))
}

// StartInternalSpan starts a span within a request.
func StartInternalSpan(ctx context.Context, name string) (context.Context, trace.Span) {
	return active.Load().tracer.Start(ctx, name)
}

// StartClientSpan starts the span of a request to a tool server in the run runID. A trace id is 16 bytes
// that the caller chooses, so if the run is tainted and the trace began after that, the span starts a new
// trace. The two traces then link to each other.
func StartClientSpan(ctx context.Context, name, runID string, isTainted bool, attributes ...attribute.KeyValue) (context.Context, trace.Span) {
	state := active.Load()
	options := []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(attributes...)}
	key, isCallerChosen := findCallerTrace(ctx, runID)
	if _, beganUntainted := state.untaintedTraces.GetIfPresent(key); !isTainted || !isCallerChosen || beganUntainted {
		return state.tracer.Start(ctx, name, options...)
	}
	spanContext, span := state.tracer.Start(ctx, name, append(options, trace.WithNewRoot(), trace.WithLinks(trace.LinkFromContext(ctx)))...)
	trace.SpanFromContext(ctx).AddLink(trace.LinkFromContext(spanContext))
	return spanContext, span
}

// SetErrorType marks span as failed. errorType must come from a small set of values.
func SetErrorType(span trace.Span, errorType string) {
	span.SetAttributes(attribute.String("error.type", errorType))
	span.SetStatus(codes.Error, "")
}
