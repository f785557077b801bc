package app

import (
	"context"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sentinel/sentinel/internal/admin"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/config/reverseproxy"
	"github.com/sentinel/sentinel/internal/limiter/proxy"
	"github.com/sentinel/sentinel/internal/server"
	"github.com/sentinel/sentinel/internal/server/api"
	"github.com/sentinel/sentinel/internal/server/console"
)

// NewServer builds the HTTP server with its API and console, and returns it with the
// credentials that it accepts. It must be called at most once.
func (a *App) NewServer(ctx context.Context) (*server.Server, authn.Credentials, error) {
	cfg := a.Config
	credentials, err := loadCredentials(cfg)
	if err != nil {
		return nil, credentials, err
	}
	a.frontend = new(frontend)
	err = registerAdminToken(ctx, a.Store, cfg, credentials.Admin, func(isTrusted bool) error {
		a.frontend.isTrusted = isTrusted
		return registerOperatorSettings(ctx, a.Store, cfg, isTrusted)
	})
	if err != nil {
		return nil, credentials, err
	}
	authenticator := a.newAuthenticator(ctx, credentials)
	adminService := admin.Service{Store: a.Store, Limiter: a.Limiter, Overrides: a.overrides, Engine: a.Engine}
	apiHandler := a.newAPI(authenticator, adminService)
	var consoleHandler *console.Handler
	if cfg.Dashboard {
		consoleHandler = console.New(a.draining, &a.background, console.Options{
			Logger: a.Logger, API: apiHandler, Store: a.Store, Limiter: a.Limiter, Admin: adminService, Authenticator: authenticator,
			Catalogue: a.Gateway.Registry(), Metrics: a.Registry,
			GetPolicy: a.Gateway.Policy, GetLimits: a.getTenantLimits,
			GetLimitPolicies: func() map[string]ratelimits.Policy { return a.GetCurrentConfig().Policies },
			GetProxyConfig:   func() *reverseproxy.Config { return a.GetCurrentConfig().Proxy },
			OpenID:           newOpenIDClient(cfg), Keys: a.Keys,
			PublicURL: cfg.PublicURL, ListSignInServices: a.listSignInServices,
		})
	}
	// Each series starts at zero, so that an alert on its increase detects the first rejection.
	for _, limit := range append(server.ListFixedLimits(), config.EnvMaxBodyBytes, config.EnvRatePerMinute, config.EnvMaxActiveRuns,
		config.EnvMaxRetainedRuns, config.EnvMaxSubscribers, config.EnvMaxResultBytes, config.EnvDownstreamTimeout) {
		a.limitExceeded.WithLabelValues(limit)
	}
	httpServer, err := server.New(server.Options{
		Logger: a.Logger, Version: Version,
		Store: a.Store, Engine: a.Engine, Gateway: a.Gateway, Limiter: a.Limiter, Authenticator: authenticator, Verifier: a.Verifier,
		APIRoutes: apiHandler.Routes(), Console: consoleHandler, Frontends: a.newFrontendOptions(),
		MetricsHandler: promhttp.HandlerFor(a.Registry, promhttp.HandlerOpts{}),
		TrustedProxies: cfg.TrustedProxies, AllowedHosts: cfg.AllowedHosts,
		PublicURL: cfg.PublicURL, MCPScopes: cfg.App.MCPScopes,
		MCPAudience: cfg.App.MCPAudience, JWTIssuer: cfg.App.JWTIssuer, HasReloadFailed: a.hasReloadFailed.Load,
		MaxBodyBytes: cfg.MaxBodyBytes, RatePerMinute: cfg.RatePerMinute,
		GetTenantRatePerMinute: func(tenant string) int64 { return a.getTenantLimits(tenant).RatePerMinute },
		ShutdownDelay:          cfg.ShutdownDelay(),
		OnLimitExceeded:        a.recordLimitExceeded, OnDrain: a.Drain,
	}, a.buildServerSettings())
	a.frontend.server, a.frontend.authenticator = httpServer, authenticator
	return httpServer, credentials, err
}

func (a *App) getTenantLimits(tenant string) config.Limits {
	return a.GetCurrentConfig().GetTenantLimits(tenant)
}

