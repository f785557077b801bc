// Package check inspects a configuration and its tool servers without serving them: [Run] reports the
// problems that startup would encounter, and [Scaffold] drafts a policy. Neither creates a store or
// writes to one.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sentinel/sentinel/internal/app"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/datadir"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/policy/lint"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/mcp/catalogue"
	"github.com/sentinel/sentinel/internal/mcp/catalogue/registry"
	"github.com/sentinel/sentinel/internal/pin"
	"github.com/sentinel/sentinel/internal/store"
)

// Options configures [Run].
type Options struct {
	Offline        bool // start no tool server and open no connection
	FailOnWarnings bool
}

// Run returns the errors that would stop `serve`, except those from binding its ports. Non-fatal
// problems are in the report.
func Run(ctx context.Context, cfg *config.Config, logger *slog.Logger, options Options) (*Report, error) {
	r := &Report{Config: cfg.File, DataDir: cfg.StoreLocation(), Offline: options.Offline, RateLimits: len(cfg.Policies)}
	r.checkAgents(ctx)
	if !cfg.HasServices() && r.Sandbox == nil {
		return nil, config.Invalid(errors.New("there are neither servers nor policies to check; put a server's command after --, or run `sentinel init`"))
	}
	policies, policyErr := app.LoadPolicies(cfg)
	_, tlsErr := app.LoadTLS(cfg)
	envoyFiles, envoyErr := app.LoadEnvoyFiles(cfg)
	if err := errors.Join(policyErr, tlsErr, envoyErr, checkTokens(cfg)); err != nil {
		return nil, err
	}
	r.Warnings = slices.Concat(cfg.Warnings, r.Warnings, findUnreachablePlans(cfg), findUnboundedKeys(cfg))
	if envoyFiles != nil {
		r.Envoy = &Envoy{Domains: envoyFiles.Rules.DomainCount(), RateLimits: envoyFiles.Rules.LimitCount()}
	}
	var stored *store.Store
	var err error
	r.IsStoreSkipped = options.Offline && cfg.Postgres != nil
	if !r.IsStoreSkipped {
		stored, err = app.OpenStore(ctx, cfg)
	}
	activePolicies := policies.ByTenant
	r.HasStore = stored != nil
	if r.HasStore {
		defer stored.Close()
		activePolicies, err = policies.LoadActive(ctx, cfg, stored)
	}
	if err != nil && !errors.Is(err, app.ErrNoStore) {
		return nil, err
	}

	var servers []policy.Server
	if options.Offline {
		err = r.readPending(ctx, cfg, stored)
	} else {
		servers, err = r.checkOnline(ctx, cfg, logger, stored)
	}
	if err != nil {
		return nil, err
	}
	r.reportPending(cfg)
	if len(cfg.Servers) > 0 {
		r.lintPolicies(cfg, policies, activePolicies, servers)
	}
	r.OK = len(r.Problems) == 0 && (!options.FailOnWarnings || r.countWarnings() == 0)
	return r, nil
}

// checkOnline checks Redis and lists the tool servers, adds the results to r, and returns the servers.
func (r *Report) checkOnline(ctx context.Context, cfg *config.Config, logger *slog.Logger, stored *store.Store) ([]policy.Server, error) {
	if err := r.checkRedis(ctx, cfg, logger); err != nil {
		return nil, err
	}
	authn.NewTokenVerifier(ctx, cfg.App.JWTConfig(), nil, logger).Close() // logs a warning if the JWKS fetch fails
	snapshot, err := discoverCatalogue(ctx, cfg, logger, stored, stored)
	if err != nil {
		return nil, err
	}
	r.describeCatalogue(snapshot)
	return snapshot.PolicyServers(), nil
}

// checkTokens validates the generated token files that startup would use, if they exist.
func checkTokens(cfg *config.Config) (problems error) {
	for file, used := range map[datadir.SecretFile]bool{
		datadir.AdminToken: cfg.AdminToken == "",
		datadir.AgentToken: !cfg.HasAgentCredential() && !cfg.AllowAnonymous,
	} {
		if _, err := datadir.Dir(cfg.DataDir).ReadSecret(file); used && !errors.Is(err, fs.ErrNotExist) {
			problems = errors.Join(problems, err)
		}
	}
	return problems
}

