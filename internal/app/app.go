// Package app builds Sentinel's components from a configuration, connects them, and shuts them down.
// It never modifies a configuration; a reload replaces it.
package app

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sentinel/sentinel/internal/admin"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/keys"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/limiter/envoy"
	"github.com/sentinel/sentinel/internal/limiter/httplimit"
	"github.com/sentinel/sentinel/internal/mcp/catalogue/registry"
	"github.com/sentinel/sentinel/internal/mcp/gateway"
	"github.com/sentinel/sentinel/internal/notify"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/store"
)

// Version is the module's version, unless a release build sets it.
var Version = ""

func init() {
	if info, ok := debug.ReadBuildInfo(); ok && Version == "" {
		Version = info.Main.Version
	}
}

// App is a running Sentinel without its listeners.
type App struct {
	// Config is the configuration at start-up. Read a key that a reload can change from [App.GetCurrentConfig].
	Config   *config.Config
	Logger   *slog.Logger
	Registry *prometheus.Registry
	Keys     *keys.Ring
	Store    *store.Store
	Verifier *authn.TokenVerifier
	Limiter  *limiter.Limiter
	Engine   *engine.Engine
	Gateway  *gateway.Gateway

	HTTPLimiter        *httplimit.Limiter
	Envoy              *envoy.Service // nil unless `serve` has an envoy section
	overrides          *admin.OverrideLoader
	isPollingOverrides bool

	options         Options
	current         atomic.Pointer[generation]
	frontend        *frontend // nil unless NewServer has been called
	retiring        retiringServers
	hasReloadFailed atomic.Bool

	notifier      *notify.Notifier // nil except for `serve`
	limitExceeded *prometheus.CounterVec
	draining      context.Context // cancelled by Drain and Close
	drain         context.CancelFunc
	background    sync.WaitGroup  // goroutines that end with draining or open
	open          context.Context // cancelled by Close
	markClosed    context.CancelFunc
}

// generation contains the components that a reload replaces together. It is immutable.
type generation struct {
	cfg      *config.Config
	policies Policies
	servers  Servers
}

// GetCurrentConfig returns the configuration of the last reload, or else a.Config.
func (a *App) GetCurrentConfig() *config.Config { return a.current.Load().cfg }

// GetServers returns the current tool servers.
func (a *App) GetServers() Servers { return a.current.Load().servers }

// Options are the settings that differ between `serve` and `stdio`.
type Options struct {
	Logger *slog.Logger
	// Approvers is the default for the configuration's approvers.
	Approvers []run.Approver
	// RunScope, if not empty, overrides the configuration's run_scope.
	RunScope run.Scope
	// Roots requests the client's roots. It is nil unless there is exactly one client.
	Roots func(context.Context) (rawjson.Value, error)
	// Workspace is set together with Roots.
	Workspace gateway.Workspace
}

