// Package server contains Sentinel's HTTP listeners and the middleware that every request
// passes: body limits, authentication, origin checks and the rate limit. It serves /mcp and
// the health endpoints itself. Packages api and console contain the other handlers.
package server

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/inflight"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/limiter/envoy"
	"github.com/sentinel/sentinel/internal/limiter/proxy"
	"github.com/sentinel/sentinel/internal/mcp/gateway"
	mcpserver "github.com/sentinel/sentinel/internal/mcp/server"
	"github.com/sentinel/sentinel/internal/server/console"
	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/store"
)

// Options are the dependencies and settings of a [Server].
type Options struct {
	Logger        *slog.Logger
	Version       string
	Store         *store.Store
	Engine        *engine.Engine
	Gateway       *gateway.Gateway
	Limiter       *limiter.Limiter
	Authenticator *authn.Authenticator
	// Verifier is used only to report whether its keys have been fetched.
	Verifier *authn.TokenVerifier

	APIRoutes      route.Table
	Console        *console.Handler // nil disables the console
	MetricsHandler http.Handler
	Frontends      FrontendOptions
	Envoy          *envoy.Server // required if [Listeners] has an Envoy socket

	TrustedProxies authn.Proxies
	AllowedHosts   []string
	// PublicURL is the URL of the main listener for clients, without a trailing slash. It may be empty.
	PublicURL string
	// MCPAudience, JWTIssuer and MCPScopes are published as OAuth metadata if MCPAudience is not empty.
	MCPAudience, JWTIssuer string
	MCPScopes              []string
	// HasReloadFailed reports whether the files differ from the running configuration, because the last
	// reload failed.
	HasReloadFailed func() bool

	MaxBodyBytes int64
	// RatePerMinute is the rate limit of the operator and of each unauthenticated address.
	RatePerMinute          int64
	GetTenantRatePerMinute func(tenant string) int64
	ShutdownDelay          time.Duration

	// OnLimitExceeded is called for each rejection by a resource limit, with the limit's name.
	OnLimitExceeded func(limit string)
	// OnDrain is called during shutdown, and must end the streams and approval waits of the handlers.
	OnDrain func()
}

// Server serves HTTP on a set of [Listeners].
type Server struct {
	Options
	mcpHandler   *mcpserver.Handler
	memory       *inflight.Budget
	reads        inflight.Counter
	getOpenAPI   func() route.Object
	reverseProxy *proxy.Handler // nil if there is no reverse proxy
	settings     atomic.Pointer[Settings]

	storeProber, redisProber prober

	isShuttingDown atomic.Bool
	draining       context.Context // cancelled when the listeners close
	drain          context.CancelFunc
}

// New returns a server. It accepts no connections until [Server.Run] is called.
func New(options Options, settings Settings) (*Server, error) {
	s := &Server{
		Options: options,
		mcpHandler: mcpserver.New(mcpserver.Options{
			Sessions: options.Store, Logger: options.Logger, Version: options.Version,
			OnLimitExceeded: func(limit mcpserver.Limit) { options.OnLimitExceeded(string(limit)) },
		}),
		memory:     inflight.NewBudget(0, func() { options.OnLimitExceeded(limitMemory) }),
		getOpenAPI: sync.OnceValue(func() route.Object { return parseOpenAPI(options.Version) }),
	}
	s.draining, s.drain = context.WithCancel(context.Background())
	s.storeProber.check = func() error { return options.Store.CheckReadiness(s.draining) }
	s.redisProber.check = func() error { return options.Limiter.Ready(s.draining) }
	return s, s.ApplySettings(settings)
}

// ListFixedLimits returns the names of the server's resource limits that no setting changes.
func ListFixedLimits() []string {
	return []string{
		string(mcpserver.LimitSessions), string(mcpserver.LimitCalls), string(mcpserver.LimitStreams),
		limitMemory, limitReads, limitConnections,
	}
}
