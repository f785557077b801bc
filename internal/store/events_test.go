package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/engine/audit"
)

// appendTestEvents records n events, alternating between tenants a and b.
func appendTestEvents(s *Store, n int) {
	mustSucceed(s.writer.submit(context.Background(), unsynced, func(tx *tx) error {
		for i := range n {
			tx.appendEvent(audit.Event{Tenant: string(rune('a' + i%2)), Payload: []byte(`{}`)})
		}
		return nil
	}))
}

func TestVerifyReportsFirstCorruptEvent(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s := b.mustOpenStore()
		appendTestEvents(s, 10)
		b.execAfterFlush(`CREATE TABLE original_events AS SELECT * FROM events; CREATE TABLE original_state AS SELECT * FROM state`)
		for statement, expected := range map[string]string{
			`UPDATE events SET payload = '{"a":1}' WHERE id IN (4, 6)`:   "event 4 was altered",
			`UPDATE events SET tenant = 'c' WHERE id = 4`:                "event 4 was altered",
			`UPDATE events SET at = at + 1 WHERE id = 4`:                 "event 4 was altered",
			`UPDATE events SET seq = 9 WHERE id = 10`:                    "event 10 was altered",
			`UPDATE events SET hash = substr(hash, 1, 3) WHERE id = 2`:   "event 2 was altered",
			`DELETE FROM events WHERE id = 1`:                            "event 1 is missing",
			`DELETE FROM events WHERE id = 5`:                            "event 5 is missing",
			`DELETE FROM events WHERE id > 7`:                            "event 8 is missing",
			`UPDATE events SET id = 11 WHERE id = 10`:                    "event 11 was added",
			`UPDATE state SET bounds_mac = head_hash`:                    ErrForgedBounds.Error(),
			`UPDATE state SET head_hash = checkpoint_hash, head_id = 10`: ErrForgedBounds.Error(),
		} {
			b.exec(statement)
			if _, err := s.VerifyAuditLog(t.Context(), nil, nil); fmt.Sprint(err) != expected {
				t.Errorf("%s: got %v, expected %s", statement, err, expected)
			}
			b.exec(`DELETE FROM events; INSERT INTO events SELECT * FROM original_events; DELETE FROM state; INSERT INTO state SELECT * FROM original_state`)
		}
	})
}

func TestVerifyDetectsTruncation(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s := b.mustOpenStore()
		appendTestEvents(s, 5)
		earlier, seal, err := readChainBounds(s.newReader(t.Context()))
		mustSucceed(err)
		appendTestEvents(s, 5)
		savedHash := must(s.VerifyAuditLog(t.Context(), &earlier.Head.Hash, nil)).Head.Hash

		b.execAfterFlush(`DELETE FROM events WHERE id > 5`)
		b.exec(`UPDATE state SET head_id = 5, head_hash = ?`, earlier.Head.Hash[:])
		_, err = s.VerifyAuditLog(t.Context(), nil, nil)
		assertErrorIs(t, err, ErrForgedBounds)
		assertErrorIs(t, s.RecordApproverHeartbeat(t.Context()), ErrForgedBounds)

		// Only a previously saved head hash detects a rollback of the entire store.
		b.exec(`UPDATE state SET bounds_mac = ?`, seal[:])
		must(s.VerifyAuditLog(t.Context(), nil, nil))
		_, err = s.VerifyAuditLog(t.Context(), &savedHash, nil)
		assertErrorIs(t, err, ErrHeadNotFound)
	})
}

func TestPrunePreservesChainIntegrity(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s := b.mustOpenStore()
		appendTestEvents(s, pruneBatchSize+10)
		cutoff := time.Now()
		appendTestEvents(s, 4)
		mustSucceed(s.PruneAuditLog(t.Context(), cutoff))
		if ends := must(s.VerifyAuditLog(t.Context(), nil, nil)); ends.Checkpoint.EventID != pruneBatchSize+10 {
			t.Fatalf("checkpoint = %d, expected %d", ends.Checkpoint.EventID, pruneBatchSize+10)
		}
		for since, expected := range map[int64]int{0: 4, pruneBatchSize + 10: 4, pruneBatchSize + 14: 0, pruneBatchSize + 9: -1, pruneBatchSize + 15: -1} {
			page, err := s.ListEvents(t.Context(), EventQuery{Since: since, Limit: 10})
			if _, isRejected := errors.AsType[*CursorError](err); isRejected != (expected < 0) || len(page.Events) != max(expected, 0) {
				t.Errorf("since %d: event count = %d, error = %v, expected count %d (negative for a CursorError)", since, len(page.Events), err, expected)
			}
		}
		b.exec(`UPDATE events SET at = 1`)
		if _, broken := errors.AsType[*audit.VerifyError](s.PruneAuditLog(t.Context(), cutoff)); !broken {
			t.Error("retention removed a backdated event")
		}
	})
}

func TestFollowDeliversEventsExactlyOnce(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s, other := b.mustOpenStore(), b.mustOpenStore()
		appendTestEvents(s, 100)
		ctx, cancel := context.WithCancel(t.Context())
		var reader, followers sync.WaitGroup
		defer reader.Wait()
		defer cancel()
		feed := s.NewFeed(ctx, &reader)

		const total = 100 + 2*tailLength
		errDone, written := errors.New("done"), make(chan struct{})
		for _, stalls := range []bool{false, true} {
			followers.Go(func() {
				next := int64(2)
				err := feed.Follow(ctx, EventQuery{Tenant: "b"}, nil, func(events []audit.Event) error {
					if stalls {
						<-written
					}
					for _, event := range events {
						if event.ID != next {
							return fmt.Errorf("got event %d, expected %d", event.ID, next)
						}
						next += 2
					}
					if next > total {
						return errDone
					}
					return nil
				})
				if !errors.Is(err, errDone) {
					t.Error(err)
				}
			})
		}
		for range 8 {
			appendTestEvents(s, tailLength/8)
			appendTestEvents(other, tailLength/8)
		}
		close(written)
		followers.Wait()
	})
}
