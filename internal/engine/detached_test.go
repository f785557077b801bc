package engine_test

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/store"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func newConversationRequest(id, parentID, workspace string) engine.ConversationRequest {
	return engine.ConversationRequest{
		Tenant: authn.DefaultTenant, Client: "claude", ID: id, ParentID: parentID,
		Describe: func() (string, []byte, error) { return workspace, []byte("remotes of " + workspace), nil },
	}
}

func (f *fixture) openConversation(id, parentID, workspace string) engine.Conversation {
	f.t.Helper()
	conversation, err := f.OpenConversation(f.t.Context(), newConversationRequest(id, parentID, workspace))
	require.NoError(f.t, err)
	return conversation
}

// startHook starts an engine with its own connections to the store of f, as a hook process does.
func (f *fixture) startHook() *fixture {
	f.t.Helper()
	options := f.options
	opened, err := store.OpenSQLite(f.t.Context(), filepath.Join(filepath.Dir(options.PathLockFile), "store.db"), options.Keys)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { require.NoError(f.t, opened.Close()) })
	options.Store, options.IsShortLived = opened, true
	return startEngine(f.t, options)
}

func (f *fixture) authorizeDetached(principal authn.Principal, call *engine.Call, detached engine.Detached) *engine.Decision {
	f.t.Helper()
	detached.Origin = engine.OriginHook
	call.Detached = &detached
	decision, err := f.Authorize(f.t.Context(), principal, call)
	require.NoError(f.t, err)
	return decision
}

func (f *fixture) reportDetached(decisionID, text string) (engine.Outcome, error) {
	return f.ReportDetached(f.t.Context(), account.ID{Tenant: authn.DefaultTenant}, engine.OriginHook, decisionID, engine.NewTextResult(text, false))
}

func TestConversationIsCreatedOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	conversations := make([]engine.Conversation, 20)
	errs := make([]error, len(conversations))
	var group sync.WaitGroup
	start := make(chan struct{})
	for i := range conversations {
		hook := f.startHook()
		group.Go(func() {
			<-start
			conversations[i], errs[i] = hook.OpenConversation(t.Context(), newConversationRequest("chat", "", "/work/"+strconv.Itoa(i)))
		})
	}
	close(start)
	group.Wait()
	require.NoError(t, errors.Join(errs...))
	for _, conversation := range conversations {
		require.Equal(t, "run", conversation.Run, conversations[0].Run)
		require.Equal(t, "attributes", string(conversation.Attributes), "remotes of "+conversation.Run.Workspace)
		require.Equal(t, "is tainted", conversation.Run.Labels.IsTainted(), true)
	}
}

func TestConversationLifetime(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	first := f.openConversation("chat", "", "/work")
	require.NoError(t, f.store.ExpireRuns(t.Context(), -time.Hour))
	require.Equal(t, "run after the idle timeout", f.openConversation("chat", "", "/other").Run, first.Run)
	require.Equal(t, "run of a fork", f.openConversation("fork", "chat", "/other").Run, first.Run)
	require.Equal(t, "run of a fork's subagent", f.openConversation("subagent", "fork", "/other").Run, first.Run)

	_, err := f.store.ResetRun(t.Context(), first.Run.ID, audit.Actor{By: "operator"})
	require.NoError(t, err)
	reset := f.openConversation("fork", "", "/other")
	require.Equal(t, "the reset replaced the run", reset.Run.ID != first.Run.ID, true)
	require.Equal(t, "labels after a reset", reset.Run.Labels, first.Run.Labels)
	require.Equal(t, "workspace and attributes after a reset", reset.Run.Workspace+" "+string(reset.Attributes), "/work remotes of /work")

	_, err = f.store.AddLabels(t.Context(), reset.Run.ID, 0, run.Private, "read", "report")
	require.NoError(t, err)
	key := store.ConversationKey{Tenant: authn.DefaultTenant, Client: "codex", ID: "chat"}
	require.NoError(t, f.store.CreateConversation(t.Context(), store.NewConversation{ConversationKey: key, MaxActive: 1}))
	resumed := f.openConversation("chat", "", "/work")
	require.Equal(t, "the run was evicted", resumed.Run.ID != reset.Run.ID, true)
	require.Equal(t, "PRIVATE after an eviction", resumed.Run.Labels.Has(run.Private), true)
}

