package store

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/observe/summary"
)

// insertTestObservations inserts count observations from startAt, three in each microsecond. One in four
// belongs to the tenant b, and the others to a.
func insertTestObservations(s *Store, startAt time.Time, count int) {
	mustSucceed(s.writer.submit(context.Background(), unsynced, func(tx *tx) error {
		for i := range count {
			observation := run.Observation{Tool: "send", Destinations: []run.Destination{newDestination(i % 7)}}
			err := tx.exec(`INSERT INTO observations (at, run_id, seq, tenant, user_name, sealed) VALUES (?, 'run', ?, ?, '', ?)`,
				startAt.UnixMicro()+int64(i/3), i, string("aaab"[i%4]), s.sealValue(observation, "run"))
			if err != nil {
				return err
			}
		}
		return nil
	}))
}

func TestSummariesEqualObservations(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		const observationCount = 1600
		s, startAt := b.mustOpenStore(), time.Now().Add(-time.Hour)
		insertTestObservations(s, startAt, observationCount)
		countPeriods := func() map[string]summary.Summary {
			results := map[string]summary.Summary{}
			for _, tenant := range []string{"", "a", "b", "c"} {
				for _, offset := range []time.Duration{0, 1, 86, 345, 499} {
					query := ObservationQuery{Tenant: tenant, Since: startAt.Add(offset * time.Microsecond)}
					results[fmt.Sprint(tenant, "/", offset)] = must(s.CountObservations(t.Context(), query, nil))
				}
			}
			return results
		}
		countCalls := func() int64 { return must(s.CountObservations(t.Context(), ObservationQuery{}, nil)).CallCount }
		expected := countPeriods()
		var group sync.WaitGroup
		for _, process := range []*Store{s, b.mustOpenStore()} {
			group.Go(func() { mustSucceed(process.SummarizeObservations(t.Context(), time.Now())) })
		}
		group.Wait()
		if diff := cmp.Diff(expected, countPeriods()); diff != "" {
			t.Errorf("counts differ (-observations +summaries):\n%s", diff)
		}

		// The first summary of level 1 covers these rows, so reading one of them is an error.
		b.exec(`UPDATE observations SET run_id = 'altered' WHERE seq < 1000`)
		b.exec(`UPDATE observation_summaries SET sealed = ? WHERE level = 0 AND start_at = ?`, []byte("altered"), startAt.UnixMicro())
		assertEqual(t, countCalls(), observationCount)
		assertEqual(t, must(s.CountObservations(t.Context(), ObservationQuery{Tenant: "a"}, nil)).CallCount, observationCount*3/4)
		b.exec(`UPDATE observations SET run_id = 'run'`)

		mustSucceed(s.pruneObservations(t.Context(), startAt.Add(100*time.Microsecond)))
		assertEqual(t, countCalls(), observationCount-300)

		// The clock is set back, and then a call is observed in a summarised period.
		mustSucceed(s.SummarizeObservations(t.Context(), startAt.Add(-time.Minute)))
		insertTestObservations(s, startAt.Add(200*time.Microsecond), 1)
		assertEqual(t, countCalls(), observationCount-299)
	})
}
