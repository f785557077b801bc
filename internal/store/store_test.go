package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver of testDatabase.exec

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/keys"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/strictdecode"
	"github.com/sentinel/sentinel/internal/testenv"
)

var testKeys = keys.Derive("a test key that is long enough to pass")

// testDatabase is the location of one store. Opening it repeatedly simulates several processes.
type testDatabase struct {
	tb       testing.TB
	location string // a file, or a URL
}

var databaseFactories = map[string]func(testing.TB) testDatabase{
	"sqlite":   func(tb testing.TB) testDatabase { return testDatabase{tb, filepath.Join(tb.TempDir(), "a #1?.db")} },
	"postgres": func(tb testing.TB) testDatabase { return testDatabase{tb, testenv.CreateDatabase(tb)} },
}

func runOnBothBackends(t *testing.T, test func(*testing.T, testDatabase)) {
	t.Parallel()
	for name, newDatabase := range databaseFactories {
		t.Run(name, func(t *testing.T) { test(t, newDatabase(t)) })
	}
}

func (b testDatabase) isPostgres() bool { return strings.HasPrefix(b.location, "postgres://") }

func (b testDatabase) parsePostgres() *Postgres {
	return must(ParsePostgres(strictdecode.Secret(b.location)))
}

func (b testDatabase) openWithKeys(ring *keys.Ring) (*Store, error) {
	if b.isPostgres() {
		return b.parsePostgres().Create(b.tb.Context(), ring)
	}
	return OpenSQLite(b.tb.Context(), b.location, ring)
}

func (b testDatabase) mustOpenStore() *Store {
	store := must(b.openWithKeys(testKeys))
	b.tb.Cleanup(func() { mustSucceed(store.Close()) })
	return store
}

// execAfterFlush flushes the staged events and then calls exec.
func (b testDatabase) execAfterFlush(query string, args ...any) {
	if !b.isPostgres() {
		b.exec(strings.Join(flushStagedSQL, "; "))
	}
	b.exec(query, args...)
}

// exec runs query directly on the database, bypassing the store, to simulate an external program.
func (b testDatabase) exec(query string, args ...any) {
	driver, source := "sqlite", buildSQLiteURL(b.location, "busy_timeout(10000)")
	if b.isPostgres() {
		driver, source, query = "pgx", b.location, translateQuery(query)
	}
	db := must(sql.Open(driver, source))
	defer db.Close()
	must(db.Exec(query, args...))
}

func mustSucceed(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	mustSucceed(err)
	return value
}

func assertErrorIs(t *testing.T, actual, expected error) {
	t.Helper()
	if !errors.Is(actual, expected) {
		t.Fatalf("got error %v, expected %v", actual, expected)
	}
}

func ensureDefaultRun(s *Store, tenant string) run.Run {
	return must(s.EnsureRun(context.Background(), account.ID{Tenant: tenant}, run.KindDefault, ""))
}

func newAdmission(currentRun run.Run) *Admission {
	arguments := audit.Redactor{Key: testKeys.Fingerprint}.RedactArguments(rawjson.MustParse(`{"text":"hello"}`), []string{"text"})
	return &Admission{Run: currentRun, Decided: audit.Decided{Tool: "echo", Arguments: arguments, Decision: "ALLOW", Labels: currentRun.Labels.Names()}}
}

// commitCall commits a decision and a result that adds labels and values to the run.
func commitCall(s *Store, currentRun run.Run, labels run.Labels, values ...run.Destination) run.Run {
	decision := must(s.CommitDecision(context.Background(), newAdmission(currentRun)))
	return must(s.CommitResult(context.Background(), &Completion{
		Run: currentRun, Decision: decision, Labels: labels, TrustedDestinations: values,
		Executed: audit.Executed{Tool: "echo", Outcome: audit.OK, Labels: labels.Names()},
	}))
}

func TestProcessesShareOneChain(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		var group sync.WaitGroup
		for process := range 3 {
			group.Go(func() {
				s := b.mustOpenStore()
				for caller := range 4 {
					group.Go(func() {
						currentRun := ensureDefaultRun(s, fmt.Sprint("tenant-", (process+caller)%2))
						for range 10 {
							commitCall(s, currentRun, 0)
						}
					})
				}
			})
		}
		group.Wait()
		s := b.mustOpenStore()
		if ends := must(s.VerifyAuditLog(t.Context(), nil, nil)); ends.Head.EventID != 240 {
			t.Errorf("head = %d, expected 240", ends.Head.EventID)
		}
		for i, event := range must(s.ListEvents(t.Context(), EventQuery{RunID: ensureDefaultRun(s, "tenant-0").ID, Limit: MaxPageSize})).Events {
			if event.Seq != int64(i) {
				t.Fatalf("event %d of the run has seq %d", i, event.Seq)
			}
		}
	})
}

func TestBatchIsolatesFailingChange(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s := b.mustOpenStore()
		appendOneEvent := func(tx *tx) error {
			tx.appendEvent(audit.Event{Payload: []byte(`{}`)})
			return tx.incrementSettingsVersion()
		}
		appendAndFail := func(tx *tx) error { return errors.Join(appendOneEvent(tx), tx.exec(`SELECT nothing FROM nowhere`)) }
		batch := []*change{{apply: appendOneEvent}, {apply: appendAndFail}, {apply: appendOneEvent}}
		mustSucceed(s.writer.submit(t.Context(), unsynced, func(*tx) error {
			for _, c := range batch {
				c.done.Add(1)
			}
			s.writer.mu.Lock()
			defer s.writer.mu.Unlock()
			s.writer.queue = append(s.writer.queue, batch...)
			trySignal(s.writer.wake)
			return nil
		}))
		for i, c := range batch {
			c.done.Wait()
			if (c.err != nil) != (i == 1) {
				t.Errorf("change %d: error = %v, expected only change 1 to fail", i, c.err)
			}
		}
		if ends := must(s.VerifyAuditLog(t.Context(), nil, nil)); ends.Head.EventID != 2 {
			t.Errorf("head = %d, expected 2", ends.Head.EventID)
		}
	})
}

func BenchmarkCall(b *testing.B) {
	for name, newDatabase := range databaseFactories {
		b.Run(name, func(b *testing.B) {
			s := newDatabase(b).mustOpenStore()
			currentRun := commitCall(s, ensureDefaultRun(s, "a"), run.Untrusted)
			b.SetParallelism(8)
			b.ReportAllocs()
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					commitCall(s, currentRun, run.Untrusted)
				}
			})
		})
	}
}

func TestGroupCommitSingleCore(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const callers = 16
	s := databaseFactories["sqlite"](t).mustOpenStore()
	currentRun := ensureDefaultRun(s, "a")
	var group sync.WaitGroup
	for range callers {
		group.Go(func() { must(s.CommitDecision(t.Context(), newAdmission(currentRun))) })
	}
	group.Wait()
	if commits := must(scanColumn[int](s.newReader(t.Context()).queryRow(`SELECT count(DISTINCT at) FROM all_events`))); commits > callers/2 {
		t.Errorf("%d callers made %d commits, expected at most half as many", callers, commits)
	}
}
