package store

import (
	"fmt"
	"os"
	"testing"

	"github.com/sentinel/sentinel/internal/engine/run"
)

func TestTaintedConditionUsesTheLabel(t *testing.T) {
	assertEqual(t, taintedCondition, fmt.Sprintf(`(labels & %d) <> 0`, int64(run.RetrievedContent)))
}

func TestMigrationMarksResetRuns(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		// The payload of the first event is the one that format 1 writes for a reset.
		source := databaseFactories["sqlite"](t)
		mustSucceed(os.WriteFile(source.location, must(os.ReadFile(getFixturePath(1))), 0o600))
		for number, payload := range []string{
			`{"event_type":"RunReset","by":"operator","effective_provenance":["USER"]}`,
			`{"event_type":"ToolBlocked","reason":{"event_type":"RunReset"}}`,
		} {
			source.exec(`INSERT INTO recent_events SELECT ?, tenant, id, 99, 0, 1, ?, x'00' FROM runs WHERE number = ?`, 100+number, payload, number+1)
		}
		if b.isPostgres() {
			loadAtFormat(t, source, b, 1)
		} else {
			b = source
		}
		resetRuns := must(b.mustOpenStore().SearchRuns(t.Context(), RunSearch{WasReset: true, Limit: 9}))
		assertEqual(t, len(resetRuns), 1)
		assertEqual(t, resetRuns[0].Run.Number, 1)
	})
}
