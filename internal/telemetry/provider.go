// Package telemetry exports OpenTelemetry traces over OTLP. Only the standard OTEL_* variables configure
// it, so its tracer is global. Spans contain no argument, result or error text.
package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/maypok86/otter/v2"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/sentinel/sentinel/internal/cache"
)

// flushTimeout bounds the export of the last spans at shutdown.
const flushTimeout = 500 * time.Millisecond

// tracing is the state of enabled tracing.
type tracing struct {
	tracer          trace.Tracer
	untaintedTraces cache.Cache[runTrace, struct{}]
}

var active atomic.Pointer[tracing]

// IsEnabled reports whether traces are exported. The functions that start spans require it.
func IsEnabled() bool { return active.Load() != nil }

// Start enables tracing if the environment selects an OTLP exporter, and returns the function that
// flushes and stops it. An unusable setting is logged and leaves tracing off, since the variables may be
// meant for another program.
func Start(ctx context.Context, version string, logger *slog.Logger) (stop func()) {
	if !isRequested() {
		return func() {}
	}
	otel.SetLogger(logr.Discard()) // the SDK would log the value of a malformed OTEL_EXPORTER_OTLP_HEADERS
	failureLog := &rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		failureLog.Do(func() { logger.Warn("OpenTelemetry reported an error, so spans may be lost", "error", err) })
	}))
	exporter, err := newExporter(ctx)
	if err != nil {
		logger.Warn("tracing is off", "error", err)
		return func() {}
	}
	service, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "sentinel"), attribute.String("service.version", version)),
		resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		logger.Warn("OTEL_RESOURCE_ATTRIBUTES is partly ignored", "error", err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service)) // a full queue drops spans
	active.Store(&tracing{
		tracer:          provider.Tracer("github.com/sentinel/sentinel"),
		untaintedTraces: otter.Must(&otter.Options[runTrace, struct{}]{MaximumSize: maxUntaintedTraces}),
	})
	return func() {
		flushContext, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		if err := provider.Shutdown(flushContext); err != nil {
			logger.Warn("the last spans were not exported", "error", err)
		}
	}
}

func isRequested() bool {
	if strings.EqualFold(getenv("OTEL_SDK_DISABLED"), "true") {
		return false
	}
	if exporters := getenv("OTEL_TRACES_EXPORTER"); exporters != "" {
		return strings.Contains(strings.ToLower(exporters), "otlp") // a comma-separated list
	}
	return getExporterSetting("ENDPOINT") != ""
}

func newExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	switch protocol := strings.ToLower(getExporterSetting("PROTOCOL")); protocol {
	case "", "http/protobuf":
		return otlptracehttp.New(ctx)
	case "grpc":
		return otlptracegrpc.New(ctx)
	default:
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q; it must be http/protobuf or grpc", protocol)
	}
}

// getExporterSetting returns the exporter's variable with suffix, preferring the one for traces.
func getExporterSetting(suffix string) string {
	return cmp.Or(getenv("OTEL_EXPORTER_OTLP_TRACES_"+suffix), getenv("OTEL_EXPORTER_OTLP_"+suffix))
}

func getenv(name string) string { return strings.TrimSpace(os.Getenv(name)) }
