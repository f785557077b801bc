package limiter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
)

// ErrStore is wrapped by each error of [Limiter.Peek] or [Limiter.Reset] that is caused by the store
// rather than by the arguments.
var ErrStore = errors.New("the counters in Redis are unavailable")

// Subject identifies a bucket: by Address or Cookie under an anonymous policy, and otherwise by Tenant,
// which is the key text. Address may replace Tenant if the key is the address.
type Subject struct {
	// Plan selects the limits for the tenant's bucket. Stores do not record it.
	Tenant, Plan string
	// Address is an IP address, and Cookie the anonymous cookie's value.
	Address, Cookie string
}

// GetKeyText returns the key text of s under a policy that is not anonymous.
func (s Subject) GetKeyText() string { return cmp.Or(s.Tenant, s.Address) }

// Peek returns the state of the bucket of subject under endpointID as a decision, ignoring shadow
// mode. It charges nothing.
func (l *Limiter) Peek(ctx context.Context, endpointID string, subject Subject) (d Decision, err error) {
	e, client, err := l.resolveSubject(endpointID, subject)
	if err != nil {
		return d, err
	}
	switch e.findAccess(client) {
	case unlimitedAccess:
		return Decision{Allowed: true, Reason: ReasonAllowed}, nil
	case blockedAccess:
		return Decision{Reason: ReasonBlocked}, nil
	}
	result, err := l.store.Peek(ctx, e.appendCharges(nil, client)[0])
	if err != nil {
		return d, fmt.Errorf("%w: %w", ErrStore, err)
	}
	result.Allowed = result.Remaining > 0
	d.setFromResult(&result, ReasonAllowed, ReasonRateLimited)
	return d, nil
}

// Reset clears the usage of the bucket of subject under endpointID: immediately in this process, and
// within a second in other processes on the same Redis.
func (l *Limiter) Reset(ctx context.Context, endpointID string, subject Subject) error {
	e, client, err := l.resolveSubject(endpointID, subject)
	if err != nil {
		return err
	}
	for _, charge := range e.appendCharges(nil, client) {
		if err := errors.Join(l.fallbackStore.Reset(ctx, charge), l.store.Reset(ctx, charge)); err != nil {
			return fmt.Errorf("%w: %w", ErrStore, err)
		}
	}
	return nil
}

// ListEndpoints returns all policies, sorted by endpoint id.
func (l *Limiter) ListEndpoints() []*Endpoint {
	return slices.SortedFunc(maps.Values(l.policies.Load().endpoints), func(a, b *Endpoint) int { return cmp.Compare(a.ID, b.ID) })
}

// ListPlans returns the names of the plans of e, sorted.
func (e *Endpoint) ListPlans() []string { return slices.Sorted(maps.Keys(e.byPlan)) }

// HasTenantEntry reports whether an override or an entry of the policy's tenants applies to keyText.
func (e *Endpoint) HasTenantEntry(keyText string) bool {
	_, q := e.selectBucket(&Caller{Claims: authn.Claims{Tenant: keyText}})
	return q != e.base
}

// ResolveCaller returns the caller whose bucket under endpointID is that of subject, with a cost of 1.
func (l *Limiter) ResolveCaller(endpointID string, subject Subject) (*Caller, error) {
	_, client, err := l.resolveSubject(endpointID, subject)
	return client, err
}

func (l *Limiter) resolveSubject(endpointID string, s Subject) (*Endpoint, *Caller, error) {
	e, err := l.Endpoint(endpointID)
	if err != nil {
		return nil, nil, err
	}
	client := Caller{Claims: authn.Claims{Tenant: s.Tenant, Plan: s.Plan}, Cost: 1}
	switch {
	case slices.Equal(e.Key, Key{{Source: ratelimits.AddressKey}}) && s.Address != "" && s.Tenant+s.Cookie == "":
		if _, ok := authn.ParseAddress(s.Address); !ok {
			return nil, nil, fmt.Errorf("%q is not an IP address", s.Address)
		}
		client.Tenant = s.Address
	case e.Identity != ratelimits.Anonymous:
		if strings.TrimSpace(s.Tenant) == "" || s.Address+s.Cookie != "" {
			return nil, nil, fmt.Errorf("policy %q counts by %s; specify a tenant, and no address or cookie", e.ID, cmp.Or(ratelimits.FormatKey(e.Key), "tenant"))
		}
		if s.Plan != "" && e.byPlan[s.Plan] == nil {
			return nil, nil, fmt.Errorf("policy %q has no plan %q; omit the plan to see the base limit, which applies to unknown plans", e.ID, s.Plan)
		}
	case s.Tenant+s.Plan != "" || (s.Address == "") == (s.Cookie == ""):
		return nil, nil, fmt.Errorf("policy %q is anonymous; specify either an address or a cookie, and no tenant or plan", e.ID)
	case s.Address != "":
		client.Address = authn.NormalizeAddress(s.Address)
		if client.Address == authn.UnknownAddress && s.Address != client.Address {
			return nil, nil, fmt.Errorf("%q is not an IP address", s.Address)
		}
	default:
		var ok bool
		client.CookieID, ok = l.cookies.Verify(s.Cookie)
		if !ok {
			return nil, nil, errors.New("the cookie has expired, is incomplete, or was not signed with anonymous_cookie_secret")
		}
	}
	return e, &client, nil
}
