package gateway

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/mcp"
	mcpclient "github.com/sentinel/sentinel/internal/mcp/client"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/telemetry"
)

// The spans follow OpenTelemetry's semantic conventions for MCP, but omit the attributes and status
// descriptions that would contain a caller's or a tool server's text.

// traceContextKeys are the keys of _meta that carry W3C trace context and baggage.
var traceContextKeys = []string{telemetry.TraceparentKey, "tracestate", "baggage"}

// traceRequest calls handle within the server span of request, whose method must be a known one.
func traceRequest(ctx context.Context, request mcp.Request, handle func(context.Context) (rawjson.Value, error)) (rawjson.Value, error) {
	if !telemetry.IsEnabled() {
		return handle(ctx)
	}
	traceparent, _ := request.Params.Get("_meta", telemetry.TraceparentKey).Text()
	ctx, span := telemetry.StartServerSpan(telemetry.WithRemoteParent(ctx, traceparent), request.Method, attribute.String("mcp.method.name", request.Method))
	result, err := handle(ctx)
	endSpan(span, result, err)
	return result, err
}

// nameServerSpan adds the target of r to the server span in ctx.
func nameServerSpan(ctx context.Context, r *route) {
	if telemetry.IsEnabled() {
		name, attributes := r.describeSpan()
		span := trace.SpanFromContext(ctx)
		span.SetName(name)
		span.SetAttributes(attributes...)
	}
}

// describeSpan returns the span name and attributes of r. They include a name only if a server lists it.
func (r *route) describeSpan() (name string, attributes []attribute.KeyValue) {
	name = r.request.Method
	attributes = []attribute.KeyValue{attribute.String("mcp.method.name", name)}
	switch {
	case !r.call.Listed:
	case name == mcp.ToolsCall:
		return name + " " + r.call.Name, append(attributes, attribute.String("gen_ai.tool.name", r.call.Name), attribute.String("gen_ai.operation.name", "execute_tool"))
	case name == mcp.PromptsGet:
		return name + " " + r.call.Name, append(attributes, attribute.String("gen_ai.prompt.name", r.call.Name))
	}
	return name, attributes
}

// callServer sends request to service, the server of r, within a client span.
func (r *route) callServer(ctx context.Context, service mcp.Service, request mcp.Request, decision *engine.Decision) (rawjson.Value, error) {
	isTainted := decision.IsTainted()
	if isTainted {
		request.Params = removeTraceContext(request.Params)
	}
	if !telemetry.IsEnabled() {
		return service.Call(ctx, request)
	}
	transport := "pipe"
	if r.server.IsRemote {
		transport = "tcp"
	}
	name, attributes := r.describeSpan()
	attributes = append(attributes, attribute.String("network.transport", transport), attribute.String("sentinel.server", r.server.Name))
	spanContext, span := telemetry.StartClientSpan(ctx, name, decision.RunID, isTainted, attributes...)
	request.Traceparent = telemetry.FormatTraceparent(spanContext)
	request.Params = request.Params.With("_meta", request.Params.Get("_meta").With(telemetry.TraceparentKey, rawjson.String(request.Traceparent)))
	result, err := service.Call(ctx, request)
	endSpan(span, result, err)
	return result, err
}

// removeTraceContext removes traceContextKeys, in any letter case, from the _meta of params. The policy
// does not check their values, and a tool server's instrumentation passes them on to other services.
func removeTraceContext(params rawjson.Value) rawjson.Value {
	var names []string
	for _, member := range params.Get("_meta").Members() {
		if slices.ContainsFunc(traceContextKeys, func(key string) bool { return strings.EqualFold(key, member.Name) }) {
			names = append(names, member.Name)
		}
	}
	return mcp.WithoutMeta(params, names...)
}

// endSpan ends the span of a request that returned result and err.
func endSpan(span trace.Span, result rawjson.Value, err error) {
	rpcErr, isRPCError := errors.AsType[*mcp.Error](err)
	switch {
	case isRPCError:
		code := strconv.Itoa(rpcErr.Code())
		span.SetAttributes(attribute.String("rpc.response.status_code", code))
		telemetry.SetErrorType(span, code)
	case errors.Is(err, mcpclient.ErrTimeout):
		telemetry.SetErrorType(span, "timeout")
	case err != nil:
		telemetry.SetErrorType(span, "_OTHER")
	case result.Get("isError").Kind() == 't':
		telemetry.SetErrorType(span, "tool_error")
	}
	span.End()
}