// Start builds the components. Tool servers are listed in the background; see
// [App.WaitForToolServers].
func Start(ctx context.Context, cfg *config.Config, options Options) (_ *App, err error) {
	a := &App{Config: cfg, Logger: options.Logger, Registry: prometheus.NewRegistry(), options: options}
	a.current.Store(&generation{cfg: cfg})
	a.draining, a.drain = context.WithCancel(context.Background())
	a.open, a.markClosed = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			a.Close()
		}
	}()
	a.Registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	a.limitExceeded = promauto.With(a.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "sentinel_limit_refusals_total", Help: "Requests and results rejected because they exceeded a resource limit.",
	}, []string{"limit"})

	policies, err := LoadPolicies(cfg)
	if err != nil {
		return nil, err
	}
	if a.Limiter, err = limiter.New(ctx, cfg.Config, limiter.Options{Log: a.Logger, Registerer: a.Registry}); err != nil {
		return nil, err
	}
	a.Verifier = authn.NewTokenVerifier(ctx, cfg.App.JWTConfig(), cfg.CollectPlans(), a.Logger)
	a.HTTPLimiter = httplimit.New(a.Limiter, a.Verifier, &cfg.App)
	if a.Store, a.Keys, err = createStore(ctx, cfg); err != nil {
		return nil, err
	}
	if err := a.startCounterJournal(); err != nil {
		return nil, err
	}
	a.overrides = &admin.OverrideLoader{Store: a.Store, Limiter: a.Limiter}
	if err := a.startLimiterPolling(ctx, cfg); err != nil {
		return nil, err
	}
	if cfg.Approvers != nil {
		options.Approvers = cfg.Approvers
	}
	a.Engine, err = engine.New(ctx, engine.Options{
		Store: a.Store, Keys: a.Keys, Logger: a.Logger, Registerer: a.Registry,
		DefaultPolicy: policies.Default, TenantPolicies: policies.ByTenant, PolicyFlags: cfg.Starter, Limiter: toolLimits{cfg, a.Limiter},
		Disk:            newDisk(cfg),
		PathLockFile:    findPathLockFile(cfg),
		IdentifiesUsers: cfg.App.UserClaim != "" || cfg.App.GroupsClaim != "",
		RunScope:        cmp.Or(options.RunScope, cfg.RunScope), RunIdleTimeout: toDuration(cfg.RunIdleSeconds),
		Approvers: options.Approvers, ApprovalTimeout: toDuration(cfg.ApprovalWaitSeconds),
		Retention: time.Duration(cfg.RetentionDays) * 24 * time.Hour,
	})
	if err != nil {
		return nil, err
	}
	a.logPostedPolicies()
	a.logObserveMode()
	a.current.Store(&generation{cfg, policies, a.newServers(cfg)})
	a.Gateway = gateway.New(gateway.Options{
		Options: registry.Options{
			Store: a.Store, Servers: a.GetServers().ListRegistryEntries(), Lenient: !cfg.CatalogueStrict, Accepted: cfg.CatalogueApprovals,
			RefreshInterval: toDuration(cfg.CatalogueRecheckSeconds), Command: FormatCommandPrefix(cfg), Logger: a.Logger,
		},
		Engine: a.Engine, Keys: a.Keys, Workspace: options.Workspace,
		OnResultTooLarge: a.newLimitCallback(config.EnvMaxResultBytes, "max_result_bytes", func(c toolserver.Config) int64 { return c.MaxResultBytes }),
		OnTimeout:        a.newLimitCallback(config.EnvDownstreamTimeout, "timeout_seconds", func(c toolserver.Config) int64 { return c.TimeoutSeconds }),
	})
	return a, nil
}

// newServers returns the tool servers of cfg, connected to the store.
func (a *App) newServers(cfg *config.Config) Servers {
	servers := NewServers(cfg, a.Logger, a.options.Roots)
	servers.SetIssuerVerifier(a.Store.PinIssuer)
	servers.EnableSignIn(cfg, a.Store, a.Logger)
	return servers
}

// findPathLockFile returns the file that serializes the path writes of the processes that
// share the data directory, or "" for a replica that has no data directory.
func findPathLockFile(cfg *config.Config) string {
	if _, err := os.Stat(cfg.DataDir); err != nil {
		return ""
	}
	return filepath.Join(cfg.DataDir, "paths.lock")
}

func toDuration(seconds int64) time.Duration { return time.Duration(seconds) * time.Second }

// recordLimitExceeded counts one rejection by the named resource limit.
func (a *App) recordLimitExceeded(limit string) { a.limitExceeded.WithLabelValues(limit).Inc() }

// newLimitCallback returns a callback that calls recordLimitExceeded(variable), and returns the name of
// the limit's setting: key if getOverride is not zero for the server, and otherwise variable.
func (a *App) newLimitCallback(variable, key string, getOverride func(toolserver.Config) int64) func(server string) string {
	return func(name string) string {
		a.recordLimitExceeded(variable)
		for _, server := range a.GetServers() {
			if server.Config.Name == name && getOverride(server.Config) != 0 {
				return "the server's " + key
			}
		}
		return variable
	}
}

// WaitForToolServers waits, up to the startup timeout, for each tool server's first listing. It fails
// if two servers have a tool with the same name. A slower server is added when its listing arrives.
func (a *App) WaitForToolServers(ctx context.Context) error {
	return config.Invalid(a.Gateway.Registry().WaitForStartup(ctx).CheckNameConflicts())
}

// Drain begins a shutdown: event streams end, and calls stop waiting for approval.
func (a *App) Drain() {
	a.drain()
	a.Gateway.Drain()
}

// Close stops the tool servers and closes the stores.
func (a *App) Close() {
	a.drain()
	a.markClosed()
	a.background.Wait()
	if a.notifier != nil {
		a.notifier.Close()
	}
	var err error
	if a.Gateway != nil {
		a.Gateway.Close()
	}
	if a.Engine != nil {
		a.Engine.Close()
	}
	a.GetServers().Close()
	if a.Verifier != nil {
		a.Verifier.Close()
	}
	if a.Limiter != nil {
		err = a.Limiter.Close()
	}
	if a.Store != nil {
		err = errors.Join(err, a.Store.Close())
	}
	if err != nil {
		a.Logger.Error("cannot close the limiter or the store", "error", err)
	}
}
