package store

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/audit"
)

// ErrNoOAuthGrant means that the account is not signed in to the tool server, or that its grant has changed.
var ErrNoOAuthGrant = errors.New("not signed in to that server")

// OAuthServer identifies the tool server of a grant. Only a keyed hash is stored, since URL may be secret.
type OAuthServer struct{ Name, URL string }

// OAuthGrant is the unencrypted part of an account's sign-in to a tool server.
type OAuthGrant struct {
	ID string
	// Version increases with each refresh.
	Version    int64
	SignedInAt time.Time
	// RequiredScopes are the space-separated scopes that the server has demanded since the sign-in.
	RequiredScopes string
	// IsLeased reports whether a process is refreshing the grant.
	IsLeased bool
}

const oauthOwnerCondition = ` WHERE server_hash = ? AND tenant = ? AND user_name = ?`

func (s *Store) hashOAuthServer(server OAuthServer) []byte {
	sum := s.keys.Value.Sum([]byte("oauth server"), []byte(server.Name), []byte(server.URL))
	return sum[:]
}

// HashAccount returns an identifier of owner that does not reveal its tenant or user.
func (s *Store) HashAccount(owner account.ID) string {
	sum := s.keys.Value.Sum([]byte("account"), []byte(owner.Key()))
	return hex.EncodeToString(sum[:16])
}

// formatOAuthRowID returns the associated data of a row's encrypted content, so that the content cannot
// be moved to another table, server or account.
func (s *Store) formatOAuthRowID(table string, server OAuthServer, owner account.ID) string {
	return fmt.Sprintf("%s/%x/%s", table, s.hashOAuthServer(server), s.HashAccount(owner))
}

// GetOAuthGrant returns owner's grant, and decrypts its content into content. It fails with [ErrNoOAuthGrant].
func (s *Store) GetOAuthGrant(ctx context.Context, server OAuthServer, owner account.ID, content any) (grant OAuthGrant, err error) {
	var sealed []byte
	var leaseExpiresAt int64
	err = s.newReader(ctx).queryRow(`SELECT id, version, signed_in_at, required_scopes, lease_expires_at, sealed FROM oauth_grants`+oauthOwnerCondition,
		s.hashOAuthServer(server), owner.Tenant, owner.User,
	).Scan(&grant.ID, &grant.Version, (*unixMicros)(&grant.SignedInAt), &grant.RequiredScopes, &leaseExpiresAt, &sealed)
	if err != nil {
		return grant, mapNoRows(err, ErrNoOAuthGrant)
	}
	grant.IsLeased = leaseExpiresAt > s.now().UnixMicro()
	return grant, s.unsealValue(sealed, s.formatOAuthRowID("oauth_grants", server, owner), content)
}

// ListOAuthGrantIDs returns the grant id of each account that is signed in to server.
func (s *Store) ListOAuthGrantIDs(ctx context.Context, server OAuthServer) (map[account.ID]string, error) {
	grantIDs := map[account.ID]string{}
	err := s.newReader(ctx).forEachRow(func(row scanner) error {
		var owner account.ID
		var id string
		err := row.Scan(&owner.Tenant, &owner.User, &id)
		grantIDs[owner] = id
		return err
	}, `SELECT tenant, user_name, id FROM oauth_grants WHERE server_hash = ?`, s.hashOAuthServer(server))
	return grantIDs, err
}

// PutOAuthGrant stores content, encrypted, as owner's grant id in place of any other, and records event.
func (s *Store) PutOAuthGrant(ctx context.Context, server OAuthServer, owner account.ID, id string, content any, event audit.ServerSignIn) error {
	sealed := s.sealValue(content, s.formatOAuthRowID("oauth_grants", server, owner))
	return s.writer.submit(ctx, synced, func(tx *tx) error {
		if err := tx.exec(`DELETE FROM oauth_grants`+oauthOwnerCondition, s.hashOAuthServer(server), owner.Tenant, owner.User); err != nil {
			return err
		}
		err := tx.exec(`INSERT INTO oauth_grants (id, server_hash, tenant, user_name, version, signed_in_at, required_scopes, lease_expires_at, sealed)
			VALUES (?, ?, ?, ?, 0, ?, '', 0, ?)`, id, s.hashOAuthServer(server), owner.Tenant, owner.User, tx.now.UnixMicro(), sealed)
		if err != nil {
			return err
		}
		tx.appendSignInEvent(server, owner, event)
		return tx.incrementSettingsVersion()
	})
}

