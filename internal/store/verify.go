package store

import (
	"context"
	"database/sql"
	"errors"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/keys"
)

// ErrHeadNotFound means that the chain does not contain the expected head hash.
var ErrHeadNotFound = errors.New("no event has that hash: the newest events were lost, or retention has removed the event")

// VerifyAuditLog checks the hash chain and returns its bounds. It fails with [*audit.VerifyError] at the first
// missing or altered event. If head is not nil, the chain must contain it. onProgress, if not nil, is called
// before each page of events.
func (s *Store) VerifyAuditLog(ctx context.Context, head *keys.Sum, onProgress ProgressFunc) (audit.ChainBounds, error) {
	if err := s.sequenceBeforeRead(ctx); err != nil {
		return audit.ChainBounds{}, err
	}
	for {
		bounds, seal, err := readChainBounds(s.newReader(ctx))
		if err != nil {
			return bounds, err
		}
		err = s.verifyChain(ctx, bounds, head, onProgress)
		if now, _, _ := readChainBounds(s.newReader(ctx)); err != nil && now.Checkpoint.EventID > bounds.Checkpoint.EventID {
			continue // retention advanced the checkpoint during verification
		}
		if _, isVerifyError := errors.AsType[*audit.VerifyError](err); !isVerifyError && seal != bounds.ComputeMAC(s.keys.Chain) {
			return bounds, ErrForgedBounds
		}
		return bounds, err
	}
}

func (s *Store) verifyChain(ctx context.Context, bounds audit.ChainBounds, head *keys.Sum, onProgress ProgressFunc) error {
	// A single statement reads a consistent snapshot, in which no event may be outside the bounds and no
	// id may be in both events and recent_events: a page boundary between two rows with the same id would
	// hide the second row.
	unexpectedID, err := scanColumn[sql.NullInt64](s.newReader(ctx).queryRow(`SELECT COALESCE(
		(SELECT id FROM all_events WHERE id <= checkpoint_id ORDER BY id LIMIT 1),
		(SELECT min(id) FROM recent_events WHERE (SELECT 1 FROM events WHERE events.id = recent_events.id) IS NOT NULL),
		(SELECT id FROM all_events WHERE id > head_id ORDER BY id LIMIT 1)) FROM ` + stateRow))
	if err != nil {
		return err
	} else if unexpectedID.Valid {
		return &audit.VerifyError{EventID: unexpectedID.Int64, Problem: "was added"}
	}
	node := bounds.Checkpoint
	headSeen := head == nil || *head == node.Hash
	for from := int64(-1); from != node.EventID; {
		from = node.EventID
		onProgress.Report(CountEventsBetween(bounds.Checkpoint.EventID, from), CountEvents(bounds))
		err := s.newReader(ctx).forEachRow(func(row scanner) error {
			var stored keys.Sum
			event, err := scanEvent(extraColumnScanner{row, []any{(*storedHash)(&stored)}})
			if err != nil && event.ID > 0 {
				return &audit.VerifyError{EventID: min(event.ID, node.EventID+1), Problem: "was altered"}
			} else if err != nil {
				return err
			}
			node, err = verifyNext(node, s.keys.Chain, event, stored)
			headSeen = headSeen || *head == node.Hash
			return err
		}, selectEvents+`, hash FROM all_events WHERE id > ? AND id <= ? ORDER BY id LIMIT ?`, from, bounds.Head.EventID, MaxPageSize)
		if err != nil {
			return err
		}
	}
	switch {
	case node.EventID < bounds.Head.EventID:
		return &audit.VerifyError{EventID: node.EventID + 1, Problem: "is missing"}
	case node != bounds.Head:
		return ErrForgedBounds
	case !headSeen:
		return ErrHeadNotFound
	}
	return nil
}
