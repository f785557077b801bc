// Package gateway is the MCP front end of the engine. It routes each request to a tool
// server, has the engine authorize it, forwards it, and reports the result. It contains no
// HTTP or SQL. [Gateway.handleCall] shows the order of these steps.
package gateway

import (
	"context"
	"log/slog"
	"sync"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/keys"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/mcp/catalogue/registry"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// Options configure a [Gateway].
type Options struct {
	registry.Options
	Engine *engine.Engine
	Keys   *keys.Ring
	// Workspace is nil unless the gateway serves one local client.
	Workspace Workspace

	// OnResultTooLarge and OnTimeout are called for each call that exceeds the result size limit or the
	// timeout, respectively. They return the name of the setting for that limit on the named server.
	OnResultTooLarge, OnTimeout func(server string) (setting string)
}

// Gateway is safe for concurrent use.
type Gateway struct {
	engine    *engine.Engine
	options   Options
	logger    *slog.Logger
	registry  *registry.Registry
	views     viewCache
	resources *resourceIndexes
	listeners listenerSet
	forms     openFormSet
	suspended suspendedCallSet

	draining context.Context
	drain    context.CancelFunc
	stop     context.CancelFunc
	group    sync.WaitGroup
}

// New starts a gateway, which lists its tool servers in the background.
func New(options Options) *Gateway {
	g := &Gateway{engine: options.Engine, options: options, logger: options.Logger, resources: newResourceIndexes()}
	ctx, stop := context.WithCancel(context.Background())
	g.stop = stop
	g.draining, g.drain = context.WithCancel(ctx)
	g.registry = registry.Start(ctx, &g.group, options.Options)
	g.group.Go(func() { g.watchCatalogue(ctx) })
	return g
}

// Registry returns the live catalogue.
func (g *Gateway) Registry() *registry.Registry { return g.registry }

// Policy returns tenant's active policy, bound to the current catalogue.
func (g *Gateway) Policy(tenant string) *policy.Policy {
	return g.engine.BindPolicy(tenant, g.registry.Current()).Policy
}

// Drain begins a shutdown: calls stop waiting for approval.
func (g *Gateway) Drain() {
	g.drain()
	g.engine.Drain()
}

// Close stops the gateway's background work. It does not close the engine.
func (g *Gateway) Close() {
	g.stop()
	g.group.Wait()
}

// For returns the MCP service that handles the requests of caller.
func (g *Gateway) For(caller authn.Principal) mcp.Service { return service{g, caller} }

type service struct {
	*Gateway
	caller authn.Principal
}

func (s service) Call(ctx context.Context, request mcp.Request) (rawjson.Value, error) {
	switch request.Method {
	case mcp.ToolsCall, mcp.PromptsGet, mcp.ResourcesRead, mcp.Complete:
		return traceRequest(ctx, request, func(ctx context.Context) (rawjson.Value, error) {
			return s.handleCallWithSignIn(ctx, &call{caller: s.caller, request: request})
		})
	case mcp.ToolsList, mcp.PromptsList, mcp.TemplatesList, mcp.ResourcesList:
		return traceRequest(ctx, request, func(ctx context.Context) (rawjson.Value, error) { return s.handleList(ctx, request) })
	}
	return rawjson.Value{}, mcp.Errorf(mcp.CodeMethodNotFound, "Sentinel does not relay %.100q", request.Method)
}
