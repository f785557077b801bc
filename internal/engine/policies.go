package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/store"
)

// Catalogue is an immutable description of the tool servers. The engine caches a policy's
// binding by the catalogue's identity, so an implementation must be a pointer.
type Catalogue interface {
	PolicyServers() []policy.Server
}

// BoundPolicy is a policy that is bound to one catalogue.
type BoundPolicy struct {
	Policy *policy.Policy
	// Owner is the tenant that the policy belongs to, or empty for the default policy.
	Owner     string
	catalogue Catalogue
}

// BindPolicy returns tenant's active policy, bound to catalogue, which may be nil. It returns the same
// pointer until the policy or the catalogue changes.
func (e *Engine) BindPolicy(tenant string, catalogue Catalogue) *BoundPolicy {
	active := e.policies.get(tenant)
	cached := &active.lastBound
	if catalogue == nil {
		cached = &active.boundToNoServer
	}
	bound := cached.Load()
	if bound == nil || bound.catalogue != catalogue {
		var servers []policy.Server
		if catalogue != nil {
			servers = catalogue.PolicyServers()
		}
		bound = &BoundPolicy{Policy: active.policy.Bind(servers), Owner: active.owner, catalogue: catalogue}
		cached.Store(bound)
	}
	return bound
}

// ReloadPolicy applies a policy that another process has stored for tenant, without
// waiting for the next poll of the store. It only logs a failure.
func (e *Engine) ReloadPolicy(ctx context.Context, tenant string) {
	if err := e.policies.reload(ctx, tenant); err != nil {
		_ = e.ReportStoreFailure(err) // Authorize checks the version again in its commit
	}
}

// ReplacePolicy makes text the policy for tenant's subsequent calls in every process, and returns the
// policy's version. It fails with [InvalidPolicyError] or [*store.OldPolicyError].
func (e *Engine) ReplacePolicy(ctx context.Context, tenant string, text []byte, actor audit.Actor) (int64, error) {
	parsed, err := e.policies.current.Load().files.parse(text)
	if err != nil {
		return 0, err
	}
	stored := store.Policy{Tenant: tenant, Version: parsed.Version(), Text: text}
	if err := e.store.SavePolicy(ctx, stored, e.policies.get(tenant).policy.Version(), actor); err != nil {
		return 0, err
	}
	return stored.Version, e.policies.reload(ctx, tenant)
}

// LoadStoredPolicies applies the policies in the store, without waiting for the next poll.
func (e *Engine) LoadStoredPolicies(ctx context.Context) error { return e.policies.reloadAll(ctx) }

// CheckPolicyFiles returns the error with which [Engine.SetPolicyFiles] would fail.
func (e *Engine) CheckPolicyFiles(ctx context.Context, files PolicyFiles) error {
	stored, err := e.store.ListPolicies(ctx)
	if err == nil {
		_, err = newPolicySet(&files, stored, nil)
	}
	return err
}

// SetPolicyFiles applies files to later evaluations. A stored policy that overrides one of files but is
// invalid with them is logged, and its tenant keeps the active policy.
func (e *Engine) SetPolicyFiles(files PolicyFiles) {
	if err := e.policies.setFiles(&files); err != nil {
		e.logger.Error("cannot apply a stored policy", "error", err)
	}
	e.signalSettingsChanged()
}

// Disk returns the description of Sentinel's own files.
func (e *Engine) Disk() *policy.Disk { return e.policies.current.Load().files.Disk }

// ListPostedPolicies returns the version of each stored policy that overrides a file, by tenant.
func (e *Engine) ListPostedPolicies() map[string]int64 {
	versions := map[string]int64{}
	for tenant, active := range e.policies.current.Load().byTenant {
		if active.isStored {
			versions[tenant] = active.policy.Version()
		}
	}
	return versions
}

// PolicyTenants lists the tenants that have a tenant-specific policy.
func (e *Engine) PolicyTenants() []string {
	return slices.Sorted(maps.Keys(e.policies.current.Load().byTenant))
}

// LoadTenantPolicies returns the tenant-specific policies from options.TenantPolicies and the store,
// keyed by tenant. It starts no engine.
func LoadTenantPolicies(ctx context.Context, options Options) (map[string]*policy.Policy, error) {
	registry, err := loadPolicies(ctx, options)
	if err != nil {
		return nil, err
	}
	policies := map[string]*policy.Policy{}
	for tenant, active := range registry.current.Load().byTenant {
		policies[tenant] = active.policy
	}
	return policies, nil
}

// CheckRateLimits returns an error for each rate_limit key of p that check rejects.
func CheckRateLimits(p *policy.Policy, check func(endpointID string) error) error {
	var errs []error
	for _, id := range p.RateLimits() {
		if err := check(id); err != nil {
			errs = append(errs, fmt.Errorf("rate_limit: %w", err))
		}
	}
	return errors.Join(errs...)
}

// InvalidPolicyError wraps the error of a policy that fails to parse or validate.
type InvalidPolicyError struct{ error }
