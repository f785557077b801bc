package store

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/gofrs/flock"

	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/testenv"
)

func TestOpenRejectsEmptiedTables(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		commitCall(b.mustOpenStore(), ensureDefaultRun(b.mustOpenStore(), "a"), run.Untrusted)
		for _, table := range []string{"runs", "state", formatTable} {
			b.exec(`DELETE FROM ` + table)
			_, err := b.openWithKeys(testKeys)
			assertErrorIs(t, err, ErrEmptied)
			assertErrorContains(t, err, "table "+table)
		}
	})
}

func TestOpenRejectsDroppedPostgresSchema(t *testing.T) {
	t.Parallel()
	b := databaseFactories["postgres"](t)
	b.mustOpenStore()
	b.exec(`DROP SCHEMA public CASCADE; CREATE SCHEMA public; CREATE SCHEMA other`)
	_, err := b.openWithKeys(testKeys)
	assertErrorIs(t, err, ErrEmptied)
	_, err = b.parsePostgres().Open(t.Context(), testKeys)
	assertErrorIs(t, err, ErrEmptied)
	testDatabase{t, b.location + "&search_path=other"}.mustOpenStore()

	b.exec(`COMMENT ON DATABASE ` + b.parsePostgres().config.ConnConfig.Database + ` IS NULL`)
	mustSucceed(b.mustOpenStore().CheckReadiness(t.Context()))
}

func TestRestoredSQLiteStoreUsesWAL(t *testing.T) {
	t.Parallel()
	for _, pragma := range []string{`PRAGMA journal_mode = DELETE`, `PRAGMA application_id = 0`} {
		b := databaseFactories["sqlite"](t)
		mustSucceed(os.WriteFile(b.location, must(os.ReadFile(getFixturePath(1))), 0o600))
		b.exec(pragma)
		assertEqual(t, must(scanColumn[string](b.mustOpenStore().newReader(t.Context()).queryRow(`PRAGMA journal_mode`))), "wal")
	}
}

func TestOpenDoesNotWaitForAnotherOpeningProcess(t *testing.T) {
	t.Parallel()
	b := databaseFactories["sqlite"](t)
	b.mustOpenStore()
	lock := flock.New(b.location + ".lock")
	mustSucceed(lock.RLock())
	defer lock.Close()
	mustSucceed(b.mustOpenStore().RecordApproverHeartbeat(t.Context()))
}

func TestLockTimeoutNamesOwnerProcess(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not report the owner of a lock")
	}
	t.Parallel()
	b := testDatabase{t, filepath.Join(t.TempDir(), "store.db")}
	s := b.mustOpenStore()
	mustSucceed(s.writer.conn.execScript(`PRAGMA busy_timeout = 1`))
	owner := exec.Command(testenv.RequireProgram(t, "sqlite3"), b.location)
	stdin, stdout := must(owner.StdinPipe()), must(owner.StdoutPipe())
	mustSucceed(owner.Start())
	must(stdin.Write([]byte("BEGIN IMMEDIATE; SELECT 'locked';\n")))
	assertEqual(t, must(bufio.NewReader(stdout).ReadString('\n')), "locked\n")

	err := s.RecordApproverHeartbeat(t.Context())
	mustSucceed(errors.Join(stdin.Close(), owner.Wait()))
	assertErrorContains(t, err, (&LockedError{PID: owner.Process.Pid}).Error())
	mustSucceed(s.RecordApproverHeartbeat(t.Context()))
}

func TestPgBouncerTransactionMode(t *testing.T) {
	t.Parallel()
	source, b := databaseFactories["sqlite"](t), testDatabase{t, testenv.CreatePooledDatabase(t)}
	mustSucceed(os.WriteFile(source.location, must(os.ReadFile(getFixturePath(1))), 0o600))
	must(b.parsePostgres().CopyFrom(t.Context(), source.location, testKeys, nil))
	checkFixture(t, b)

	b = testDatabase{t, testenv.CreatePooledDatabase(t)}
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			s := b.mustOpenStore()
			for i := range 5 {
				commitCall(s, ensureDefaultRun(s, "a"), 0, newDestination(i))
			}
		})
	}
	group.Wait()
	assertEqual(t, must(b.mustOpenStore().VerifyAuditLog(t.Context(), nil, nil)).Head.EventID, 40)
}
