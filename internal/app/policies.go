package app

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/limiter/httplimit"
	"github.com/sentinel/sentinel/internal/store"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// Policies are the policies that the configuration refers to.
type Policies struct {
	Default  *policy.Policy // the starter policy, unless a file is named
	ByTenant map[string]*policy.Policy
}

// LoadPolicies reads and checks every policy file. It fails with [config.Error].
func LoadPolicies(cfg *config.Config) (Policies, error) {
	var problems []error
	loadPolicy := func(path string) *policy.Policy {
		loaded, err := policy.Load(path)
		if err == nil {
			loaded, err = loaded.WithFlags(cfg.Starter)
		}
		if err == nil {
			if err = engine.CheckRateLimits(loaded, toolLimits{cfg: cfg}.Check); err != nil {
				err = fmt.Errorf("%s: %w", path, err)
			}
		}
		problems = append(problems, err)
		return loaded
	}
	policies := Policies{ByTenant: map[string]*policy.Policy{}}
	if cfg.Policy != "" {
		policies.Default = loadPolicy(cfg.Policy)
	} else {
		var err error
		policies.Default, err = policy.NewStarter(cfg.Starter)
		problems = append(problems, err)
	}
	byPath := map[string]*policy.Policy{cfg.Policy: policies.Default}
	for _, tenant := range slices.Sorted(maps.Keys(cfg.TenantPolicies)) {
		path := cfg.TenantPolicies[tenant]
		if _, loaded := byPath[path]; !loaded {
			byPath[path] = loadPolicy(path)
		}
		policies.ByTenant[tenant] = byPath[path]
	}
	return policies, config.Invalid(errors.Join(problems...))
}

// LoadActive returns the active policy of each tenant with a tenant-specific policy: the stored policy
// if its version is higher than that of the policy file, and otherwise the policy file.
func (p Policies) LoadActive(ctx context.Context, cfg *config.Config, stored *store.Store) (map[string]*policy.Policy, error) {
	return engine.LoadTenantPolicies(ctx, engine.Options{
		Store: stored, DefaultPolicy: p.Default, TenantPolicies: p.ByTenant, PolicyFlags: cfg.Starter, Limiter: toolLimits{cfg: cfg},
	})
}

// logPostedPolicies warns of each posted policy that overrides a file.
func (a *App) logPostedPolicies() {
	for tenant, version := range a.Engine.ListPostedPolicies() {
		a.Logger.Warn("a posted policy overrides the tenant's policy file; to apply the file, raise its policy_version or run `"+
			FormatCommandPrefix(a.Config)+" policy delete TENANT`", "tenant", tenant, "posted_version", version)
	}
}

// logObserveMode warns if an active policy is in observe mode.
func (a *App) logObserveMode() {
	if a.Engine.IsObserving("") {
		a.Logger.Warn(observeModeNotice)
	}
}

// newDisk returns a [policy.Disk] that protects the paths through which an agent could change
// Sentinel's policy or configuration.
func newDisk(cfg *config.Config) *policy.Disk {
	program, _ := os.Executable() // on error, program is "" and is skipped
	protected := append(cfg.ListSourcePaths(), program, cfg.DataDir)
	// The working directory is often a project, so it remains a valid target unless it contains a
	// configuration file.
	workingDir, _ := os.Getwd()
	var reserved []string
	for _, file := range config.SearchedFiles() {
		if _, err := os.Lstat(file); err != nil && filepath.Dir(file) == workingDir {
			reserved = append(reserved, file)
		} else {
			protected = append(protected, file)
		}
	}
	return policy.NewDisk(protected...).WithReserved(reserved...)
}

// toolLimits charges a tool call to the rate-limit policy that the tool's rate_limit key names.
type toolLimits struct {
	cfg     *config.Config
	limiter *limiter.Limiter
}

func (t toolLimits) Check(endpointID string) error {
	limit, ok := t.cfg.Policies[endpointID]
	if !ok {
		return fmt.Errorf("%q is not among the configuration's policies; %s", endpointID,
			strictdecode.SuggestName(endpointID, slices.Sorted(maps.Keys(t.cfg.Policies))))
	}
	if limit.Identity == ratelimits.Anonymous {
		return fmt.Errorf("%q has identity: anonymous, but tool calls are limited by tenant", endpointID)
	}
	if parts := limit.ListKeyParts(); parts != nil && parts[0].Source != ratelimits.GlobalKey {
		return fmt.Errorf("%q has the key [%s], but the key of a tool's rate limit must be tenant or global", endpointID, ratelimits.FormatKey(parts))
	}
	return nil
}

func (t toolLimits) Charge(ctx context.Context, endpointID string, caller authn.Principal) error {
	decision, err := t.limiter.Check(ctx, limiter.Request{EndpointIDs: []string{endpointID}, Tenant: caller.Tenant, Plan: caller.Plan, Cost: 1})
	switch {
	case err != nil || decision.Allowed:
		return err
	case decision.Reason == limiter.ReasonBlocked:
		return fmt.Errorf("its rate limit '%s' blocks this tenant", endpointID)
	case decision.Unavailable():
		return fmt.Errorf("its rate limit '%s' cannot be checked because the counter store is unavailable", endpointID)
	case decision.RetryAfter > 0:
		return fmt.Errorf("over its rate limit '%s'; try again in %s s", endpointID, httplimit.FormatSeconds(decision.RetryAfter))
	}
	return fmt.Errorf("over its rate limit '%s'", endpointID)
}
