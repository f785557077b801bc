package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/store"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// maxOverrideBytes limits the JSON text of an override.
const maxOverrideBytes = 4 << 10

// OverrideLoader applies the overrides in Store to Limiter. It is safe for concurrent use.
type OverrideLoader struct {
	Store   *store.Store
	Limiter *limiter.Limiter

	mutex     sync.Mutex
	version   int64
	hasLoaded bool
}

// LoadChanges applies the overrides that changed since the last successful call.
func (l *OverrideLoader) LoadChanges(ctx context.Context) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	changes, err := l.Store.ReadOverrideChanges(ctx, l.version)
	if err != nil {
		return err
	}
	overrides := make([]limiter.Override, len(changes.Rows))
	for i, row := range changes.Rows {
		overrides[i] = toLimiterOverride(row)
	}
	if len(overrides) > 0 || changes.IsComplete || !l.hasLoaded {
		l.Limiter.ApplyOverrides(context.WithoutCancel(ctx), overrides, changes.IsComplete)
	}
	l.version, l.hasLoaded = changes.Version, true
	return nil
}

func toLimiterOverride(row store.Override) limiter.Override {
	return limiter.Override{EndpointID: row.EndpointID, Tenant: row.Tenant, Algorithm: ratelimits.Algorithm(row.Algorithm), Limits: row.Limits}
}

// DescribedOverride is a stored override and its status under the current policies.
type DescribedOverride struct {
	EndpointID string          `json:"endpoint_id"`
	Tenant     string          `json:"tenant"`
	Limits     json.RawMessage `json:"limits"`
	UpdatedAt  time.Time       `json:"updated_at"`
	IsActive   bool            `json:"active"`
	// Problem is the reason why the override is not active.
	Problem string `json:"problem,omitempty"`
}

func (s Service) describeOverride(row store.Override) DescribedOverride {
	described := DescribedOverride{EndpointID: row.EndpointID, Tenant: row.Tenant, Limits: json.RawMessage(row.Limits), UpdatedAt: row.UpdatedAt, IsActive: true}
	if err := s.Limiter.CheckOverride(toLimiterOverride(row)); err != nil {
		described.IsActive, described.Problem = false, err.Error()
	}
	return described
}

// SetOverride gives tenant the limits in the JSON object limitsJSON under the policy endpointID. It
// fails with [UnknownBucketError] or [InvalidInputError].
func (s Service) SetOverride(ctx context.Context, actor audit.Actor, endpointID, tenant string, limitsJSON []byte) (DescribedOverride, error) {
	endpoint, err := s.Limiter.Endpoint(endpointID)
	if err != nil {
		return DescribedOverride{}, UnknownBucketError{err}
	}
	if err := checkName("tenant", tenant, maxKeyTextBytes); err != nil {
		return DescribedOverride{}, err
	}
	row := store.Override{EndpointID: endpointID, Tenant: endpoint.Key.NormalizeTenant(tenant), Algorithm: string(endpoint.Algorithm), Limits: string(limitsJSON)}
	if err := checkName("the normalized tenant", row.Tenant, maxKeyTextBytes); err != nil {
		return DescribedOverride{}, err
	}
	if len(limitsJSON) > maxOverrideBytes {
		return DescribedOverride{}, InvalidInputError{fmt.Errorf("the override must be at most %d bytes, not %d", maxOverrideBytes, len(limitsJSON))}
	}
	if err := s.Limiter.CheckOverride(toLimiterOverride(row)); err != nil {
		return DescribedOverride{}, InvalidInputError{err}
	}
	limits, err := strictdecode.ParseJSON("override", limitsJSON)
	if err != nil {
		return DescribedOverride{}, InvalidInputError{err}
	}
	row.Limits = string(limits.JSON())
	if row, err = s.Store.SaveOverride(ctx, row, actor); err != nil {
		return DescribedOverride{}, err
	}
	return s.describeOverride(row), s.reloadOverrides(ctx)
}

// DeleteOverride deletes the override of tenant under endpointID, even if that policy has been removed.
// It fails with [InvalidInputError] or [store.ErrNoOverride].
func (s Service) DeleteOverride(ctx context.Context, actor audit.Actor, endpointID, tenant string) error {
	if err := errors.Join(checkFilter("endpoint_id", endpointID), checkFilter("tenant", tenant)); err != nil {
		return err
	}
	err := s.Store.DeleteOverride(ctx, endpointID, tenant, actor)
	if endpoint, _ := s.Limiter.Endpoint(endpointID); endpoint != nil && errors.Is(err, store.ErrNoOverride) {
		if normalized := endpoint.Key.NormalizeTenant(tenant); checkFilter("tenant", normalized) == nil {
			err = s.Store.DeleteOverride(ctx, endpointID, normalized, actor)
		}
	}
	if err != nil {
		return err
	}
	return s.reloadOverrides(ctx)
}

// reloadOverrides applies a change in this process without waiting for its next poll.
func (s Service) reloadOverrides(ctx context.Context) error {
	if s.Overrides == nil {
		return nil
	}
	return s.Overrides.LoadChanges(ctx)
}

// ListOverrides returns the overrides that query selects. It fails with [InvalidInputError].
func (s Service) ListOverrides(ctx context.Context, query store.OverrideQuery) ([]DescribedOverride, error) {
	if err := errors.Join(checkFilter("endpoint_id", query.EndpointID), checkFilter("tenant", query.Tenant),
		checkFilter("cursor", query.AfterEndpointID), checkFilter("cursor", query.AfterTenant)); err != nil {
		return nil, err
	}
	rows, err := s.Store.ListOverrides(ctx, query)
	described := make([]DescribedOverride, len(rows))
	for i, row := range rows {
		described[i] = s.describeOverride(row)
	}
	return described, err
}
