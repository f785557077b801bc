package store

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/keys"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/pin"
	"github.com/sentinel/sentinel/internal/rawjson"
)

func TestCopyToPostgres(t *testing.T) {
	t.Parallel()
	from, to := databaseFactories["sqlite"](t), databaseFactories["postgres"](t)
	s := must(from.openWithKeys(testKeys))
	appendTestEvents(s, 5)
	mustSucceed(s.PruneAuditLog(t.Context(), time.Now().Add(time.Hour)))
	appendTestEvents(s, MaxPageSize+1)
	currentRun := commitCall(s, openRun(s, Task{Key: "a\x00\xff"}), run.Untrusted, testDestination)
	approved := must(requestApproval(s, currentRun, "answered"))
	must(s.ResolveApproval(t.Context(), approved, ApprovalResponse{Resolution: run.Approved, Remember: true, By: run.Operator}))
	must(requestApproval(s, currentRun, "open"))
	mustSucceed(s.SavePolicy(t.Context(), Policy{"b", 2, []byte("text")}, 1, testActor))
	mustSucceed(s.OpenSession(t.Context(), mcp.Session{ID: "s", Tenant: "a"}))
	must(s.UpdatePins(t.Context(), "files", func([]pin.Pin) []pin.Change {
		return []pin.Change{{Pin: pin.Pin{Server: "files", Key: pin.Key{Kind: "instructions"}, Pinned: `""`}}}
	}))
	readContents := func(s *Store) []any {
		return []any{
			must(s.VerifyAuditLog(t.Context(), nil, nil)), must(s.ListEvents(t.Context(), EventQuery{Limit: MaxPageSize})), must(s.GetRun(t.Context(), currentRun.ID)), must(s.ListApprovals(t.Context()))[0].String(),
			rawjson.From(must(s.ListGrants(t.Context(), GrantQuery{}))).String(), must(s.ListPolicies(t.Context())), must(s.ListPins(t.Context(), "files")), must(s.GetVersions(t.Context())), must(s.FindSession(t.Context(), "s")).Tenant,
		}
	}
	expected := readContents(s)

	_, err := to.parsePostgres().CopyFrom(t.Context(), from.location, testKeys, nil)
	assertErrorContains(t, err, "another process has it open")
	mustSucceed(s.Close())
	_, err = to.parsePostgres().CopyFrom(t.Context(), from.location, keys.Derive("another"), nil)
	assertErrorIs(t, err, ErrWrongKey)
	from.exec(`UPDATE events SET seq = seq + 1 WHERE id = 9`)
	_, err = to.parsePostgres().CopyFrom(t.Context(), from.location, testKeys, nil)
	if broken, _ := errors.AsType[*audit.VerifyError](err); broken == nil || broken.EventID != 9 {
		t.Fatalf("copying an altered audit log: %v", err)
	}
	from.exec(`UPDATE events SET seq = seq - 1 WHERE id = 9`)

	copied := must(to.parsePostgres().CopyFrom(t.Context(), from.location, testKeys, nil))
	assertEqual(t, copied.Rows["events"], copied.Bounds.Head.EventID-5)
	s = to.mustOpenStore()
	if diff := cmp.Diff(expected, readContents(s)); diff != "" {
		t.Error(diff)
	}
	grantAdmission := newAdmission(currentRun)
	grantAdmission.ApprovalID = approved
	assertEqual(t, commitChainedDecision(s, grantAdmission), copied.Bounds.Head.EventID+1)
	resumed := openRun(s, Task{Key: currentRun.Key})
	assertEqual(t, resumed.Labels.IsTainted() && must(s.IsTrusted(t.Context(), resumed, testDestination)), true)

	_, err = to.parsePostgres().CopyFrom(t.Context(), from.location, testKeys, nil)
	assertErrorContains(t, err, "already contains a store")
}