func (r *Report) checkRedis(ctx context.Context, cfg *config.Config, logger *slog.Logger) error {
	limits, err := limiter.New(ctx, cfg.Config, limiter.Options{Log: logger, Registerer: prometheus.NewRegistry()})
	if err != nil {
		return err
	}
	if err := limits.Ready(ctx); err != nil {
		r.Problems = append(r.Problems, fmt.Sprintf("Redis is not ready, so the fail modes would apply: %v", err))
	}
	return limits.Close()
}

// readPending adds to r the definitions that stored lists as awaiting approval.
func (r *Report) readPending(ctx context.Context, cfg *config.Config, stored *store.Store) error {
	if stored == nil {
		return nil
	}
	for _, configured := range cfg.Servers {
		pins, err := stored.ListPins(ctx, configured.Name)
		if err != nil {
			return err
		}
		accepted := (&registry.Server{Prefix: configured.Prefix}).Accepts(cfg.CatalogueApprovals)
		for _, storedPin := range pins {
			if storedPin.Offered != "" && !accepted(catalogue.Definition{Key: storedPin.Key, Canonical: storedPin.Offered}) {
				r.Pending = append(r.Pending, storedPin.Pending())
			}
		}
	}
	return nil
}

func (r *Report) describeCatalogue(snapshot *registry.Snapshot) {
	for i, server := range snapshot.PolicyServers() {
		if err := wrapListError(snapshot.Servers[i]); awaitsSignIn(snapshot.Servers[i]) {
			r.Warnings = append(r.Warnings, err.Error())
		} else if err != nil {
			r.Problems = append(r.Problems, err.Error())
		} else {
			r.Servers = append(r.Servers, Server{server.Name, len(server.Tools)})
		}
	}
	r.Warnings = append(r.Warnings, findLongToolNames(snapshot.Items)...)
	for _, item := range snapshot.Items {
		if item.Unapproved {
			r.Pending = append(r.Pending, item.Server.Pins[pin.Key{Kind: item.Kind, Name: item.ServerSideName}].Pending())
		} else if item.BlockReason != "" {
			r.Problems = append(r.Problems, fmt.Sprintf("the %s %q is withheld, because %s", item.Kind, item.Name, item.BlockReason))
		}
	}
}

func (r *Report) reportPending(cfg *config.Config) {
	if len(r.Pending) == 0 {
		return
	}
	hint := fmt.Sprintf("start Sentinel and review them with `%s catalogue diff`, or put the fingerprints in catalogue_approvals", app.FormatCommandPrefix(cfg))
	if cfg.CatalogueStrict {
		r.Problems = append(r.Problems, fmt.Sprintf("%s would be withheld; %s", formatCount(len(r.Pending), "definition"), hint))
	} else {
		r.Warnings = append(r.Warnings, fmt.Sprintf("%s would be served unapproved; %s", formatCount(len(r.Pending), "definition"), hint))
	}
}

// lintPolicies lints each active policy once, even if several tenants share it.
func (r *Report) lintPolicies(cfg *config.Config, files app.Policies, activePolicies map[string]*policy.Policy, servers []policy.Server) {
	indexByPolicy := map[*policy.Policy]int{}
	add := func(p *policy.Policy, source string) *Policy {
		if _, reviewed := indexByPolicy[p]; !reviewed {
			indexByPolicy[p] = len(r.Policies)
			report := lint.Lint(p, servers)
			report.CheckCallerReferences(p, servers, lint.CallerClaims{HasUser: cfg.App.UserClaim != "", HasGroups: cfg.App.GroupsClaim != ""})
			r.Policies = append(r.Policies, Policy{Source: source, Version: p.Version(), IsObserving: p.IsObserving(), Report: report})
		}
		return &r.Policies[indexByPolicy[p]]
	}
	add(files.Default, cmp.Or(cfg.Policy, "the starter policy"))
	for _, tenant := range slices.Sorted(maps.Keys(activePolicies)) {
		source := cfg.TenantPolicies[tenant]
		if activePolicies[tenant] != files.ByTenant[tenant] {
			source = "the store"
		}
		reviewed := add(activePolicies[tenant], source)
		if activePolicies[tenant] != files.Default {
			reviewed.Tenants = append(reviewed.Tenants, tenant)
		}
	}
}
