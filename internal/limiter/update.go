package limiter

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

// policySet is an immutable set of compiled policies.
type policySet struct {
	config    ratelimits.Config
	endpoints map[string]*Endpoint
	plans     *planMonitor
}

// namespaceName contains the arguments of [bucket.NewNamespace].
type namespaceName struct {
	kind                  bucket.IdentityKind
	prefix, label, suffix string
}

// namespaceRegistry has one namespace for each name. Stores compare namespaces by pointer, so a policy
// that is compiled again must get the same ones to keep its counters.
type namespaceRegistry map[namespaceName]*bucket.Namespace

func (r namespaceRegistry) getOrCreate(kind bucket.IdentityKind, prefix, label, suffix string) *bucket.Namespace {
	name := namespaceName{kind, prefix, label, suffix}
	if r[name] == nil {
		r[name] = bucket.NewNamespace(kind, prefix, label, suffix)
	}
	return r[name]
}

// compilePolicies compiles cfg. The caller must hold l.updateMutex, unless l is not yet shared.
func (l *Limiter) compilePolicies(cfg ratelimits.Config) *policySet {
	set := &policySet{config: cfg, endpoints: make(map[string]*Endpoint, len(cfg.Policies)), plans: newPlanMonitor(&cfg, l.metrics, l.log)}
	overrides := l.groupActiveOverrides()
	for id, policy := range cfg.Policies {
		policy.Tenants = mergeTenantEntries(&policy, overrides[id])
		e := newEndpoint(&policy, &cfg.App, l.metrics, l.namespaces)
		e.ForwardAuth = cfg.ForwardAuth.BuildTerms(id)
		e.set, e.overrides, set.endpoints[id] = set, overrides[id], e
	}
	return set
}

// Update atomically replaces the policies with those of cfg, which has been resolved or validated and
// must not be modified afterwards. Counters, metrics and the store connection are kept. If cfg changes a
// setting that needs a new Limiter, Update changes nothing, and the error names each such setting.
//
// Holders of a policy that cfg omits continue to apply the definition that they hold.
func (l *Limiter) Update(cfg ratelimits.Config) error {
	l.updateMutex.Lock()
	defer l.updateMutex.Unlock()
	if err := checkUpdate(&l.policies.Load().config, &cfg); err != nil {
		return err
	}
	for key, override := range l.overrides {
		l.overrides[key] = l.resolveOverride(&cfg, override.Override)
	}
	previous, next := l.policies.Load(), l.compilePolicies(cfg)
	l.policies.Store(next)
	l.preserveTenantUsage(context.Background(), previous, next, listChangedTenants) // the store's timeout bounds each call
	return nil
}

func checkUpdate(current, next *ratelimits.Config) error {
	var errs []error
	for _, key := range current.App.ListChangedKeys(&next.App.LibraryApp) {
		errs = append(errs, fmt.Errorf("app.%s: cannot change without a restart", key))
	}
	for _, key := range current.ListChangedPolicyIdentities(next) {
		errs = append(errs, fmt.Errorf("%s: cannot change without a restart", key))
	}
	return errors.Join(errs...)
}

// Refresh returns the current definitions of endpoints, all from one configuration. It returns endpoints
// itself if they are current, and otherwise appends to buffer.
func (l *Limiter) Refresh(buffer, endpoints []*Endpoint) []*Endpoint {
	set := l.policies.Load()
	if !slices.ContainsFunc(endpoints, func(e *Endpoint) bool { return e.set != set }) {
		return endpoints
	}
	for _, e := range endpoints {
		if current := set.endpoints[e.ID]; current != nil {
			e = current
		}
		buffer = append(buffer, e)
	}
	return buffer
}