// buildServerSettings returns the settings for the current configuration.
func (a *App) buildServerSettings() server.Settings {
	current := a.current.Load()
	settings := server.Settings{
		Proxy: current.cfg.Proxy, HasToolServers: len(current.servers) > 0,
		MaxResultBytes: current.cfg.MaxResultBytes, MaxCallTimeout: toDuration(current.cfg.DownstreamTimeoutSeconds),
	}
	for _, toolServer := range slices.Concat(current.servers, a.retiring.list()) {
		settings.MaxResultBytes = max(settings.MaxResultBytes, toolServer.spec.maxResultBytes)
		settings.MaxCallTimeout = max(settings.MaxCallTimeout, toolServer.spec.timeout)
	}
	return settings
}

// newAuthenticator accepts credentials, run tokens and, if their audiences are set, JWTs.
func (a *App) newAuthenticator(ctx context.Context, credentials authn.Credentials) *authn.Authenticator {
	ctx = context.WithoutCancel(ctx) // requests are still authenticated during shutdown
	credentials.Rejections = a.Verifier.Rejections()
	credentials.FindRunOpener = func(runID string) (authn.Principal, error) {
		opener, _, err := a.Engine.FindTask(ctx, runID)
		return opener, err
	}
	if audience := a.Config.App.MCPAudience; audience != "" {
		credentials.JWT = a.Verifier.ForAudience(audience)
	}
	if a.Config.App.AdminAudience != "" {
		credentials.OperatorJWT = a.Verifier.ForOperators(a.Config.App.JWTConfig())
	}
	return authn.New(credentials, a.Keys.RunToken)
}

func (a *App) newAPI(authenticator *authn.Authenticator, adminService admin.Service) *api.Handler {
	cfg := a.Config
	options := api.Options{
		Store: a.Store, Engine: a.Engine, Admin: adminService, Authenticator: authenticator,
		Catalogue: a.Gateway.Registry(), GetPolicy: a.Gateway.Policy, GetLimits: a.getTenantLimits,
		Subscribers: promauto.With(a.Registry).NewGauge(prometheus.GaugeOpts{
			Name: "sentinel_sse_subscribers", Help: "Event streams that this process is serving.",
		}),
		ListToolServers: a.listToolServers, ListConfiguredTenants: func() []string { return a.GetCurrentConfig().Tenants() },
		AllowAnyTenant: cfg.App.AllowAnyTenant, RunScope: cfg.RunScope, MaxRetainedRuns: cfg.MaxRetainedRuns,
		Version: Version, StoreName: "sqlite", CounterStoreName: "memory", RetentionDays: cfg.RetentionDays,
	}
	if cfg.Postgres != nil {
		options.StoreName = "postgres"
	}
	if a.Limiter.IsShared() {
		options.CounterStoreName = "redis"
	}
	return api.New(a.draining, &a.background, options)
}

func (a *App) listToolServers() (toolServers []api.ToolServer) {
	for _, toolServer := range a.GetServers() {
		transport := "http"
		if toolServer.Config.Command != "" {
			transport = "stdio"
		}
		toolServers = append(toolServers, api.ToolServer{
			Name: toolServer.Config.Name, Transport: transport, Prefix: toolServer.Config.Prefix,
			IsShared: toolServer.Config.Shared, GetStatus: toolServer.ObserveStatus,
		})
	}
	return toolServers
}

func (a *App) newFrontendOptions() server.FrontendOptions {
	cfg := a.Config
	logForwardAuthGaps(a.Logger, cfg)
	return server.FrontendOptions{
		Limiter: a.HTTPLimiter, AcceptsJWTs: cfg.App.AcceptsJWTs(), ServiceToken: cfg.ServiceToken,
		Options: proxy.Options{
			PerMinute: cfg.RatePerMinute, OnLimitExceeded: func() { a.recordLimitExceeded(config.EnvRatePerMinute) },
			Trusted: cfg.TrustedProxies, CORSOrigins: cfg.App.CORSOrigins, Dialect: cfg.App.Headers, Log: a.Logger,
		},
	}
}
