package store

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/pin"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// Each released format has a store in testdata, written by its first release and never changed.
// To add the newest format's store: go test ./internal/store -run FormatFixtures -write-fixture
var writeFixture = flag.Bool("write-fixture", false, "add the newest format's store to testdata")

func getFixturePath(format int) string { return fmt.Sprintf("testdata/format-%d.db", format) }

var fixturePin = pin.Pin{Server: "files", Key: pin.Key{Kind: pin.Tool, Name: "read"}, Pinned: `{"v":1}`, Offered: `{"v":2}`}

// fillFixture inserts a row in every table, and leaves the newest events in the staging table, as a
// crash does.
func fillFixture(t *testing.T, s *Store) {
	appendTestEvents(s, 3)
	mustSucceed(s.PruneAuditLog(t.Context(), time.Now().Add(time.Hour)))
	parent := commitCall(s, openRun(s, Task{Known: []run.Destination{newDestination(0)}}), run.Private)
	chat := commitCall(s, openRun(s, Task{Key: "chat", Parent: parent.ID}), run.Untrusted, newDestination(1))
	must(s.FinishRun(t.Context(), chat.ID, "it failed"))
	currentRun := commitCall(s, ensureDefaultRun(s, "b"), run.Untrusted)
	must(s.ResolveApproval(t.Context(), must(requestApproval(s, currentRun, "answered")), ApprovalResponse{Resolution: run.Approved, Remember: true, By: run.Operator}))
	must(requestApproval(s, currentRun, "open"))
	mustSucceed(s.SavePolicy(t.Context(), Policy{"c", 2, []byte("policy_version: 2")}, 1, testActor))
	must(s.UpdatePins(t.Context(), "files", func([]pin.Pin) []pin.Change {
		return []pin.Change{{Pin: fixturePin, Outcome: pin.Changed}}
	}))
	mustSucceed(s.OpenSession(t.Context(), mcp.Session{ID: "s", Tenant: "b", Owner: "b"}))
	mustSucceed(s.AddSignIn(t.Context(), SignIn{ID: []byte("browser"), Expires: time.Now().Add(time.Hour), Sealed: []byte("sealed")}))
	must(s.AcquireSlot(t.Context(), account.ID{Tenant: "b"}, 1))
	mustSucceed(s.writer.submit(t.Context(), unsynced, (*tx).flushStagedEvents))
	grantAdmission := newAdmission(currentRun)
	grantAdmission.Nonce = Nonce{"spent", time.Now().Add(time.Hour)}
	must(s.CommitResult(t.Context(), &Completion{Run: currentRun, Decision: must(s.CommitDecision(t.Context(), grantAdmission)), UnmatchedTrustPaths: []string{"$.to"}}))
}

func checkFixture(t *testing.T, b testDatabase) {
	s := b.mustOpenStore()
	for _, renewal := range []string{`approvals SET expires_at`, `sign_ins SET expires_at`, `sessions SET used_at`} {
		b.exec(`UPDATE `+renewal+` = ?`, time.Now().Add(time.Hour).UnixMicro())
	}
	ends := must(s.VerifyAuditLog(t.Context(), nil, nil))
	assertEqual(t, [2]int64{ends.Checkpoint.EventID, ends.Head.EventID}, [2]int64{3, 17})
	currentRun := must(s.FindRun(t.Context(), account.ID{Tenant: "b"}, run.KindDefault, ""))
	events := must(s.ListEvents(t.Context(), EventQuery{RunID: currentRun.ID, Limit: MaxPageSize})).Events
	assertEqual(t, len(events), 7)
	assertEqual(t, currentRun.TaintedBy, events[1].ID)
	// The same argument still has the same fingerprint.
	assertEqual(t, rawjson.MustParse(string(events[0].Payload)).Get("arguments").String(), string(newAdmission(currentRun).Decided.Arguments))

	runs := must(s.ListRuns(t.Context(), RunQuery{Tenant: "a", Limit: 9, Retained: 9}))
	assertEqual(t, fmt.Sprintf("%s (%s), %s", runs[0].Status, runs[0].Error, runs[1].Status), "failed (it failed), running")
	resumed := openRun(s, Task{Key: "chat"})
	assertEqual(t, resumed.Labels, run.User|run.Private|run.Untrusted)
	assertEqual(t, listTrustedValues(s, resumed), "01")

	assertEqual(t, must(s.ListGrants(t.Context(), GrantQuery{Scope: run.GrantAlways}))[0].Destination, testDestination)
	assertEqual(t, isGranted(s, currentRun, testDestination), true)
	assertEqual(t, must(s.ListApprovals(t.Context()))[0].Arguments.String(), `"open"`)
	assertEqual(t, slices.Equal(must(s.ListUnmatchedTrustPaths(t.Context(), currentRun)), []string{"$.to"}), true)
	assertEqual(t, string(must(s.ListPolicies(t.Context()))[0].Text), "policy_version: 2")
	assertEqual(t, must(s.ListPins(t.Context(), "files"))[0], fixturePin)
	mustSucceed(s.ApprovePin(t.Context(), "files", fixturePin.Key, pin.Fingerprint(fixturePin.Offered), testActor))
	assertEqual(t, must(s.FindSession(t.Context(), "s")).Owner, "b")
	assertEqual(t, string(must(s.GetSignIn(t.Context(), []byte("browser")))), "sealed")

	grantAdmission := newAdmission(currentRun)
	grantAdmission.Nonce = Nonce{"spent", time.Now().Add(time.Hour)}
	_, err := s.CommitDecision(t.Context(), grantAdmission)
	assertErrorIs(t, err, ErrNonceUsed)
	grantAdmission.Nonce = Nonce{}
	grantAdmission.ApprovalID, _, err = s.FindApproval(t.Context(), currentRun.ID, testKeys.Value.Sum([]byte("answered")))
	mustSucceed(err)
	next, _, err := s.FindEvent(t.Context(), commitChainedDecision(s, grantAdmission))
	mustSucceed(err)
	assertEqual(t, next.Seq, 7)
	assertEqual(t, must(s.VerifyAuditLog(t.Context(), &ends.Head.Hash, nil)).Head.EventID, next.ID)
}