func TestReportFromAnotherProcess(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	principal := f.openConversation("chat", "", "/work").GetPrincipal()
	for range 2 { // identical calls of a client that has no call ids
		f.authorizeDetached(principal, newCall("contacts", `{}`), engine.Detached{CallID: "digest"})
	}
	hook := f.startHook()
	for _, address := range []string{"ann@other.example", "bob@other.example"} {
		decisionID, err := hook.FindDecision(t.Context(), principal.RunID, "digest")
		require.NoError(t, err)
		_, err = hook.ReportDetached(t.Context(), account.ID{Tenant: authn.DefaultTenant}, engine.OriginAPI, decisionID, engine.NewTextResult("", false))
		require.Equal(t, "error for another origin", err, engine.ErrNoDecision)
		_, err = hook.reportDetached(decisionID, `{"email": "`+address+`"}`)
		require.NoError(t, err)
		decision := f.authorizeDetached(principal, newCall("send", `{"to": "`+address+`"}`), engine.Detached{})
		require.Equal(t, "decision on a reported address", decision.Decision, policy.Allow)
	}
	for _, address := range []string{"root@corp.example", "eve@evil.test"} {
		decision := f.authorizeDetached(principal, newCall("send", `{"to": "`+address+`"}`), engine.Detached{CallID: address})
		_, err := hook.FindDecision(t.Context(), principal.RunID, address)
		require.Equal(t, "error for a decision of "+string(decision.Decision), err, engine.ErrNoDecision)
	}
}

func TestReportClosesApprovalOfClientPrompt(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	principal := f.openConversation("chat", "", "/work").GetPrincipal()
	decision := f.authorizeDetached(principal, newCall("delete", `{}`), engine.Detached{ClientPrompts: true})
	require.Equal(t, "decision", decision.Decision, policy.Ask)
	_, err := f.startHook().reportDetached(decision.ID, "deleted")
	require.NoError(t, err)
	resolutions, err := f.store.ReadResolutions(t.Context(), []string{decision.Approval.ID})
	require.NoError(t, err)
	require.Equal(t, "stored approvals", len(resolutions), 0)
}

func TestUnreportedDecisionFailsSafe(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	task, err := f.store.OpenRun(t.Context(), store.Task{Tenant: authn.DefaultTenant, MaxActive: 1})
	require.NoError(t, err)
	principal := authn.Principal{Tenant: task.Tenant, RunID: task.ID}
	decideInGateway := func() policy.Decision {
		decision, err := f.Authorize(t.Context(), principal, newCall("delete", `{}`))
		require.NoError(t, err)
		if decision.Decision == policy.Allow {
			decision.Release()
		}
		return decision.Decision
	}
	require.Equal(t, "decision in a new run", decideInGateway(), policy.Allow)
	hook := f.startHook()
	trusted := hook.authorizeDetached(principal, newCall("clock", `{}`), engine.Detached{})
	require.Equal(t, "decision while a trusted result is unreported", decideInGateway(), policy.Ask)
	_, err = hook.reportDetached(trusted.ID, "12:00")
	require.NoError(t, err)
	require.Equal(t, "decision after its report", decideInGateway(), policy.Allow)

	write := hook.authorizeDetached(principal, newCall("write_file", `{"path": "/work/a"}`), engine.Detached{})
	require.Equal(t, "holds the path lock", write.HoldsPathLock(), false)
	require.Equal(t, "decision on the next write", f.runCall(newCall("write_file", `{"path": "/work/b"}`), "").Decision, policy.Allow)
	require.Equal(t, "decision while an untrusted result is unreported", decideInGateway(), policy.Ask)
}

func TestToolGrantIsLimitedToServer(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.taintRun()
	decideOnServer := func(server, arguments string) *engine.Decision {
		call := newCall("delete", arguments)
		call.Server = server
		return f.runCall(call, "")
	}
	require.NoError(t, f.approve(decideOnServer("notes", `{"text": "a"}`), run.Choice{Scope: run.GrantAlways, Width: run.WidthTool}))
	require.Equal(t, "decision on the same server", decideOnServer("notes", `{"text": "b"}`).Decision, policy.Allow)
	require.Equal(t, "decision on another server", decideOnServer("database", `{"text": "b"}`).Decision, policy.Ask)
}

func TestApprovedContinuationRechecksLinks(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.taintRun()
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink(t.TempDir(), link); err != nil {
		t.Skip("cannot create a symbolic link:", err)
	}
	call := newCall("write_file", `{"path": `+strconv.Quote(filepath.Join(link, "file"))+`}`)
	require.NoError(t, f.approve(f.authorize(call), run.Choice{}))
	continuation := f.runCall(call, "").Continuation()
	call.Continuation = &continuation
	require.Equal(t, "decision with an unchanged link", f.runCall(call, "").Decision, policy.Allow)
	require.NoError(t, errors.Join(os.Remove(link), os.Symlink(t.TempDir(), link)))
	require.Equal(t, "decision with a changed link", f.runCall(call, "").Decision, policy.Deny)
}
