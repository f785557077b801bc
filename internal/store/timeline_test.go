package store

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/account"
)

// The cost of a console page must be independent of the store's size.
func TestTimelineAndUsageQueriesUseIndexes(t *testing.T) {
	s := must(OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "store.db"), testKeys))
	defer s.Close()
	pool := s.newReader(t.Context()).(contextReader).source.(*sqliteStatements).source
	reader := &sqliteStatements{source: pool}
	s.newReader = newReaderFactory(reader)
	must(s.ListEventsBefore(t.Context(), "run", 0, 100))
	must(s.FindEventIDAfter(t.Context(), "run", 1, 100))
	must(s.GetUsage(t.Context(), account.ID{Tenant: "tenant"}))
	must(s.ListActiveTenants(t.Context(), 50))

	var plans []string
	for query := range reader.prepared.Range {
		plans = append(plans, must(queryAll(&sqliteStatements{source: pool}, func(row scanner) (step string, err error) {
			err = row.Scan(new(int), new(int), new(int), &step)
			return step, err
		}, "EXPLAIN QUERY PLAN "+query.(string), make([]any, strings.Count(query.(string), "?"))...))...)
	}
	plan := strings.Join(plans, "\n")
	if strings.Contains(plan, "SCAN events") || strings.Contains(plan, "SCAN runs") || strings.Count(plan, "events_of_run (run_id=? AND id") != 2 {
		t.Errorf("unexpected query plans:\n%s", plan)
	}
}
