package store

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/sentinel/sentinel/internal/engine/audit"
)

// ErrNoOverride means that a tenant has no override under a rate limit policy.
var ErrNoOverride = errors.New("the tenant has no override under that policy")

// Override is the operator's limits for one tenant under one rate limit policy.
type Override struct {
	EndpointID, Tenant string
	// Algorithm is the policy's algorithm when the override was set.
	Algorithm string
	// Limits is a JSON object. It is empty in a result of [Store.ReadOverrideChanges] if the override
	// was deleted.
	Limits    string
	UpdatedAt time.Time
}

const selectOverrides = `SELECT endpoint_id, tenant, algorithm, limits, updated_at FROM limit_overrides`

func scanOverride(row scanner) (o Override, err error) {
	err = row.Scan(&o.EndpointID, &o.Tenant, &o.Algorithm, &o.Limits, (*unixMicros)(&o.UpdatedAt))
	return o, err
}

// SaveOverride creates or replaces override, records an audit event, and returns override with its
// UpdatedAt.
func (s *Store) SaveOverride(ctx context.Context, override Override, actor audit.Actor) (Override, error) {
	err := s.writer.submit(ctx, synced, func(tx *tx) error {
		override.UpdatedAt = time.UnixMicro(tx.now.UnixMicro()).UTC()
		return tx.writeOverride(override, "set", actor)
	})
	return override, err
}

// DeleteOverride deletes an override, and records an audit event. It fails with [ErrNoOverride].
func (s *Store) DeleteOverride(ctx context.Context, endpointID, tenant string, actor audit.Actor) error {
	return s.writer.submit(ctx, synced, func(tx *tx) error {
		override, err := scanOverride(tx.queryRow(selectOverrides+` WHERE endpoint_id = ? AND tenant = ? AND limits <> ''`, endpointID, tenant))
		if err != nil {
			return mapNoRows(err, operationError{ErrNoOverride})
		}
		override.Limits = ""
		return tx.writeOverride(override, "deleted", actor)
	})
}

func (t *tx) writeOverride(o Override, outcome string, actor audit.Actor) error {
	version, err := t.incrementLimiterVersion()
	if err != nil {
		return err
	}
	t.appendEvent(audit.Event{Payload: audit.Encode(&audit.LimitOverridden{
		Actor: actor, Outcome: outcome, EndpointID: audit.Text(o.EndpointID), Tenant: audit.Text(o.Tenant), Limits: audit.Text(o.Limits),
	})})
	return t.exec(`INSERT INTO limit_overrides (endpoint_id, tenant, version, algorithm, limits, updated_at) VALUES (?, ?, ?, ?, ?, ?)
		ON CONFLICT (endpoint_id, tenant) DO UPDATE
		SET version = excluded.version, algorithm = excluded.algorithm, limits = excluded.limits, updated_at = excluded.updated_at`,
		o.EndpointID, o.Tenant, version, o.Algorithm, o.Limits, t.now.UnixMicro())
}

// OverrideQuery selects overrides. An empty field does not restrict the result.
type OverrideQuery struct {
	EndpointID, Tenant string
	// AfterEndpointID and AfterTenant identify the last override of the previous page.
	AfterEndpointID, AfterTenant string
	Limit                        int
}

// ListOverrides returns the overrides that query selects, ordered by endpoint id and tenant.
func (s *Store) ListOverrides(ctx context.Context, query OverrideQuery) ([]Override, error) {
	var where conditions
	where.addFilter(`endpoint_id = ?`, query.EndpointID)
	where.addFilter(`tenant = ?`, query.Tenant)
	where.addCondition(`(endpoint_id, tenant) > (?, ?)`, query.AfterEndpointID, query.AfterTenant)
	return queryAll(s.newReader(ctx), scanOverride, selectOverrides+` WHERE limits <> ''`+where.text+` ORDER BY endpoint_id, tenant LIMIT ?`,
		append(where.args, cmp.Or(int64(query.Limit), math.MaxInt64))...)
}

// ReadOverrideChanges returns the overrides that were set or deleted after afterVersion.
func (s *Store) ReadOverrideChanges(ctx context.Context, afterVersion int64) (Changes[Override], error) {
	return readChanges(ctx, s, afterVersion, scanOverride, selectOverrides)
}
