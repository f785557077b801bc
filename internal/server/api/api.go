// Package api contains the handlers of the REST API: runs, events, approvals, grants, the
// catalogue and tenants. Package server authenticates each request before its handler runs.
package api

import (
	"context"
	"net/http"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sentinel/sentinel/internal/admin"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/inflight"
	"github.com/sentinel/sentinel/internal/mcp/catalogue/registry"
	mcpclient "github.com/sentinel/sentinel/internal/mcp/client"
	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/store"
)

// Options are the dependencies and settings of a [Handler].
type Options struct {
	Store           *store.Store
	Engine          *engine.Engine
	Admin           admin.Service
	Authenticator   *authn.Authenticator
	Catalogue       *registry.Registry
	ListToolServers func() []ToolServer
	// GetPolicy returns a tenant's active policy, bound to the current catalogue.
	GetPolicy func(tenant string) *policy.Policy
	GetLimits func(tenant string) config.Limits
	// Subscribers counts the open event streams.
	Subscribers prometheus.Gauge

	// ListConfiguredTenants lists the tenants that have a credential or a policy file.
	ListConfiguredTenants func() []string
	AllowAnyTenant        bool
	RunScope              run.Scope
	MaxRetainedRuns       int64

	// The remaining fields are used only in the /capabilities response.
	Version, StoreName, CounterStoreName string
	RetentionDays                        int64
}

// ToolServer is a tool server as /downstream reports it.
type ToolServer struct {
	Name, Transport, Prefix string
	IsShared                bool
	GetStatus               func() mcpclient.Status
}

// Handler serves the REST API. It is safe for concurrent use.
type Handler struct {
	Options
	draining context.Context
	feed     *store.Feed
	findings findingsCache
	// waitingCalls counts each account's requests to /v1/authorize that may wait for approval.
	waitingCalls inflight.Counter
}

// New returns a handler, and starts a goroutine in group. Cancelling draining ends that goroutine and
// the handler's event streams.
func New(draining context.Context, group *sync.WaitGroup, options Options) *Handler {
	return &Handler{Options: options, draining: draining, feed: options.Store.NewFeed(draining, group)}
}

// Routes returns the routes of the API.
func (h *Handler) Routes() route.Table {
	return route.Table{
		"/runs": {
			http.MethodGet:  {Roles: route.RunReaders, Handle: h.listRuns, ReadsPages: true},
			http.MethodPost: {Roles: authn.Tenant, Handle: h.openRun},
		},
		"/runs/{id}":         route.Get(route.RunReaders, h.getRun),
		"/runs/{id}/prompts": route.Post(authn.Tenant, h.addPrompt),
		"/runs/{id}/finish":  {http.MethodPost: {Roles: route.RunOwners, Handle: h.finishRun, CanEndRunOrSession: true}},
		"/runs/{id}/reset":   {http.MethodPost: {Roles: authn.Operator, Handle: h.resetRun, CanEndRunOrSession: true}},
		"/runs/{id}/replay":  route.GetPages(route.RunReaders, h.exportSpans),
		"/runs/{id}/audit":   route.GetPages(route.RunReaders, h.exportAlerts),

		"/v1/authorize": route.Post(authn.Tenant, traceRoute("/v1/authorize", h.authorizeCall)),
		"/v1/report":    route.Post(authn.Tenant, traceRoute("/v1/report", h.reportResult)),

		"/events":        route.GetPages(route.RunReaders, h.listEvents),
		"/events/stream": route.Get(route.RunReaders, h.streamEvents),
		"/audit/report":  route.GetPages(route.Auditors, h.getObserveReport),

		"/approvals":              route.Get(route.Resolvers, h.listApprovals),
		"/approvals/{id}/approve": route.Post(route.Resolvers, h.approveCall),
		"/approvals/{id}/deny":    route.Post(route.Resolvers, h.denyCall),
		"/grants":                 route.GetPages(route.Auditors|authn.ConsoleUser, h.listGrants),
		"/grants/{id}":            {http.MethodDelete: {Roles: authn.Operator | authn.ConsoleUser, Handle: h.revokeGrant}},
		"/remembered":             route.Get(route.Auditors, h.listPermanentGrants),
		"/remembered/{id}":        {http.MethodDelete: {Roles: authn.Operator, Handle: h.revokeGrant}},

		"/keys": {
			http.MethodGet:  {Roles: route.Auditors, Handle: h.listAPIKeys, ReadsPages: true},
			http.MethodPost: {Roles: authn.Operator, Handle: h.createAPIKey},
		},
		"/keys/{id}": {http.MethodDelete: {Roles: authn.Operator, Handle: h.revokeAPIKey}},

		"/v1/limits": route.GetPages(route.Auditors, h.listOverrides),
		"/v1/limits/{endpoint_id}/tenants/{tenant}": {
			http.MethodPut:    {Roles: authn.Operator, Handle: h.setOverride},
			http.MethodDelete: {Roles: authn.Operator, Handle: h.deleteOverride},
		},

		"/downstream":        route.Get(route.Readers, h.getDownstream),
		"/catalogue":         route.Get(route.Auditors, h.listPendingDefinitions),
		"/catalogue/approve": route.Post(authn.Operator, h.approveDefinition),

		"/tenants": route.Get(route.RunReaders, h.listTenants),
		"/tenants/{tenant}/policy": {
			http.MethodPost:   {Roles: authn.Operator, Handle: h.replacePolicy},
			http.MethodDelete: {Roles: authn.Operator, Handle: h.deletePolicy},
		},
		"/capabilities": route.Get(route.RunReaders, h.getCapabilities),
	}
}
