package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"math"
	"time"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
)

// ErrNoAPIKey means that no API key has the given id, or that the key is already revoked.
var ErrNoAPIKey = errors.New("no such API key, or it is already revoked")

// APIKey is the stored record of an API key. It does not contain the key.
type APIKey struct {
	ID        string    `json:"id"`
	Tenant    string    `json:"tenant"`
	Plan      string    `json:"plan"`
	Name      string    `json:"name"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	RevokedAt time.Time `json:"revoked_at,omitzero"`

	Hash [sha256.Size]byte `json:"-"`
	// Number increases in the order of creation.
	Number int64 `json:"-"`
}

const selectAPIKeys = `SELECT id, number, hash, tenant, plan, name, created_at, expires_at, revoked_at FROM api_keys`

func scanAPIKey(row scanner) (key APIKey, err error) {
	err = row.Scan(&key.ID, &key.Number, (*storedHash)(&key.Hash), &key.Tenant, &key.Plan, &key.Name,
		(*unixMicros)(&key.CreatedAt), (*unixMicros)(&key.ExpiresAt), (*unixMicros)(&key.RevokedAt))
	return key, err
}

// CreateAPIKey stores the Hash, Tenant, Plan, Name and ExpiresAt of key under a new id, records an
// audit event, and returns the record.
func (s *Store) CreateAPIKey(ctx context.Context, key APIKey, actor audit.Actor) (APIKey, error) {
	key.ID = run.NewID()
	var expiresAtMicros int64
	if !key.ExpiresAt.IsZero() {
		expiresAtMicros = key.ExpiresAt.UnixMicro()
	}
	err := s.writer.submit(ctx, synced, func(tx *tx) (err error) {
		if key.Number, err = tx.incrementLimiterVersion(); err != nil {
			return err
		}
		key.CreatedAt = time.UnixMicro(tx.now.UnixMicro()).UTC()
		tx.appendAPIKeyEvent(&key, "created", actor)
		return tx.exec(`INSERT INTO api_keys (id, number, version, hash, tenant, plan, name, created_at, expires_at, revoked_at)
			VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0)`,
			key.ID, key.Number, key.Number, key.Hash[:], key.Tenant, key.Plan, key.Name, tx.now.UnixMicro(), expiresAtMicros)
	})
	return key, err
}

// RevokeAPIKey revokes the key id, and records an audit event. It fails with [ErrNoAPIKey].
func (s *Store) RevokeAPIKey(ctx context.Context, id string, actor audit.Actor) error {
	return s.writer.submit(ctx, synced, func(tx *tx) error {
		key, err := scanAPIKey(tx.queryRow(selectAPIKeys+` WHERE id = ? AND revoked_at = 0`, id))
		if err != nil {
			return mapNoRows(err, operationError{ErrNoAPIKey})
		}
		version, err := tx.incrementLimiterVersion()
		if err != nil {
			return err
		}
		tx.appendAPIKeyEvent(&key, "revoked", actor)
		return tx.exec(`UPDATE api_keys SET revoked_at = ?, version = ? WHERE id = ?`, tx.now.UnixMicro(), version, id)
	})
}

func (t *tx) appendAPIKeyEvent(key *APIKey, outcome string, actor audit.Actor) {
	t.appendEvent(audit.Event{Payload: audit.Encode(&audit.APIKeyChanged{
		Actor: actor, Outcome: outcome, KeyID: key.ID, Tenant: audit.Text(key.Tenant), Plan: audit.Text(key.Plan),
	})})
}

// APIKeyQuery selects API keys. An empty field does not restrict the result.
type APIKeyQuery struct {
	Tenant string
	// Search is a substring of the id, tenant, plan or name. It ignores case.
	Search         string
	IncludeRevoked bool
	// BeforeNumber is the [APIKey.Number] of the last key of the previous page.
	BeforeNumber int64
	Limit        int
}

// ListAPIKeys returns the keys that query selects, newest first.
func (s *Store) ListAPIKeys(ctx context.Context, query APIKeyQuery) ([]APIKey, error) {
	query.BeforeNumber, query.Limit = cmp.Or(query.BeforeNumber, math.MaxInt64), cmp.Or(query.Limit, math.MaxInt32)
	if query.Search != "" {
		return s.searchAPIKeys(ctx, query)
	}
	var where conditions
	where.addFilter(`tenant = ?`, query.Tenant)
	where.addCondition(`number < ?`, query.BeforeNumber)
	if !query.IncludeRevoked {
		where.addCondition(`revoked_at = 0`)
	}
	return queryAll(s.newReader(ctx), scanAPIKey, selectAPIKeys+` WHERE TRUE`+where.text+` ORDER BY number DESC LIMIT ?`, append(where.args, query.Limit)...)
}

// GetAPIKey returns the key id, even if it is revoked. It fails with [ErrNoAPIKey].
func (s *Store) GetAPIKey(ctx context.Context, id string) (APIKey, error) {
	key, err := scanAPIKey(s.newReader(ctx).queryRow(selectAPIKeys+` WHERE id = ?`, id))
	return key, mapNoRows(err, ErrNoAPIKey)
}

// GetAPIKeyByHash is [Store.GetAPIKey] for the key with the given [APIKey.Hash].
func (s *Store) GetAPIKeyByHash(ctx context.Context, hash [sha256.Size]byte) (APIKey, error) {
	key, err := scanAPIKey(s.newReader(ctx).queryRow(selectAPIKeys+` WHERE hash = ?`, hash[:]))
	return key, mapNoRows(err, ErrNoAPIKey)
}

// ListAPIKeyPlans returns up to limit distinct plans of the valid keys of tenant, sorted.
func (s *Store) ListAPIKeyPlans(ctx context.Context, tenant string, limit int) ([]string, error) {
	return queryAll(s.newReader(ctx), scanColumn[string], `SELECT DISTINCT plan FROM api_keys
		WHERE tenant = ? AND revoked_at = 0 AND (expires_at = 0 OR expires_at > ?) ORDER BY plan LIMIT ?`, tenant, s.now().UnixMicro(), limit)
}

// ReadAPIKeyChanges returns the keys that were created or revoked after afterVersion.
func (s *Store) ReadAPIKeyChanges(ctx context.Context, afterVersion int64) (Changes[APIKey], error) {
	return readChanges(ctx, s, afterVersion, scanAPIKey, selectAPIKeys)
}
