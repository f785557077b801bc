package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/sentinel/sentinel/internal/engine/audit"
)

// Policy is a tenant's policy that was applied at run time.
type Policy struct {
	Tenant  string
	Version int64
	Text    []byte
}

// OldPolicyError means that a policy's version is not above the active version.
type OldPolicyError struct{ ActiveVersion int64 }

func (e *OldPolicyError) Error() string {
	return fmt.Sprintf("policy_version must be higher than %d, the active version", e.ActiveVersion)
}

// ListPolicies returns the stored policies.
func (s *Store) ListPolicies(ctx context.Context) ([]Policy, error) {
	return queryAll(s.newReader(ctx), scanPolicy, `SELECT tenant, version, text FROM policies ORDER BY tenant`)
}

// FindNewerPolicy returns the stored policy of tenant if its Version is greater than the version
// argument.
func (s *Store) FindNewerPolicy(ctx context.Context, tenant string, version int64) (policy Policy, found bool, err error) {
	policy, err = scanPolicy(s.newReader(ctx).queryRow(`SELECT tenant, version, text FROM policies WHERE tenant = ? AND version > ?`, tenant, version))
	return policy, err == nil, mapNoRows(err, nil)
}

func scanPolicy(row scanner) (policy Policy, err error) {
	err = row.Scan(&policy.Tenant, &policy.Version, &policy.Text)
	return policy, err
}

// SavePolicy stores policy and records an audit event. It fails with [*OldPolicyError] unless
// policy.Version is above both the stored version and activeVersion.
func (s *Store) SavePolicy(ctx context.Context, policy Policy, activeVersion int64, actor audit.Actor) error {
	sum := sha256.Sum256(policy.Text)
	return s.writer.submit(ctx, synced, func(tx *tx) error {
		stored, err := scanColumn[int64](tx.queryRow(`SELECT version FROM policies WHERE tenant = ?`, policy.Tenant))
		if err := mapNoRows(err, nil); err != nil {
			return err
		}
		previous := max(stored, activeVersion)
		if policy.Version <= previous {
			return operationError{&OldPolicyError{previous}}
		}
		for _, row := range tx.runs {
			if row.Tenant == policy.Tenant {
				row.policyVersion = policy.Version
			}
		}
		tx.appendEvent(audit.Event{Tenant: policy.Tenant, Payload: audit.Encode(&audit.PolicyChanged{
			Actor: actor, Previous: previous, Version: policy.Version, SHA256: hex.EncodeToString(sum[:]),
		})})
		if err := tx.incrementSettingsVersion(); err != nil {
			return err
		}
		return tx.exec(`INSERT INTO policies (tenant, version, text) VALUES (?, ?, ?)
			ON CONFLICT (tenant) DO UPDATE SET version = excluded.version, text = excluded.text`, policy.Tenant, policy.Version, policy.Text)
	})
}

// ErrNoPolicy means that the store has no policy for a tenant.
var ErrNoPolicy = errors.New("the tenant has no posted policy")

// DeletePolicy deletes the stored policy of tenant and records an audit event. It fails with [ErrNoPolicy].
func (s *Store) DeletePolicy(ctx context.Context, tenant string, actor audit.Actor) error {
	return s.writer.submit(ctx, synced, func(tx *tx) error {
		version, err := scanColumn[int64](tx.queryRow(`DELETE FROM policies WHERE tenant = ? RETURNING version`, tenant))
		if err != nil {
			return mapNoRows(err, operationError{ErrNoPolicy})
		}
		for _, row := range tx.runs {
			if row.Tenant == tenant {
				row.policyVersion = -1
			}
		}
		tx.appendEvent(audit.Event{Tenant: tenant, Payload: audit.Encode(&audit.PolicyDeleted{Actor: actor, Previous: version})})
		return tx.incrementSettingsVersion()
	})
}
