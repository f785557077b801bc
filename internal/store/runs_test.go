package store

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
)

var testDestination = run.Destination{Kind: "email", Text: "cfo@corp.example"}

func openRun(s *Store, task Task) run.Run {
	task.Tenant, task.MaxActive = "a", 100
	return must(s.OpenRun(context.Background(), task))
}

func TestCommitDecisionRejectsStaleRun(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		localStore, other := b.mustOpenStore(), b.mustOpenStore()
		for name, change := range map[string]func(run.Run){
			"labels": func(currentRun run.Run) { commitCall(other, currentRun, run.Untrusted) },
			"reset":  func(currentRun run.Run) { must(other.ResetRun(t.Context(), currentRun.ID, testActor)) },
			"policy": func(currentRun run.Run) {
				mustSucceed(other.SavePolicy(t.Context(), Policy{currentRun.Tenant, 2, []byte("…")}, 1, testActor))
			},
		} {
			evaluatedRun := ensureDefaultRun(localStore, name)
			change(evaluatedRun)
			head := must(localStore.VerifyAuditLog(t.Context(), nil, nil))
			_, err := localStore.CommitDecision(t.Context(), newAdmission(evaluatedRun))
			assertErrorIs(t, err, ErrStale)
			if must(localStore.VerifyAuditLog(t.Context(), nil, nil)) != head {
				t.Errorf("%s: the decision was recorded", name)
			}
		}
	})
}

func TestOpenRunInheritsLabels(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s := b.mustOpenStore()
		first, overlapping := openRun(s, Task{Key: "chat"}), openRun(s, Task{Key: "chat"})
		first = commitCall(s, first, run.Untrusted, testDestination)
		must(s.FinishRun(t.Context(), first.ID, ""))
		must(s.FinishRun(t.Context(), overlapping.ID, ""))
		mustSucceed(s.PruneAuditLog(t.Context(), time.Now().Add(time.Hour)))

		for name, task := range map[string]Task{"key": {Key: "chat"}, "parent": {Parent: first.ID}} {
			next := openRun(s, task)
			if !next.Labels.IsTainted() || next.TaintedBy != first.TaintedBy || !must(s.IsTrusted(t.Context(), next, testDestination)) {
				t.Errorf("%s: run lacks inherited labels or destinations: %+v", name, next)
			}
		}
		if clean := openRun(s, Task{Key: "another"}); clean.Labels != run.User || must(s.IsTrusted(t.Context(), clean, testDestination)) {
			t.Errorf("a run of another conversation inherited state: %+v", clean)
		}
		commitCall(s, ensureDefaultRun(s, "a"), run.Untrusted)
		if !openRun(s, Task{}).Labels.IsTainted() {
			t.Error("the new run lacks the default run's taint")
		}
		_, err := s.OpenRun(t.Context(), Task{Tenant: "b", Parent: first.ID, MaxActive: 1})
		assertErrorIs(t, err, run.ErrNotFound)
	})
}

func TestCommitResultAfterRunEnded(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s := b.mustOpenStore()
		currentRun := openRun(s, Task{})
		decision := must(s.CommitDecision(t.Context(), newAdmission(currentRun)))
		must(s.FinishRun(t.Context(), currentRun.ID, ""))
		result := audit.Redactor{Key: testKeys.Fingerprint}.RedactValue(rawjson.Object())
		after := must(s.CommitResult(t.Context(), &Completion{Run: currentRun, Decision: decision, Labels: run.Untrusted, Executed: audit.Executed{Outcome: audit.OK, Result: &result}}))
		event := must(s.ListEventsBefore(t.Context(), currentRun.ID, 0, 1))[0]
		if after.Status != run.Completed || after.Labels != run.User || !strings.Contains(string(event.Payload), `"withheld"`) {
			t.Errorf("run = %+v, event = %s; expected an unchanged run and a withheld result", after, event.Payload)
		}
	})
}

func TestTrustedDestinationLimit(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s := b.mustOpenStore()
		currentRun := commitCall(s, ensureDefaultRun(s, "a"), 0, testDestination, testDestination)
		b.exec(`UPDATE value_sets SET size = size + ?`, run.MaxTrustedDestinations-2)
		last, extra := run.Destination{Kind: "id", Text: "1"}, run.Destination{Kind: "id", Text: "2"}
		commitCall(s, currentRun, 0, last, extra)
		if !must(s.IsTrusted(t.Context(), currentRun, testDestination)) || !must(s.IsTrusted(t.Context(), currentRun, last)) || must(s.IsTrusted(t.Context(), currentRun, extra)) {
			t.Error("exactly the destinations within MaxTrustedDestinations must be trusted")
		}
	})
}

