package store

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/testenv"
)

// stopBackgroundSequencing leaves the events of s pending until a read or an exclusive transaction.
func stopBackgroundSequencing(s *Store) *Store {
	s.sequencer.cancel()
	<-s.sequencer.stopped
	return s
}

// commitChainedDecision commits admission, and returns the id that its event has in the chain.
func commitChainedDecision(s *Store, admission *Admission) (id int64) {
	reference := must(s.CommitDecision(context.Background(), admission))
	mustSucceed(s.writer.submit(context.Background(), unsynced, func(tx *tx) (err error) {
		_, id, err = tx.loadCall(admission.Run.ID, reference)
		return err
	}))
	return id
}

func countPendingEvents(s *Store) int {
	return must(scanColumn[int](s.newReader(context.Background()).queryRow(`SELECT count(*) FROM pending_events`)))
}

func TestCallsDoNotWaitForChainOrOtherRuns(t *testing.T) {
	t.Parallel()
	b := databaseFactories["postgres"](t)
	s := b.mustOpenStore()
	lockedRun, currentRun := ensureDefaultRun(s, "a"), commitCall(s, ensureDefaultRun(s, "b"), run.Untrusted)

	conn := must(pgx.Connect(t.Context(), b.location))
	defer conn.Close(t.Context())
	must(conn.Exec(t.Context(), `BEGIN; SELECT pg_advisory_xact_lock(`+chainLockID+`), pg_advisory_xact_lock_shared(`+writeLockID+`)`))
	must(conn.Exec(t.Context(), translateQuery(lockRunsSQL), []string{lockedRun.ID}))
	commitCall(s, currentRun, run.Untrusted, testDestination)
	assertEqual(t, countPendingEvents(s), 2)

	must(conn.Exec(t.Context(), `COMMIT`)) // fails if the store has terminated the session to get its locks
	testenv.WaitUntil(t, "the events are sequenced without a read", func() bool { return countPendingEvents(s) == 0 })
	assertEqual(t, must(s.VerifyAuditLog(t.Context(), nil, nil)).Head.EventID, 4)
}

func TestFindEventIDAfterCountsPendingEvents(t *testing.T) {
	t.Parallel()
	s := databaseFactories["postgres"](t).mustOpenStore()
	currentRun := commitCall(s, ensureDefaultRun(s, "a"), 0)
	assertEqual(t, must(s.FindEventIDAfter(t.Context(), currentRun.ID, 1, 1)), 2)
}

// Replicas make overlapping calls in shared runs, while reads and exclusive transactions sequence the
// events at arbitrary points.
func TestSequencedEventsKeepOrderAndParents(t *testing.T) {
	t.Parallel()
	const processCount, callerCount, callCount = 3, 3, 25
	b := databaseFactories["postgres"](t)
	var group sync.WaitGroup
	for process := range processCount {
		s := b.mustOpenStore()
		for caller := range callerCount {
			group.Go(func() {
				random := rand.New(rand.NewPCG(uint64(process), uint64(caller)))
				currentRun := commitCall(s, ensureDefaultRun(s, fmt.Sprint("tenant-", caller)), 0)
				for call := range callCount {
					admission := newAdmission(currentRun)
					admission.Decided.Tool = audit.Text(fmt.Sprint(process, "-", caller, "-", call))
					decision := must(s.CommitDecision(t.Context(), admission))
					executed := audit.Executed{Tool: admission.Decided.Tool, Outcome: audit.OK}
					switch random.IntN(5) {
					case 0:
						mustSucceed(s.sequenceBeforeRead(t.Context()))
					case 1:
						mustSucceed(s.RecordBlocked(t.Context(), currentRun.ID, decision, &audit.Blocked{Tool: executed.Tool}))
					}
					value := run.Destination{Kind: testDestination.Kind, Text: string(executed.Tool)}
					must(s.CommitResult(t.Context(), &Completion{Run: currentRun, Decision: decision, Executed: executed, TrustedDestinations: []run.Destination{value}}))
				}
			})
		}
	}
	group.Wait()

	s := b.mustOpenStore()
	must(s.VerifyAuditLog(t.Context(), nil, nil))
	decisions, nextSeqs := map[int64]string{}, map[string]int64{}
	mustSucceed(s.ForEachEvent(t.Context(), EventQuery{}, func(event audit.Event) error {
		assertEqual(t, event.Seq, nextSeqs[event.RunID])
		nextSeqs[event.RunID]++
		tool := rawjson.MustParse(string(event.Payload)).Get("tool_name").String()
		if event.Parent == 0 {
			decisions[event.ID] = tool
		} else {
			assertEqual(t, decisions[event.Parent], tool)
		}
		return nil
	}))
	assertEqual(t, len(decisions), processCount*callerCount*(callCount+1))
	assertEqual(t, must(scanColumn[int](s.newReader(t.Context()).queryRow(`SELECT sum(size) FROM value_sets`))), processCount*callerCount*callCount)
}

func TestVerifyDetectsModifiedPendingEvents(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		statement  string
		expectedID int64
	}{
		"altered":  {`UPDATE pending_events SET payload = replace(payload, 'echo', 'ohce') WHERE seq = 3`, 4},
		"deleted":  {`DELETE FROM pending_events WHERE seq = 2`, 3},
		"repeated": {`INSERT INTO pending_events SELECT (SELECT pending_epoch FROM state), tenant, run_id, seq, parent, at, payload, hash, user_name FROM saved`, 3},
	} {
		t.Run(name, func(t *testing.T) {
			b := databaseFactories["postgres"](t)
			s := stopBackgroundSequencing(b.mustOpenStore())
			currentRun := commitCall(s, ensureDefaultRun(s, "a"), 0)
			b.exec(`CREATE TABLE saved AS SELECT * FROM pending_events WHERE seq = 0`)
			must(s.VerifyAuditLog(t.Context(), nil, nil))
			commitCall(s, currentRun, 0)
			b.exec(c.statement)

			_, err := s.VerifyAuditLog(t.Context(), nil, nil)
			if verifyErr, ok := errors.AsType[*audit.VerifyError](err); !ok || verifyErr.EventID != c.expectedID {
				t.Errorf("verification error = %v, expected one at event %d", err, c.expectedID)
			}
		})
	}
}

func TestPendingBacklogIsBounded(t *testing.T) {
	t.Parallel()
	s := stopBackgroundSequencing(databaseFactories["postgres"](t).mustOpenStore())
	currentRun := commitCall(s, ensureDefaultRun(s, "a"), 0)
	assertEqual(t, countPendingEvents(s), 2)
	s.writer.pendingCount = maxPendingEvents
	must(s.CommitDecision(t.Context(), newAdmission(currentRun)))
	assertEqual(t, countPendingEvents(s), 0)
}
