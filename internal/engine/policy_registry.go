package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/store"
)

// PolicyFiles contains the policies that the configuration names, and the settings that depend on it.
type PolicyFiles struct {
	Default  *policy.Policy // applies to tenants that are not in ByTenant
	ByTenant map[string]*policy.Policy
	Flags    policy.StarterFlags // applied to each policy from the store
	Disk     *policy.Disk
	// CheckRateLimit returns an error if endpointID is not usable as a tool's rate limit.
	CheckRateLimit func(endpointID string) error
}

// parse parses the text of a stored policy.
func (f *PolicyFiles) parse(text []byte) (*policy.Policy, error) {
	parsed, err := policy.Parse("policy", text)
	if err == nil {
		parsed, err = parsed.WithFlags(f.Flags)
	}
	if err == nil {
		err = CheckRateLimits(parsed, f.CheckRateLimit)
	}
	if err != nil {
		return nil, InvalidPolicyError{err}
	}
	return parsed, nil
}

type activePolicy struct {
	policy    *policy.Policy
	owner     string
	isStored  bool
	lastBound atomic.Pointer[BoundPolicy]
	// boundToNoServer is separate, so that calls without a catalogue do not evict lastBound.
	boundToNoServer atomic.Pointer[BoundPolicy]
}

// policySet contains each tenant's active policy: the one from its file or the one in the store,
// whichever has the higher version. It is immutable.
type policySet struct {
	files         *PolicyFiles
	stored        []store.Policy
	defaultPolicy *activePolicy
	byTenant      map[string]*activePolicy
}

func (s *policySet) get(tenant string) *activePolicy {
	return cmp.Or(s.byTenant[tenant], s.defaultPolicy)
}

// newPolicySet merges files and stored, and reuses the unchanged policies of previous, which may be nil.
// If a stored policy is invalid, it returns an error, and a set in which that tenant keeps its policy
// from previous.
func newPolicySet(files *PolicyFiles, stored []store.Policy, previous *policySet) (*policySet, error) {
	set := &policySet{files: files, stored: stored, defaultPolicy: &activePolicy{policy: files.Default}, byTenant: map[string]*activePolicy{}}
	hasSameFiles := previous != nil && previous.files == files
	if hasSameFiles {
		set.defaultPolicy = previous.defaultPolicy
	}
	for tenant, p := range files.ByTenant {
		set.byTenant[tenant] = &activePolicy{policy: p, owner: tenant}
		if hasSameFiles && previous.get(tenant).policy == p {
			set.byTenant[tenant] = previous.get(tenant)
		}
	}
	var errs []error
	for _, row := range stored {
		if row.Version <= set.get(row.Tenant).policy.Version() {
			continue
		}
		if hasSameFiles && previous.get(row.Tenant).isStored && bytes.Equal(previous.get(row.Tenant).policy.Source(), row.Text) {
			set.byTenant[row.Tenant] = previous.get(row.Tenant)
			continue
		}
		parsed, err := files.parse(row.Text)
		if err == nil {
			set.byTenant[row.Tenant] = &activePolicy{policy: parsed, owner: row.Tenant, isStored: true}
			continue
		}
		errs = append(errs, fmt.Errorf("the stored policy of tenant %q cannot be loaded; delete it with `sentinel policy delete`, "+
			"or set policy_version in its file to a value above %d: %w", row.Tenant, row.Version, err))
		if previous != nil && previous.byTenant[row.Tenant] != nil {
			set.byTenant[row.Tenant] = previous.byTenant[row.Tenant]
		}
	}
	return set, errors.Join(errs...)
}

// policyRegistry publishes the current [policySet].
type policyRegistry struct {
	store   *store.Store
	mu      sync.Mutex // serializes updates with their reads of the store, so that an older read cannot replace a newer one
	current atomic.Pointer[policySet]
}

func loadPolicies(ctx context.Context, options Options) (*policyRegistry, error) {
	stored, err := options.Store.ListPolicies(ctx)
	if err != nil {
		return nil, err
	}
	set, err := newPolicySet(&PolicyFiles{
		Default: options.DefaultPolicy, ByTenant: options.TenantPolicies, Flags: options.PolicyFlags, Disk: options.Disk,
		CheckRateLimit: func(endpointID string) error { return options.Limiter.Check(endpointID) }, // Limiter may be nil if no policy has a rate limit
	}, stored, nil)
	r := &policyRegistry{store: options.Store}
	r.current.Store(set)
	return r, err
}

func (r *policyRegistry) get(tenant string) *activePolicy { return r.current.Load().get(tenant) }

func (r *policyRegistry) setFiles(files *PolicyFiles) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	previous := r.current.Load()
	set, err := newPolicySet(files, previous.stored, previous)
	r.current.Store(set)
	return err
}

func (r *policyRegistry) reloadAll(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	stored, err := r.store.ListPolicies(ctx)
	if err != nil {
		return err
	}
	previous := r.current.Load()
	set, err := newPolicySet(previous.files, stored, previous)
	r.current.Store(set)
	return err
}

// reload calls reloadAll if the store has a policy for tenant that is newer than the active one. It
// ignores the invalid policy of another tenant.
func (r *policyRegistry) reload(ctx context.Context, tenant string) error {
	stored, found, err := r.store.FindNewerPolicy(ctx, tenant, r.get(tenant).policy.Version())
	if !found {
		return err
	}
	err = r.reloadAll(ctx)
	if r.get(tenant).policy.Version() < stored.Version {
		return err
	}
	return nil
}
