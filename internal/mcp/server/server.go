// Package server implements the client-facing MCP transports. It serves both protocol eras, over
// Streamable HTTP ([Handler]) and on standard input and output ([Stdio]), and translates each to and
// from [mcp.Service]. It contains no policy or authentication logic.
package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strconv"
	"time"

	"github.com/sentinel/sentinel/internal/inflight"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// Options configure either transport. Only Sessions, for a [Handler], is required.
type Options struct {
	Sessions Sessions
	Logger   *slog.Logger
	// Version is the Sentinel version that is reported to clients.
	Version string
	// MaxCalls limits one account's requests in flight in this process.
	MaxCalls int
	// MaxStreams limits one account's open GET and subscriptions/listen streams.
	MaxStreams int
	// MaxLineBytes limits the size of a message on standard input.
	MaxLineBytes int
	// OnLimitExceeded is called for each request that a limit rejects.
	OnLimitExceeded func(Limit)
}

// The defaults of [Options].
const (
	defaultMaxCalls     = 256
	defaultMaxStreams   = 1024 // two for each session that an account may have
	defaultMaxLineBytes = 4 << 20
)

// Limit names a per-account limit. Its value is used as a metric label.
type Limit string

// The per-account limits.
const (
	LimitSessions Limit = "sessions"
	LimitCalls    Limit = "calls"
	LimitStreams  Limit = "streams"
)

// keepAliveInterval is well below the 60 s idle timeout of common proxies.
const keepAliveInterval = 10 * time.Second

// server contains the state that both transports need.
type server struct {
	Options
	info          rawjson.Value
	callCounter   inflight.Counter
	streamCounter inflight.Counter
	legacyTools   *legacyToolCache
	// draining is cancelled when streams must close for shutdown.
	draining context.Context
	drain    context.CancelFunc
}

func newServer(options Options) *server {
	options.Logger = cmp.Or(options.Logger, slog.Default())
	options.MaxCalls = cmp.Or(options.MaxCalls, defaultMaxCalls)
	options.MaxStreams = cmp.Or(options.MaxStreams, defaultMaxStreams)
	options.MaxLineBytes = cmp.Or(options.MaxLineBytes, defaultMaxLineBytes)
	if options.OnLimitExceeded == nil {
		options.OnLimitExceeded = func(Limit) {}
	}
	s := &server{Options: options, legacyTools: new(legacyToolCache)}
	s.info = rawjson.From(map[string]string{"name": "sentinel", "title": "Sentinel", "version": cmp.Or(options.Version, "dev")})
	s.draining, s.drain = context.WithCancel(context.Background())
	return s
}

// exchange is one request and the output stream to the client that sent it.
type exchange struct {
	request     mcp.Message
	service     mcp.Service
	out         *outbox
	memory      *inflight.Reservation // nil on stdio
	legacyTools *legacyToolCache      // set for a legacy request
	// connection is cancelled when nothing more can be sent to the client, and draining is cancelled when
	// nothing more will be received. Either cancellation ends the wait for an input response.
	connection, draining context.Context
	progress             progressMeter
	cancel               context.CancelCauseFunc // set while the exchange is in a callSet
}

// errCancelled is the cancellation cause of a request that its client cancelled. Such a request gets
// no response.
var errCancelled = errors.New("the client cancelled the request")

var errStopping = errors.New("the gateway is stopping")

// buildResponse returns the response to request id. An err that is not an [*mcp.Error] becomes an
// internal error.
func buildResponse(id, result rawjson.Value, err error) mcp.Message {
	if err == nil {
		return mcp.Message{ID: id, Result: result}
	}
	rpcErr, ok := errors.AsType[*mcp.Error](err)
	if !ok {
		rpcErr = mcp.Errorf(mcp.CodeInternal, "%v", err)
	}
	return mcp.Message{ID: id, Error: rpcErr}
}

// callService passes one round trip of a request to the service.
func (x *exchange) callService(ctx context.Context, request mcp.Request) (rawjson.Value, error) {
	switch request.Method {
	case mcp.ToolsList, mcp.ToolsCall, mcp.PromptsList, mcp.PromptsGet,
		mcp.ResourcesList, mcp.TemplatesList, mcp.ResourcesRead, mcp.Complete:
	default:
		return rawjson.Value{}, mcp.Errorf(mcp.CodeMethodNotFound, "method not found: %.100q", request.Method)
	}
	level := request.Client.LogLevel
	x.progress.startRoundTrip()
	request.Notify = func(n mcp.Notification) {
		if ctx.Err() == nil && n.PassesLevel(level) && x.progress.acceptProgress(n) {
			x.out.tryEnqueue(mcp.Message{Method: n.Method, Params: n.Params})
		}
	}
	request.Memory = x.memory
	reservedBefore := x.memory.Size()
	result, err := x.service.Call(ctx, request)
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	// The service has reserved memory for a tool server's result, but not for a list that is shared
	// between requests. Each response contains a copy of such a list, so the copy is reserved here.
	if unreserved := int64(result.Size()) - (x.memory.Size() - reservedBefore); unreserved > 0 {
		if err := x.memory.Grow(unreserved); err != nil {
			return rawjson.Value{}, mcp.Errorf(mcp.CodeDenied, "the result of %s was discarded: %v", request.Method, err)
		}
	}
	return result, err
}

// progressMeter keeps a request's progress values increasing, as MCP requires, although a server
// restarts its count in each round trip.
type progressMeter struct{ highest, minimum float64 }

func (m *progressMeter) startRoundTrip() { m.minimum = m.highest }

func (m *progressMeter) acceptProgress(n mcp.Notification) bool {
	if n.Method != mcp.Progress {
		return true
	}
	progress, _ := strconv.ParseFloat(n.Params.Get("progress").String(), 64)
	m.highest = max(m.highest, progress)
	return m.minimum == 0 || progress > m.minimum
}

var emptyObject = rawjson.Object()
