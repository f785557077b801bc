package limiter

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sentinel/sentinel/internal/config/ratelimits"
)

// Override is the operator's limits for one tenant under one policy. It takes precedence over the
// policy's plans and tenants.
type Override struct {
	EndpointID, Tenant string
	// Algorithm is the policy's algorithm when the override was set.
	Algorithm ratelimits.Algorithm
	// Limits is a JSON object for [ratelimits.Policy.ParseOverride], or empty to delete the override.
	Limits string
}

type overrideKey struct{ endpointID, tenant string }

// resolvedOverride is an override and its result under the current policies.
type resolvedOverride struct {
	Override
	limits   ratelimits.Limits
	isActive bool
}

// CheckOverride returns the reason why override does not apply under the current policies, or nil.
func (l *Limiter) CheckOverride(override Override) error {
	_, err := parseOverride(&l.policies.Load().config, override)
	return err
}

func parseOverride(cfg *ratelimits.Config, override Override) (ratelimits.Limits, error) {
	policy, exists := cfg.Policies[override.EndpointID]
	if !exists {
		return ratelimits.Limits{}, fmt.Errorf("no policy has the endpoint id %q", override.EndpointID)
	}
	limits, err := policy.ParseOverride([]byte(override.Limits))
	// `limit` has a different meaning in each algorithm.
	if policy.Algorithm != override.Algorithm && !limits.Blocked && !limits.Unlimited {
		return limits, fmt.Errorf("the override was set for %s, but the policy's algorithm is %s", override.Algorithm, policy.Algorithm)
	}
	return limits, err
}

func (l *Limiter) resolveOverride(cfg *ratelimits.Config, override Override) resolvedOverride {
	limits, err := parseOverride(cfg, override)
	if err != nil && l.overrideLog.allowLine(time.Since(l.startTime)) {
		l.log.Warn("an override is ignored; `sentinel limits list` shows each one's status", "endpoint_id", override.EndpointID, "error", err)
	}
	return resolvedOverride{override, limits, err == nil}
}

// ApplyOverrides sets or deletes the overrides in changes. If isComplete is set, it also deletes every
// override that changes omits. The affected buckets keep their usage. The first call loads the overrides
// that earlier processes may have applied, so it transfers no usage between windows.
func (l *Limiter) ApplyOverrides(ctx context.Context, changes []Override, isComplete bool) {
	l.updateMutex.Lock()
	defer l.updateMutex.Unlock()
	isFirstCall := l.overrides == nil
	previous, overrides := l.policies.Load(), map[overrideKey]resolvedOverride{}
	if !isComplete {
		maps.Copy(overrides, l.overrides)
	}
	for _, change := range changes {
		key := overrideKey{change.EndpointID, change.Tenant}
		if change.Limits == "" {
			delete(overrides, key)
		} else {
			overrides[key] = l.resolveOverride(&previous.config, change)
		}
	}
	isUnchanged := maps.EqualFunc(l.overrides, overrides, func(a, b resolvedOverride) bool { return a.Override == b.Override })
	l.overrides = overrides
	if isUnchanged {
		return
	}
	next := l.compilePolicies(previous.config)
	next.plans = previous.plans
	l.policies.Store(next)
	if isFirstCall {
		l.preserveTenantUsage(ctx, next, next, listTenantsWithLowerRate)
	} else {
		l.preserveTenantUsage(ctx, previous, next, listChangedTenants)
	}
}

// groupActiveOverrides returns the limits of the active overrides by endpoint id and tenant.
func (l *Limiter) groupActiveOverrides() map[string]map[string]ratelimits.Limits {
	groups := map[string]map[string]ratelimits.Limits{}
	for key, override := range l.overrides {
		if !override.isActive {
			continue
		}
		if groups[key.endpointID] == nil {
			groups[key.endpointID] = map[string]ratelimits.Limits{}
		}
		groups[key.endpointID][key.tenant] = override.limits
	}
	return groups
}

// mergeTenantEntries returns the tenant entries of p and overrides, under their normalized names.
func mergeTenantEntries(p *ratelimits.Policy, overrides map[string]ratelimits.Limits) map[string]ratelimits.Limits {
	key, merged := Key(p.ListKeyParts()), make(map[string]ratelimits.Limits, len(p.Tenants)+len(overrides))
	for _, name := range slices.Sorted(maps.Keys(p.Tenants)) {
		merged[key.NormalizeTenant(name)] = p.Tenants[name]
	}
	maps.Copy(merged, overrides)
	return merged
}

// HasOverride reports whether an [Override] applies to the bucket with the key text tenant.
func (e *Endpoint) HasOverride(tenant string) bool {
	if e.Key != nil {
		_, tenant = e.Key.parseText(tenant)
	}
	_, exists := e.overrides[tenant]
	return exists
}
