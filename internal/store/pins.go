package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"slices"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/pin"
)

// ErrNotOffered means that no definition with that fingerprint awaits approval.
var ErrNotOffered = errors.New("no such definition is pending approval; it may have changed since it was listed")

const pinColumns = `server, kind, name, pinned, offered, superseded`

func scanPin(row scanner) (stored pin.Pin, err error) {
	var name []byte
	err = row.Scan(&stored.Server, &stored.Kind, &name, &stored.Pinned, &stored.Offered, &stored.Superseded)
	stored.Name = string(name)
	// Store format 1 kept arrays in the server's order.
	stored.Pinned, stored.Offered = pin.Normalize(stored.Pinned), pin.Normalize(stored.Offered)
	return stored, err
}

// hashPinKey returns a hash of key, since a tool server can send a name that is too long for an index.
func hashPinKey(key pin.Key) []byte {
	sum := sha256.Sum256([]byte(string(key.Kind) + " " + key.Name))
	return sum[:]
}

func queryPins(from statements, server string) ([]pin.Pin, error) {
	return queryAll(from, scanPin, `SELECT `+pinColumns+` FROM pins WHERE server = ? ORDER BY kind, name`, server)
}

// ListPins returns a server's pins.
func (s *Store) ListPins(ctx context.Context, server string) ([]pin.Pin, error) {
	return queryPins(s.newReader(ctx), server)
}

// ListPendingPins returns the definitions that await approval.
func (s *Store) ListPendingPins(ctx context.Context) ([]pin.Pending, error) {
	return queryAll(s.newReader(ctx), func(row scanner) (pin.Pending, error) {
		stored, err := scanPin(row)
		return stored.Pending(), err
	}, `SELECT `+pinColumns+` FROM pins WHERE offered <> '' ORDER BY server, kind, name`)
}

// UpdatePins applies the changes that review returns for the pins of server, records audit events, and
// returns the changes. review runs again if the pins change concurrently.
func (s *Store) UpdatePins(ctx context.Context, server string, review func([]pin.Pin) []pin.Change) ([]pin.Change, error) {
	for {
		pins, err := s.ListPins(ctx, server)
		if err != nil {
			return nil, err
		}
		// review may scan an entire catalogue, so it runs outside the write transaction.
		changes := review(pins)
		if err := s.changePins(ctx, server, pins, changes); !errors.Is(err, ErrStale) {
			return changes, err
		}
	}
}

// changePins applies changes, or fails with [ErrStale] if the stored pins of server differ from pins.
func (s *Store) changePins(ctx context.Context, server string, pins []pin.Pin, changes []pin.Change) error {
	return s.writer.submit(ctx, synced, func(tx *tx) error {
		if now, err := queryPins(tx, server); err != nil {
			return err
		} else if !slices.Equal(now, pins) {
			return operationError{ErrStale}
		}
		if len(pins) == 0 {
			// One event covers all definitions that are pinned from the first listing.
			tx.appendEvent(audit.Event{Payload: audit.Encode(&audit.CatalogueChanged{
				Actor: audit.Actor{By: "server"}, Server: audit.Text(server), Kind: "server", Outcome: string(pin.Pinned),
			})})
		}
		for _, change := range changes {
			actor := audit.Actor{By: "server"}
			if change.Outcome == pin.Approved {
				actor.By = "catalogue_approvals"
			}
			if err := tx.changePin(change, actor); err != nil {
				return err
			}
		}
		return tx.incrementSettingsVersion()
	})
}

// ApprovePin pins the pending definition of key. It fails with [ErrNotOffered] unless that definition
// has the given fingerprint.
func (s *Store) ApprovePin(ctx context.Context, server string, key pin.Key, fingerprint string, actor audit.Actor) error {
	return s.resolvePendingPin(ctx, server, key, fingerprint, actor, func(stored pin.Pin) pin.Change {
		return pin.Change{Pin: stored.Approve(stored.Offered), Outcome: pin.Approved}
	})
}

// WithdrawPin discards the pending definition of key, and keeps the pinned one. It fails as
// [Store.ApprovePin] does.
func (s *Store) WithdrawPin(ctx context.Context, server string, key pin.Key, fingerprint string, actor audit.Actor) error {
	return s.resolvePendingPin(ctx, server, key, fingerprint, actor, func(stored pin.Pin) pin.Change {
		stored.Offered = ""
		return pin.Change{Pin: stored, Outcome: pin.Withdrawn}
	})
}

func (s *Store) resolvePendingPin(ctx context.Context, server string, key pin.Key, fingerprint string, actor audit.Actor, resolve func(pin.Pin) pin.Change) error {
	return s.writer.submit(ctx, synced, func(tx *tx) error {
		stored, err := scanPin(tx.queryRow(`SELECT `+pinColumns+` FROM pins WHERE server = ? AND id = ?`, server, hashPinKey(key)))
		if err != nil {
			return mapNoRows(err, operationError{ErrNotOffered})
		} else if stored.Offered == "" || pin.Fingerprint(stored.Offered) != fingerprint {
			return operationError{ErrNotOffered}
		}
		return errors.Join(tx.changePin(resolve(stored), actor), tx.incrementSettingsVersion())
	})
}

func (t *tx) changePin(change pin.Change, actor audit.Actor) error {
	if change.Outcome != pin.Pinned {
		event := audit.CatalogueChanged{
			Actor: actor, Server: audit.Text(change.Server), Kind: string(change.Kind), Name: audit.Text(change.Name), Outcome: string(change.Outcome),
		}
		if definition := cmp.Or(change.Offered, change.Pinned); definition != "" {
			event.Fingerprint = pin.Fingerprint(definition)
		}
		t.appendEvent(audit.Event{Payload: audit.Encode(&event)})
	}
	if change.Pinned == "" && change.Offered == "" {
		return t.exec(`DELETE FROM pins WHERE server = ? AND id = ?`, change.Server, hashPinKey(change.Key))
	}
	return t.exec(`INSERT INTO pins (id, `+pinColumns+`) VALUES (?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT (server, id) DO UPDATE SET pinned = excluded.pinned, offered = excluded.offered, superseded = excluded.superseded`,
		hashPinKey(change.Key), change.Server, change.Kind, []byte(change.Name), change.Pinned, change.Offered, change.Superseded)
}
