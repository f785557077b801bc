package store

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/testenv"
)

// Across flushes, cache hits, rollbacks and writes by another process, each run's events stay
// consecutive and every query returns all of them.
func TestFlushPreservesQueryResults(t *testing.T) {
	t.Parallel()
	b, random := databaseFactories["sqlite"](t), rand.New(rand.NewPCG(1, 2))
	stores := []*Store{b.mustOpenStore(), b.mustOpenStore()}
	s := stores[0]
	runs, expected := []run.Run{ensureDefaultRun(s, "b"), openRun(s, Task{})}, map[string][]int64{}
	for range 400 {
		currentRun := runs[random.IntN(len(runs))]
		switch step := random.IntN(40); step {
		case 0:
			s = stores[random.IntN(len(stores))]
		case 1:
			runs = append(runs, openRun(s, Task{}))
		case 2:
			if currentRun.Kind == run.KindTask {
				must(s.FinishRun(t.Context(), currentRun.ID, "")) // the run still receives events, as from late results
			}
		default:
			var ids []int64
			err := s.writer.submitForRun(t.Context(), currentRun.ID, unsynced, func(tx *tx) error {
				row := must(tx.loadRun(currentRun.ID))
				for range 1 + step*step/60 {
					ids = append(ids, tx.appendRunEvent(row, 0, []byte(`{}`)))
				}
				if step == 3 {
					return errors.New("injected failure")
				}
				return nil
			})
			assertEqual(t, err != nil, step == 3)
			if err == nil {
				expected[currentRun.ID] = append(expected[currentRun.ID], ids...)
			}
		}
	}
	for id, ids := range expected {
		var actual []int64
		mustSucceed(stores[1].ForEachEvent(t.Context(), EventQuery{RunID: id}, func(event audit.Event) error {
			assertEqual(t, event.Seq, int64(len(actual)))
			actual = append(actual, event.ID)
			return nil
		}))
		assertEqual(t, slices.Equal(actual, ids), true)
		assertEqual(t, must(stores[0].ListEventsBefore(t.Context(), id, 0, 1))[0].ID, ids[len(ids)-1])
	}
	must(s.VerifyAuditLog(t.Context(), nil, nil))
	appendTestEvents(s, maxStagedEvents)
	testenv.WaitUntil(t, "the staged events are flushed", func() bool { return countRows(s, "recent_events") == 0 })
}

func TestVerifyCoversRecentEvents(t *testing.T) {
	t.Parallel()
	for statement, expected := range map[string]string{
		`UPDATE recent_events SET tenant = 'c' WHERE id = 2`:          "event 2 was altered",
		`DELETE FROM recent_events WHERE id = 3`:                      "event 3 is missing",
		`INSERT INTO events SELECT * FROM recent_events WHERE id = 2`: "event 2 was added",
		`UPDATE recent_events SET id = 0 WHERE id = 1`:                "event 0 was added",
	} {
		b := databaseFactories["sqlite"](t)
		s := b.mustOpenStore()
		appendTestEvents(s, 3)
		b.exec(statement)
		_, err := s.VerifyAuditLog(t.Context(), nil, nil)
		assertEqual(t, fmt.Sprint(err), expected)
	}
}

func TestVerifyDetectsDuplicateIDAtPageBoundary(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s := b.mustOpenStore()
		mustSucceed(s.writer.submit(t.Context(), unsynced, func(tx *tx) error {
			for range MaxPageSize + 1 {
				tx.appendEvent(audit.Event{Payload: []byte(`{}`)})
			}
			return nil
		}))
		b.execAfterFlush(`INSERT INTO recent_events SELECT id, 'forged', run_id, seq, parent, at, payload, hash, user_name FROM events WHERE id = ?`, MaxPageSize)
		_, err := s.VerifyAuditLog(t.Context(), nil, nil)
		assertEqual(t, fmt.Sprint(err), fmt.Sprintf("event %d was added", MaxPageSize))
	})
}

// planRecorder records the plan of each query that it runs.
type planRecorder struct {
	statements
	steps map[string]string // maps a plan step to its query
}

func (p planRecorder) queryRow(query string, args ...any) scanner {
	return queryFirstRow(p, query, args)
}

func (p planRecorder) forEachRow(visit func(scanner) error, query string, args ...any) error {
	mustSucceed(p.statements.forEachRow(func(row scanner) error {
		var step string
		err := row.Scan(new(int), new(int), new(int), &step)
		p.steps[step] = query
		return err
	}, `EXPLAIN QUERY PLAN `+query, args...))
	return p.statements.forEachRow(visit, query, args...)
}

func TestEventQueriesUseIndexes(t *testing.T) {
	t.Parallel()
	s := databaseFactories["sqlite"](t).mustOpenStore()
	currentRun := commitCall(s, ensureDefaultRun(s, "a"), 0)
	reader := planRecorder{s.newReader(t.Context()), map[string]string{}}
	s = &Store{keys: s.keys, newReader: newReaderFactory(reader)}
	for _, query := range []EventQuery{{}, {Tenant: "a"}, {RunID: currentRun.ID}, {Tenant: "a", RunID: currentRun.ID}} {
		query.Limit = 10
		assertEqual(t, len(must(s.ListEvents(t.Context(), query)).Events), 2)
	}
	must(s.ListEventsBefore(t.Context(), currentRun.ID, 0, 1))
	must(s.FindEventIDAfter(t.Context(), currentRun.ID, 1, 1))
	must(s.VerifyAuditLog(t.Context(), nil, nil))
	for step, query := range reader.steps {
		if strings.HasPrefix(step, "SCAN events") || strings.Contains(step, "all_events") || strings.Contains(step, "TEMP B-TREE") {
			t.Errorf("plan step %q scans or sorts the audit log: %s", step, query)
		}
	}
	for _, index := range []string{"events_of_run (run_id=? AND id>? AND id<?)", "events_of_tenant (tenant=? AND id>? AND id<?)"} {
		if reader.steps["SEARCH events USING INDEX "+index] == "" {
			t.Errorf("no plan uses %s", index)
		}
	}
}