// generateFixture writes a store of the newest format to path, which must not exist.
func generateFixture(t *testing.T, path string) {
	s := databaseFactories["sqlite"](t).mustOpenStore()
	fillFixture(t, s)
	mustSucceed(s.writer.conn.execScript(`VACUUM INTO '` + path + `'`))
}

func TestOpenFormatFixtures(t *testing.T) {
	t.Parallel()
	if *writeFixture {
		generateFixture(t, getFixturePath(getNewestFormat()))
	}
	for format := 1; format <= getNewestFormat(); format++ {
		stored, err := os.ReadFile(getFixturePath(format))
		if errors.Is(err, fs.ErrNotExist) && format == getNewestFormat() { // not released yet
			path := filepath.Join(t.TempDir(), "unreleased.db")
			generateFixture(t, path)
			stored, err = os.ReadFile(path)
		}
		if err != nil {
			t.Fatal(err)
		}
		restore := func(t *testing.T) testDatabase {
			b := databaseFactories["sqlite"](t)
			mustSucceed(os.WriteFile(b.location, stored, 0o600))
			b.exec(`PRAGMA journal_mode = WAL`)
			return b
		}
		t.Run(fmt.Sprint(format, "/sqlite"), func(t *testing.T) {
			b := restore(t)
			checkFixture(t, b)
			if diff := cmp.Diff(readSchema(databaseFactories["sqlite"](t).mustOpenStore()), readSchema(b.mustOpenStore())); diff != "" {
				t.Errorf("a released migration was edited; add another instead:\n%s", diff)
			}
		})
		t.Run(fmt.Sprint(format, "/postgres"), func(t *testing.T) {
			b := databaseFactories["postgres"](t)
			loadAtFormat(t, restore(t), b, format)
			checkFixture(t, b)
		})
	}
}

func readSchema(s *Store) []string {
	return must(queryAll(s.newReader(context.Background()), scanColumn[string], `SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL ORDER BY name`))
}

// loadAtFormat creates the tables of the given format in the destination PostgreSQL database (to), and
// copies the rows of the source database (from) into them.
func loadAtFormat(t *testing.T, from, to testDatabase, format int) {
	from.exec(strings.Join(flushStagedSQL, "; "))
	source := must(sql.Open("sqlite", buildSQLiteURL(from.location)))
	defer source.Close()
	target := &postgresConnection{config: to.parsePostgres().config.ConnConfig, timeout: migrationTimeout}
	defer target.close()
	mustSucceed(target.connect())
	mustSucceed(applyMigrations(target, 0, format))
	for _, table := range must(listSQLiteTables(&sqliteStatements{source: source})) {
		if table != formatTable {
			must(copyTable(t.Context(), source, target.conn, table, func() {}))
		}
	}
}

// isGranted reports whether an approver's grant covers exactly value in currentRun.
func isGranted(s *Store, currentRun run.Run, value run.Destination) bool {
	return must(s.FindApprovedGrant(context.Background(), account.ID{Tenant: currentRun.Tenant}, currentRun.ID, toExactCoverages([]run.Destination{value}))) != ""
}
