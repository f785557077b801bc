package store

import (
	"context"
	"encoding/hex"
)

func (s *Store) hashOperatorSettings(settings []byte) string {
	if settings == nil {
		return ""
	}
	sum := s.keys.Value.Sum([]byte("operator settings"), settings)
	return hex.EncodeToString(sum[:])
}

// RegisterOperatorSettings stores a keyed hash of the encoded settings that verify operators' JWTs, and
// replaces any earlier hash. settings is nil if no such JWT is accepted.
func (s *Store) RegisterOperatorSettings(ctx context.Context, settings []byte) error {
	return s.writer.submit(ctx, synced, func(tx *tx) error {
		return tx.exec(`UPDATE state SET operator_settings_hash = ? WHERE id = 1`, s.hashOperatorSettings(settings))
	})
}

// HasOperatorSettings reports whether settings are the registered settings.
func (s *Store) HasOperatorSettings(ctx context.Context, settings []byte) (bool, error) {
	registered, err := scanColumn[string](s.newReader(ctx).queryRow(`SELECT operator_settings_hash FROM state WHERE id = 1`))
	return err == nil && registered == s.hashOperatorSettings(settings), err
}