func TestIdleRunsExpire(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s := b.mustOpenStore()
		idle, touched, called, never := openRun(s, Task{}), openRun(s, Task{}), openRun(s, Task{}), ensureDefaultRun(s, "a")
		b.exec(`UPDATE runs SET used_at = 1`)
		mustSucceed(s.TouchRuns(t.Context(), []string{touched.ID}))
		commitCall(s, called, 0)
		mustSucceed(s.ExpireRuns(t.Context(), time.Hour))
		for id, expected := range map[string]run.Status{idle.ID: run.Failed, touched.ID: run.Running, called.ID: run.Running, never.ID: run.Running} {
			if actual := must(s.GetRun(t.Context(), id)); actual.Status != expected {
				t.Errorf("got %+v, expected %s", actual, expected)
			}
		}
	})
}

func requestApproval(s *Store, currentRun run.Run, call string) (string, error) {
	request := run.ApprovalRequest{Tool: "send", Arguments: rawjson.String(call), Targets: []run.Destination{testDestination}}
	id, _, err := s.OpenApproval(context.Background(), newAdmission(currentRun), testKeys.Value.Sum([]byte(call)), request)
	return id, err
}

func TestApprovalSingleUse(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s := b.mustOpenStore()
		currentRun := ensureDefaultRun(s, "a")
		id := must(requestApproval(s, currentRun, "one"))
		if must(requestApproval(s, currentRun, "one")) != id || must(requestApproval(s, currentRun, "two")) == id {
			t.Fatal("an approval must belong to exactly one call")
		}
		grantAdmission := newAdmission(currentRun)
		grantAdmission.ApprovalID = id
		_, err := s.CommitDecision(t.Context(), grantAdmission)
		assertErrorIs(t, err, ErrStale)

		must(s.ResolveApproval(t.Context(), id, ApprovalResponse{Resolution: run.Approved, Remember: true, By: run.Operator}))
		_, err = s.ResolveApproval(t.Context(), id, ApprovalResponse{Resolution: run.Denied})
		assertErrorIs(t, err, run.ErrAlreadyResolved)
		must(s.CommitDecision(t.Context(), grantAdmission))
		_, err = s.CommitDecision(t.Context(), grantAdmission)
		assertErrorIs(t, err, ErrStale)

		next := must(s.ResetRun(t.Context(), currentRun.ID, testActor))
		if len(must(s.ListApprovals(t.Context()))) != 0 || !isGranted(s, next, testDestination) || isGranted(s, ensureDefaultRun(s, "b"), testDestination) {
			t.Error("a reset must delete approvals, and an allowlist entry must apply to its tenant only")
		}
		mustSucceed(s.RevokeGrant(t.Context(), account.ID{}, must(s.ListGrants(t.Context(), GrantQuery{Scope: run.GrantAlways}))[0].ID, testActor))
		if isGranted(s, next, testDestination) {
			t.Error("a revoked destination is still trusted")
		}
	})
}

func TestPendingApprovalLimit(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s := b.mustOpenStore()
		currentRun := ensureDefaultRun(s, "a")
		for i := range run.MaxApprovals {
			must(requestApproval(s, currentRun, fmt.Sprint(i)))
		}
		_, err := requestApproval(s, currentRun, "one more")
		assertErrorIs(t, err, run.ErrTooManyApprovals)
		_, err = requestApproval(s, ensureDefaultRun(s, "b"), strings.Repeat("x", run.MaxApprovalBytes))
		assertErrorIs(t, err, run.ErrTooManyApprovals)
		must(requestApproval(s, ensureDefaultRun(s, "b"), "another tenant"))
	})
}

func TestCommitDecisionDetectsUnusedApproval(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s := b.mustOpenStore()
		currentRun := ensureDefaultRun(s, "a")
		optimisticAdmission, grantAdmission := newAdmission(currentRun), newAdmission(currentRun)
		optimisticAdmission.AssumesNoApproval, grantAdmission.ApprovalID = true, must(requestApproval(s, currentRun, "one"))
		must(s.CommitDecision(t.Context(), optimisticAdmission))
		must(s.ResolveApproval(t.Context(), grantAdmission.ApprovalID, ApprovalResponse{Resolution: run.Approved, By: run.Operator}))
		_, err := s.CommitDecision(t.Context(), optimisticAdmission)
		assertErrorIs(t, err, ErrStale)
		must(s.CommitDecision(t.Context(), grantAdmission))
		must(s.CommitDecision(t.Context(), optimisticAdmission))
	})
}
