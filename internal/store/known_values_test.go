package store

import (
	"testing"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/run"
)

func makeValues(count int) (values []run.Destination) {
	for n := range count {
		values = append(values, newDestination(n))
	}
	return values
}

func TestKnownValuesLimit(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s := b.mustOpenStore()
		openRun(s, Task{Key: "chat", Known: makeValues(1)})
		b.exec(`UPDATE value_sets SET size = ?`, MaxConversationValues-2)
		_, err := s.OpenRun(t.Context(), Task{Tenant: "a", MaxActive: 9, Key: "chat", Known: makeValues(4)})
		assertErrorIs(t, err, ErrTooManyValues)
		assertEqual(t, countRows(s, "runs")+countRows(s, "vouched"), 2)
		for range 2 { // values already in the set are not counted again
			assertEqual(t, listTrustedValues(s, openRun(s, Task{Key: "chat", Known: makeValues(3)})), "012")
		}
	})
}

func TestValueInsertionChunking(t *testing.T) {
	t.Parallel()
	s := databaseFactories["sqlite"](t).mustOpenStore()
	conn := s.writer.conn.(*sqliteConnection)
	commitsBefore := conn.commits
	currentRun := openRun(s, Task{Known: makeValues(3 * valueChunkSize)})
	assertEqual(t, conn.commits-commitsBefore, 1+3)
	commitCall(s, currentRun, 0, makeValues(4*valueChunkSize+1)...)
	assertEqual(t, conn.commits-commitsBefore, 1+3+1+5)
	assertEqual(t, countRows(s, "vouched"), 4*valueChunkSize+1)
}

func TestRevokeWithdrawsUnusedApprovals(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s := b.mustOpenStore()
		currentRun := commitCall(s, ensureDefaultRun(s, "a"), run.Untrusted)
		approve := func(name string, remember bool, targets ...run.Destination) *Admission {
			grantAdmission := newAdmission(currentRun)
			id, _, err := s.OpenApproval(t.Context(), newAdmission(currentRun), testKeys.Value.Sum([]byte(name)), run.ApprovalRequest{Targets: targets})
			mustSucceed(err)
			must(s.ResolveApproval(t.Context(), id, ApprovalResponse{Resolution: run.Approved, Remember: remember, By: run.Operator}))
			grantAdmission.ApprovalID = id
			return grantAdmission
		}
		withdrawn := []*Admission{approve("first", true, newDestination(0)), approve("second", false, newDestination(1), newDestination(0))}
		kept := []*Admission{approve("other target", false, newDestination(1)), approve("no target", false)}
		mustSucceed(s.RevokeGrant(t.Context(), account.ID{}, must(s.ListGrants(t.Context(), GrantQuery{Scope: run.GrantAlways}))[0].ID, testActor))
		for _, grantAdmission := range withdrawn {
			_, err := s.CommitDecision(t.Context(), grantAdmission)
			assertErrorIs(t, err, ErrStale)
		}
		for _, grantAdmission := range kept {
			must(s.CommitDecision(t.Context(), grantAdmission))
		}
	})
}
