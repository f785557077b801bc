package store

import (
	"context"
	"errors"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/run"
)

// RenewInterval is how often a subscriber renews its slot. A slot expires after three intervals
// without renewal.
const RenewInterval = 10 * time.Second

// ErrNoSlot means that the account has reached its subscriber limit.
var ErrNoSlot = errors.New("the limit of audit event subscribers is reached")

// Slot is a lease on one of an account's subscriber slots, across all processes.
type Slot struct {
	store *Store
	id    string
}

// AcquireSlot acquires a subscriber slot for owner. It returns [ErrNoSlot] if the number of slots in
// use by owner has reached limit.
func (s *Store) AcquireSlot(ctx context.Context, owner account.ID, limit int) (Slot, error) {
	slot := Slot{s, run.NewID()}
	return slot, s.writer.submit(ctx, unsynced, func(tx *tx) error {
		taken, err := scanColumn[int](tx.queryRow(`SELECT count(*) FROM subscribers WHERE tenant = ? AND user_name = ? AND expires_at > ?`,
			owner.Tenant, owner.User, tx.now.UnixMicro()))
		if err != nil {
			return err
		} else if taken >= limit {
			return operationError{ErrNoSlot}
		}
		return tx.exec(`INSERT INTO subscribers (id, tenant, user_name, expires_at) VALUES (?, ?, ?, ?)`, slot.id, owner.Tenant, owner.User, tx.computeSlotExpiry())
	})
}

func (t *tx) computeSlotExpiry() int64 { return t.now.Add(3 * RenewInterval).UnixMicro() }

// Renew extends the lease, or returns [ErrNoSlot] if the lease has been deleted.
func (s Slot) Renew() error {
	return s.store.writer.submit(context.Background(), unsynced, func(tx *tx) error {
		renewed, err := tx.execAndCount(`UPDATE subscribers SET expires_at = ? WHERE id = ?`, tx.computeSlotExpiry(), s.id)
		if err == nil && renewed == 0 {
			return operationError{ErrNoSlot}
		}
		return err
	})
}

// Release deletes the lease. If that fails, the lease expires.
func (s Slot) Release() {
	_ = s.store.writer.submit(context.Background(), unsynced, func(tx *tx) error { return tx.exec(`DELETE FROM subscribers WHERE id = ?`, s.id) })
}
