package store

import (
	"context"
	"errors"
	"time"

	"github.com/sentinel/sentinel/internal/account"
)

// ErrNoOAuthFlow means that no pending sign-in has the given state parameter.
var ErrNoOAuthFlow = errors.New("this sign-in has expired, was already finished, or was replaced by a later one; start again")

// PutOAuthFlow stores content, encrypted, as owner's only pending sign-in to server.
func (s *Store) PutOAuthFlow(ctx context.Context, server OAuthServer, owner account.ID, state string, lifetime time.Duration, content any) error {
	sealed := s.sealValue(content, s.formatOAuthRowID("oauth_flows", server, owner))
	return s.writer.submit(ctx, unsynced, func(tx *tx) error {
		err := tx.exec(`DELETE FROM oauth_flows`+oauthOwnerCondition+` OR expires_at <= ?`, s.hashOAuthServer(server), owner.Tenant, owner.User, tx.now.UnixMicro())
		if err != nil {
			return err
		}
		return tx.exec(`INSERT INTO oauth_flows (state_hash, server_hash, tenant, user_name, expires_at, sealed) VALUES (?, ?, ?, ?, ?, ?)`,
			s.hashOAuthValue(state), s.hashOAuthServer(server), owner.Tenant, owner.User, tx.now.Add(lifetime).UnixMicro(), sealed)
	})
}

// TakeOAuthFlow deletes the pending sign-in to server that has state, decrypts it into content, and returns
// the account that began it. It fails with [ErrNoOAuthFlow].
func (s *Store) TakeOAuthFlow(ctx context.Context, server OAuthServer, state string, content any) (owner account.ID, err error) {
	var sealed []byte
	err = s.writer.submit(ctx, unsynced, func(tx *tx) error {
		row := tx.queryRow(`DELETE FROM oauth_flows WHERE state_hash = ? AND server_hash = ? AND expires_at > ? RETURNING tenant, user_name, sealed`,
			s.hashOAuthValue(state), s.hashOAuthServer(server), tx.now.UnixMicro())
		return mapNoRows(row.Scan(&owner.Tenant, &owner.User, &sealed), operationError{ErrNoOAuthFlow})
	})
	if err != nil {
		return owner, err
	}
	return owner, s.unsealValue(sealed, s.formatOAuthRowID("oauth_flows", server, owner), content)
}
