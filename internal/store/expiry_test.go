package store

import (
	"context"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/mcp"
)

const year = 365 * 24 * time.Hour

// recordWithClockOffset records count events with timestamps shifted by offset, to simulate an
// incorrect clock.
func recordWithClockOffset(s *Store, offset time.Duration, count int) {
	mustSucceed(s.writer.submit(context.Background(), unsynced, func(tx *tx) error {
		tx.now = tx.now.Add(offset)
		for range count {
			tx.appendEvent(audit.Event{Payload: []byte(`{}`)})
		}
		return nil
	}))
}

func TestPruneFutureDatedEvents(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s := b.mustOpenStore()
		recordWithClockOffset(s, 5*year, pruneBatchSize+1)
		recordWithClockOffset(s, -2*time.Hour, 1)
		recordWithClockOffset(s, 5*year, 1)
		recordWithClockOffset(s, 0, 1)
		cutoff := time.Now().Add(-time.Hour)
		mustSucceed(s.PruneAuditLog(t.Context(), cutoff))
		assertEqual(t, must(s.VerifyAuditLog(t.Context(), nil, nil)).Checkpoint.EventID, pruneBatchSize+2)

		b.execAfterFlush(`UPDATE events SET at = 1 WHERE id = ?`, pruneBatchSize+4)
		assertErrorContains(t, s.PruneAuditLog(t.Context(), cutoff), "was altered")
		assertEqual(t, countRows(s, "events"), 2)
	})
}

func TestRecoveryFromDatabaseClockAhead(t *testing.T) {
	t.Parallel()
	b := databaseFactories["postgres"](t)
	setClockOffset := func(interval string) {
		b.exec(`CREATE OR REPLACE FUNCTION public.clock_timestamp() RETURNS timestamptz
			RETURN pg_catalog.clock_timestamp() + interval '` + interval + `'`)
	}
	setClockOffset("0")
	b.location += "&search_path=public,pg_catalog"
	s := b.mustOpenStore()
	currentRun := commitCall(s, openRun(s, Task{}), 0)
	mustSucceed(s.OpenSession(t.Context(), mcp.Session{ID: "s", Tenant: "a"}))

	setClockOffset("5 years")
	must(requestApproval(s, currentRun, "one"))
	mustSucceed(s.PruneAuditLog(t.Context(), time.Now().Add(-time.Hour)))
	assertEqual(t, must(s.VerifyAuditLog(t.Context(), nil, nil)).Checkpoint.EventID, 0)

	setClockOffset("0")
	mustSucceed(s.ExpireRuns(t.Context(), time.Hour))
	mustSucceed(s.DeleteExpiredRows(t.Context()))
	assertEqual(t, must(s.GetUsage(t.Context(), account.ID{Tenant: "a"})), Usage{ActiveRuns: 1, Sessions: 1, Approvals: 1})
	assertEqual(t, time.Until(must(s.ListApprovals(t.Context()))[0].ExpiresAt) <= run.ApprovalLifetime, true)

	setClockOffset("1 day")
	mustSucceed(s.RecordApproverHeartbeat(t.Context())) // reads the clock
	mustSucceed(s.ExpireRuns(t.Context(), time.Hour))
	assertEqual(t, must(s.GetUsage(t.Context(), account.ID{Tenant: "a"})).ActiveRuns, 0)
}
