package store

import (
	"context"
	"errors"
	"time"
)

// MaxSignIns is the maximum number of console sessions for each account, and for the operator.
const MaxSignIns = 100

// ErrSignedOut means that a console session has ended or does not exist.
var ErrSignedOut = errors.New("no such console session")

// SignIn is one browser's session in the console.
type SignIn struct {
	ID      []byte
	Tenant  string // empty for the operator
	User    string
	Expires time.Time
	Sealed  []byte
}

// AddSignIn stores a console session. At [MaxSignIns] it deletes the account's oldest session, so that
// abandoned sessions do not prevent a sign-in.
func (s *Store) AddSignIn(ctx context.Context, signIn SignIn) error {
	return s.writer.submit(ctx, unsynced, func(tx *tx) error {
		if err := tx.exec(`DELETE FROM sign_ins WHERE expires_at <= ?`, tx.now.UnixMicro()); err != nil {
			return err
		}
		err := tx.exec(`DELETE FROM sign_ins WHERE tenant = ? AND user_name = ? AND id NOT IN (
			SELECT id FROM sign_ins WHERE tenant = ? AND user_name = ? ORDER BY expires_at DESC LIMIT ?)`, signIn.Tenant, signIn.User, signIn.Tenant, signIn.User, MaxSignIns-1)
		if err != nil {
			return err
		}
		return tx.exec(`INSERT INTO sign_ins (id, tenant, user_name, expires_at, sealed) VALUES (?, ?, ?, ?, ?)`,
			signIn.ID, signIn.Tenant, signIn.User, s.writer.toStoreTime(signIn.Expires).UnixMicro(), signIn.Sealed)
	})
}

// GetSignIn returns the encrypted data of the console session id, or fails with [ErrSignedOut].
func (s *Store) GetSignIn(ctx context.Context, id []byte) ([]byte, error) {
	sealed, err := scanColumn[[]byte](s.newReader(ctx).queryRow(`SELECT sealed FROM sign_ins WHERE id = ? AND expires_at > ?`, id, s.now().UnixMicro()))
	return sealed, mapNoRows(err, ErrSignedOut)
}

// ReplaceSignIn sets the encrypted data of the console session id to sealed if it equals expected, and
// reports whether it did.
func (s *Store) ReplaceSignIn(ctx context.Context, id, expected, sealed []byte) (bool, error) {
	var rowCount int64
	err := s.writer.submit(ctx, synced, func(tx *tx) (err error) {
		rowCount, err = tx.execAndCount(`UPDATE sign_ins SET sealed = ? WHERE id = ? AND sealed = ?`, sealed, id, expected)
		return err
	})
	return rowCount > 0, err
}

// DeleteSignIn deletes the console session id. It ignores the cancellation of ctx.
func (s *Store) DeleteSignIn(ctx context.Context, id []byte) error {
	return s.writer.submit(context.WithoutCancel(ctx), synced, func(tx *tx) error { return tx.exec(`DELETE FROM sign_ins WHERE id = ?`, id) })
}
