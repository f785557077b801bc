package limiter

import (
	"cmp"
	"context"
	"slices"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

// maxTransferAttempts bounds the retries of a usage transfer that races with requests.
const maxTransferAttempts = 3

// preserveTenantUsage calls [Limiter.preserveUsage] for each policy of previous that next keeps, and each
// tenant that listTenants returns for it.
func (l *Limiter) preserveTenantUsage(ctx context.Context, previous, next *policySet, listTenants func(before, after *Endpoint) []string) {
	for id, after := range next.endpoints {
		before := previous.endpoints[id]
		if before == nil || before.Algorithm != after.Algorithm {
			continue
		}
		for _, tenant := range listTenants(before, after) {
			if err := l.preserveUsage(ctx, before, after, tenant); err != nil {
				l.logFailure(err)
				return // each further attempt could take a timeout
			}
		}
	}
}

// listChangedTenants returns the tenants whose entry or override differs between before and after.
func listChangedTenants(before, after *Endpoint) (tenants []string) {
	for tenant, q := range after.byTenant {
		if old := before.byTenant[tenant]; old == nil || old.rule != q.rule || old.access != q.access {
			tenants = append(tenants, tenant)
		}
	}
	for tenant := range before.byTenant {
		if after.byTenant[tenant] == nil {
			tenants = append(tenants, tenant)
		}
	}
	return tenants
}

// listTenantsWithLowerRate returns the tenants whose override refills their token bucket more slowly than the policy e
// does. The override may have been set while no process was running to extend the bucket's expiry.
func listTenantsWithLowerRate(_, e *Endpoint) (tenants []string) {
	for tenant := range e.overrides {
		if rule := &e.byTenant[tenant].rule; rule.Window == 0 && rule.Expiry > e.base.rule.Expiry {
			tenants = append(tenants, tenant)
		}
	}
	return tenants
}

// preserveUsage makes the usage of tenant under the policy before count under its successor after.
// Every replica calls it, so it is idempotent. It does nothing if tenant is only one part of the key,
// since a store cannot list the tenant's buckets.
func (l *Limiter) preserveUsage(ctx context.Context, before, after *Endpoint, tenant string) error {
	if after.Identity == ratelimits.Anonymous || after.Key.hasBucketsPerTenant() {
		return nil
	}
	client := Caller{Claims: authn.Claims{Tenant: tenant}}
	id, target := after.selectBucket(&client)
	if target.access != limitedAccess {
		return nil
	}
	charge := bucket.Charge{Key: bucket.Key{Namespace: target.tenants, ID: id}, Rule: target.rule}
	if target.rule.Window == 0 {
		// A token bucket expires when its last rule has refilled it, which is too early for a slower rule.
		_, err := l.store.Evaluate(ctx, bucket.ModeAdjust, []bucket.Charge{charge}, make([]bucket.Usage, 1))
		return err
	}
	hasShorterCounter := slices.ContainsFunc(target.windowCounters, func(c bucket.Charge) bool { return c.Rule.Window < target.rule.Window })
	if after.IsConcurrency() && hasShorterCounter {
		return nil // see [quota.enforceShorterWindows]; a copied lease cannot be released
	}
	_, previous := before.selectBucket(&client)
	source := previous.selectUsageSource(target.rule.Window)
	if source.Rule.Window == target.rule.Window {
		return nil
	}
	source.Key.ID = id
	return l.transferUsage(ctx, source, charge)
}

// selectUsageSource returns the bucket of q with the shortest window that covers window, or else the one
// with the longest window.
func (q *quota) selectUsageSource(window int64) bucket.Charge {
	buckets := append([]bucket.Charge{{Key: bucket.Key{Namespace: q.tenants}, Rule: q.rule}}, q.windowCounters...)
	slices.SortFunc(buckets, func(a, b bucket.Charge) int { return cmp.Compare(a.Rule.Window, b.Rule.Window) })
	for _, candidate := range buckets {
		if candidate.Rule.Window >= window {
			return candidate
		}
	}
	return buckets[len(buckets)-1]
}

// transferUsage raises the usage of the window of target to that of the window of source.
func (l *Limiter) transferUsage(ctx context.Context, source, target bucket.Charge) error {
	source.Rule, source.Cost = source.Rule.NewCounter(source.Rule.Window), 1
	target.Rule, target.Cost = target.Rule.NewCounter(target.Rule.Window), 1
	for range maxTransferAttempts {
		var usages [2]bucket.Usage
		if _, err := l.store.Evaluate(ctx, bucket.ModePeek, []bucket.Charge{source, target}, usages[:]); err != nil {
			return err
		}
		if usages[0].Used <= usages[1].Used {
			return nil
		}
		// With this capacity, only the first of several replicas is admitted.
		transfer := target
		transfer.Rule.Capacity, transfer.Cost = usages[0].Used, usages[0].Used-usages[1].Used
		if isAdmitted, err := l.store.Evaluate(ctx, bucket.ModeTake, []bucket.Charge{transfer}, usages[:1]); isAdmitted || err != nil {
			return err
		}
	}
	return nil
}