// DeleteOAuthGrant deletes owner's grant, decrypts its content into content, and records event. A non-empty
// id must be the grant's. It fails with [ErrNoOAuthGrant].
func (s *Store) DeleteOAuthGrant(ctx context.Context, server OAuthServer, owner account.ID, id string, event audit.ServerSignIn, content any) error {
	condition, args := oauthOwnerCondition, []any{s.hashOAuthServer(server), owner.Tenant, owner.User}
	if id != "" {
		condition, args = condition+` AND id = ?`, append(args, id)
	}
	var sealed []byte
	err := s.writer.submit(ctx, synced, func(tx *tx) (err error) {
		if sealed, err = scanColumn[[]byte](tx.queryRow(`DELETE FROM oauth_grants`+condition+` RETURNING sealed`, args...)); err != nil {
			return mapNoRows(err, operationError{ErrNoOAuthGrant})
		}
		tx.appendSignInEvent(server, owner, event)
		return tx.incrementSettingsVersion()
	})
	if err != nil {
		return err
	}
	return s.unsealValue(sealed, s.formatOAuthRowID("oauth_grants", server, owner), content)
}

// LeaseOAuthGrant gives the caller the exclusive right to refresh grant for duration. It reports false if
// the grant has changed or is already leased.
func (s *Store) LeaseOAuthGrant(ctx context.Context, grant OAuthGrant, duration time.Duration) (bool, error) {
	err := s.writer.submit(ctx, synced, func(tx *tx) error {
		return tx.updateOAuthGrant(`lease_expires_at = ? WHERE id = ? AND version = ? AND lease_expires_at <= ?`,
			tx.now.Add(duration).UnixMicro(), grant.ID, grant.Version, tx.now.UnixMicro())
	})
	if errors.Is(err, ErrNoOAuthGrant) {
		return false, nil
	}
	return err == nil, err
}

// ShortenOAuthLease makes the caller's lease of grant end after remaining.
func (s *Store) ShortenOAuthLease(ctx context.Context, grant OAuthGrant, remaining time.Duration) error {
	return s.writer.submit(ctx, unsynced, func(tx *tx) error {
		return tx.updateOAuthGrant(`lease_expires_at = ? WHERE id = ? AND version = ?`, tx.now.Add(remaining).UnixMicro(), grant.ID, grant.Version)
	})
}

// UpdateOAuthGrant replaces the content of grant and ends its lease. It fails with [ErrNoOAuthGrant].
func (s *Store) UpdateOAuthGrant(ctx context.Context, server OAuthServer, owner account.ID, grant OAuthGrant, content any) error {
	sealed := s.sealValue(content, s.formatOAuthRowID("oauth_grants", server, owner))
	return s.writer.submit(ctx, synced, func(tx *tx) error {
		return tx.updateOAuthGrant(`sealed = ?, version = version + 1, lease_expires_at = 0 WHERE id = ? AND version = ?`, sealed, grant.ID, grant.Version)
	})
}

// SetRequiredOAuthScopes sets the RequiredScopes of the grant id. It fails with [ErrNoOAuthGrant].
func (s *Store) SetRequiredOAuthScopes(ctx context.Context, id, scopes string) error {
	return s.writer.submit(ctx, unsynced, func(tx *tx) error { return tx.updateOAuthGrant(`required_scopes = ? WHERE id = ?`, scopes, id) })
}

// updateOAuthGrant runs an UPDATE whose text after SET is clauses, and fails with [ErrNoOAuthGrant] if no
// row matches.
func (t *tx) updateOAuthGrant(clauses string, args ...any) error {
	_, err := scanColumn[string](t.queryRow(`UPDATE oauth_grants SET `+clauses+` RETURNING id`, args...))
	return mapNoRows(err, operationError{ErrNoOAuthGrant})
}

// RecordSignInEvent appends event, which changed no grant, to the audit log.
func (s *Store) RecordSignInEvent(ctx context.Context, server OAuthServer, owner account.ID, event audit.ServerSignIn) error {
	return s.writer.submit(ctx, synced, func(tx *tx) error {
		tx.appendSignInEvent(server, owner, event)
		return nil
	})
}

func (t *tx) appendSignInEvent(server OAuthServer, owner account.ID, event audit.ServerSignIn) {
	event.Server = audit.Text(server.Name)
	t.appendEvent(audit.Event{Tenant: owner.Tenant, User: owner.User, Payload: audit.Encode(&event)})
}
