package store

import (
	"context"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/session"
	"github.com/sentinel/sentinel/internal/testenv"
)

func TestCancelledContext(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s := b.mustOpenStore()
		task := openRun(s, Task{})
		decision := must(s.CommitDecision(t.Context(), newAdmission(task)))
		mustSucceed(s.OpenSession(t.Context(), session.State{ID: "s", Tenant: "a"}))

		// A write that has been submitted completes.
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		must(s.UpdateSession(ctx, "s", func(state *session.State) error {
			cancel()
			state.Owner = "b"
			return nil
		}))
		assertEqual(t, must(s.FindSession(t.Context(), "s")).Owner, "b")

		_, err := s.FindSession(ctx, "s")
		assertErrorIs(t, err, context.Canceled)
		_, err = s.ListSessions(ctx, account.ID{Tenant: "a"})
		assertErrorIs(t, err, context.Canceled)
		_, err = s.CommitDecision(ctx, newAdmission(task))
		assertErrorIs(t, err, context.Canceled)
		assertEqual(t, countRows(s, "all_events"), 1)

		// Results and releases are written regardless of cancellation.
		assertEqual(t, must(s.CommitResult(ctx, &Completion{Run: task, Decision: decision, Labels: run.Untrusted})).Labels.IsTainted(), true)
		assertEqual(t, must(s.FinishRun(ctx, task.ID, "")).Status, run.Completed)
		mustSucceed(s.CloseSession(ctx, "s"))
		assertEqual(t, countRows(s, "sessions"), 0)
	})
}

func TestCancelledPostgresQueryIsNotOutage(t *testing.T) {
	t.Parallel()
	s := databaseFactories["postgres"](t).mustOpenStore()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	reader := s.newReader(ctx).(postgresReader)
	const query = `SELECT 1 FROM pg_sleep(60)`
	result := make(chan error, 1)
	go func() { result <- reader.queryRow(query).Scan(new(int)) }()
	testenv.WaitUntil(t, "the query runs", func() bool {
		return must(scanColumn[bool](s.newReader(t.Context()).queryRow(
			`SELECT EXISTS (SELECT 1 FROM pg_stat_activity WHERE query = ? AND wait_event = 'PgSleep')`, query)))
	})
	cancel()
	assertEqual(t, <-result, context.Canceled)
	assertEqual(t, reader.outage.first, time.Time{})
}
