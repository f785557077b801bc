package store

import (
	"context"
	"encoding/hex"
	"errors"
	"time"

	"github.com/sentinel/sentinel/internal/engine/run"
)

// CursorLeaseDuration is how long a [NotificationCursor] stays leased after each write.
const CursorLeaseDuration = 30 * time.Second

// ErrCursorLeased means that another process holds the lease on a [NotificationCursor].
var ErrCursorLeased = errors.New("another process holds the lease on the notification cursor")

// NotificationCursor is a receiver's position in the audit log. One process at a time holds its lease.
type NotificationCursor struct {
	store      *Store
	id, holder string
}

// OpenNotificationCursor returns the cursor of the receiver that identity names, without its lease. A
// new cursor starts after the newest event. Only a keyed hash of identity is stored.
func (s *Store) OpenNotificationCursor(ctx context.Context, identity string) (NotificationCursor, error) {
	hash := s.keys.Value.Sum([]byte("notification receiver"), []byte(identity))
	cursor := NotificationCursor{store: s, id: hex.EncodeToString(hash[:]), holder: run.NewID()}
	return cursor, s.writer.submit(ctx, synced, func(tx *tx) error {
		return tx.exec(`INSERT INTO notification_cursors (id, event_id, holder, expires_at) VALUES (?, ?, '', 0) ON CONFLICT DO NOTHING`,
			cursor.id, tx.bounds.Head.EventID)
	})
}

// Acquire takes the lease and returns the stored event id. It fails with [ErrCursorLeased].
func (c NotificationCursor) Acquire(ctx context.Context) (eventID int64, err error) {
	const isAvailableSQL = `id = ? AND (holder = ? OR expires_at <= ?)`
	// Reading first keeps the processes that wait for the lease from taking the write lock.
	_, err = scanColumn[int64](c.store.newReader(ctx).queryRow(`SELECT event_id FROM notification_cursors WHERE `+isAvailableSQL,
		c.id, c.holder, c.store.now().UnixMicro()))
	if err != nil {
		return 0, mapNoRows(err, ErrCursorLeased)
	}
	err = c.store.writer.submit(ctx, unsynced, func(tx *tx) (err error) {
		eventID, err = scanColumn[int64](tx.queryRow(`UPDATE notification_cursors SET holder = ?, expires_at = ? WHERE `+isAvailableSQL+` RETURNING event_id`,
			c.holder, tx.now.Add(CursorLeaseDuration).UnixMicro(), c.id, c.holder, tx.now.UnixMicro()))
		return mapNoRows(err, operationError{ErrCursorLeased})
	})
	return eventID, err
}

// Save stores eventID and renews the lease. It fails with [ErrCursorLeased] if another process has
// acquired the lease. It ignores the cancellation of ctx, since the events have been delivered.
func (c NotificationCursor) Save(ctx context.Context, eventID int64) error {
	return c.updateRow(ctx, eventID, CursorLeaseDuration)
}

// Release is [NotificationCursor.Save], but ends the lease.
func (c NotificationCursor) Release(ctx context.Context, eventID int64) error {
	return c.updateRow(ctx, eventID, -CursorLeaseDuration)
}

func (c NotificationCursor) updateRow(ctx context.Context, eventID int64, leaseDuration time.Duration) error {
	return c.store.writer.submit(context.WithoutCancel(ctx), unsynced, func(tx *tx) error {
		updatedCount, err := tx.execAndCount(`UPDATE notification_cursors SET event_id = ?, expires_at = ? WHERE id = ? AND holder = ?`,
			eventID, tx.now.Add(leaseDuration).UnixMicro(), c.id, c.holder)
		if err == nil && updatedCount == 0 {
			return operationError{ErrCursorLeased}
		}
		return err
	})
}
