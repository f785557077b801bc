package store

import (
	"context"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/session"
)

// ActiveSession is an unexpired session and the time of its last use.
type ActiveSession struct {
	session.State
	UsedAt time.Time
}

// ListSessions returns the unexpired sessions of owner, most recently used first.
func (s *Store) ListSessions(ctx context.Context, owner account.ID) ([]ActiveSession, error) {
	return queryAll(s.newReader(ctx), func(row scanner) (state ActiveSession, err error) {
		var id string
		var sealed []byte
		if err := row.Scan(&id, (*unixMicros)(&state.UsedAt), &sealed); err != nil {
			return state, err
		}
		err = s.unsealValue(sealed, id, &state.State)
		return state, err
	}, `SELECT id, used_at, sealed FROM sessions WHERE tenant = ? AND user_name = ? AND used_at >= ? ORDER BY used_at DESC, id`,
		owner.Tenant, owner.User, computeSessionCutoff(s.now()))
}
