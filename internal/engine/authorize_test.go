package engine_test

import (
	"errors"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/store"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func TestAuthorize(t *testing.T) {
	t.Parallel()
	type step struct{ tool, arguments, result string }
	read := step{"read", `{}`, "untrusted"}
	sendOutside := step{"send", `{"to":"eve@evil.test"}`, "sent"}
	for _, test := range []struct {
		name             string
		earlierSteps     []step
		call             step
		expectedDecision policy.Decision
		expectedRule     string
	}{
		{"clean run allows a commit", nil, step{"delete", `{}`, ""}, policy.Allow, ""},
		{"tool without an entry is denied", nil, step{"unknown", `{}`, ""}, policy.Deny, policy.RuleNoEntry},
		{"deny rule applies in a clean run", nil, step{"send", `{"to":"root@corp.example"}`, ""}, policy.Deny, "no-root"},
		{"tainted run allows a read", []step{read}, read, policy.Allow, ""},
		{"tainted run asks for a commit", []step{read}, step{"delete", `{}`, ""}, policy.Ask, policy.RuleCommit},
		{"tainted run asks for an untrusted destination", []step{read}, sendOutside, policy.Ask, policy.RuleUntrustedDestination},
		{"known destination is trusted", []step{read}, step{"send", `{"to":"ann@corp.example"}`, ""}, policy.Allow, ""},
		{"trusted output does not taint", []step{{"clock", `{}`, "12:00"}}, step{"delete", `{}`, ""}, policy.Allow, ""},
		{"trust rule adds a destination", []step{{"contacts", `{}`, `{"email":"eve@evil.test"}`}}, sendOutside, policy.Allow, ""},
		{"result without a trust rule adds none", []step{{"read", `{}`, `{"email":"eve@evil.test"}`}}, sendOutside, policy.Ask, policy.RuleUntrustedDestination},
		{"destination of a clean call stays trusted", []step{sendOutside, read}, sendOutside, policy.Allow, ""},
		{"rate limit denies the second call", []step{{"search", `{}`, ""}}, step{"search", `{}`, ""}, policy.Deny, "search"},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			for _, earlier := range test.earlierSteps {
				require.Equal(t, "decision on "+earlier.tool, f.runCall(newCall(earlier.tool, earlier.arguments), earlier.result).Decision, policy.Allow)
			}
			decision := f.runCall(newCall(test.call.tool, test.call.arguments), test.call.result)
			require.Equal(t, "decision", decision.Decision, test.expectedDecision)
			require.Equal(t, "rule", decision.Rule, test.expectedRule)
			require.Equal(t, "has an approval", decision.Approval != nil, test.expectedDecision == policy.Ask)

			event, _, err := f.store.FindEvent(t.Context(), decision.EventID)
			require.NoError(t, err)
			require.Equal(t, "audited decision", rawjson.MustParse(string(event.Payload)).Get("decision").String(), `"`+string(test.expectedDecision)+`"`)
		})
	}
}

func TestAuthorizeCallOptions(t *testing.T) {
	t.Parallel()
	for name, modify := range map[string]func(*engine.Call){
		"BlockReason":                 func(call *engine.Call) { call.BlockReason = "withheld" },
		"NoApproval":                  func(call *engine.Call) { call.NoApproval = true },
		"Retry of another run":        func(call *engine.Call) { call.Retry = &engine.Retry{RunID: "other"} },
		"Continuation of another run": func(call *engine.Call) { call.Continuation = &engine.Continuation{RunID: "other", Approved: true} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.taintRun()
			call := newCall("delete", `{}`)
			modify(call)
			require.Equal(t, "decision", f.authorize(call).Decision, policy.Deny)
		})
	}
}

func TestAuthorizeRunScope(t *testing.T) {
	t.Parallel()
	for scope, expected := range map[run.Scope]error{run.ScopeTask: engine.ErrRunTokenRequired, run.ScopeSession: engine.ErrSessionRequired} {
		f := newFixture(t, func(options *engine.Options) { options.RunScope = scope })
		if _, err := f.Authorize(t.Context(), testPrincipal, newCall("read", `{}`)); !errors.Is(err, expected) {
			t.Errorf("error under run_scope %s: got %v, expected %v", scope, err, expected)
		}
	}
}

func TestAuthorizeDetectsTaintFromAnotherProcess(t *testing.T) {
	t.Parallel()
	first := newFixture(t)
	second := startEngine(t, first.options)
	require.Equal(t, "decision on clock", second.runCall(newCall("clock", `{}`), "12:00").Decision, policy.Allow)
	first.taintRun()
	require.Equal(t, "decision on delete", second.authorize(newCall("delete", `{}`)).Decision, policy.Ask)
}

func TestContinuationKeepsLabelsAndIsSingleUse(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	continuation := f.runCall(newCall("delete", `{}`), "an input request, which taints the run").Continuation()
	continuation.Nonce = store.Nonce{ID: run.NewID(), Expires: time.Now().Add(time.Hour)}
	call := newCall("delete", `{}`)
	call.Continuation = &continuation
	require.Equal(t, "first continuation", f.runCall(call, "").Decision, policy.Allow)
	require.Equal(t, "repeated continuation", f.runCall(call, "").Decision, policy.Deny)
}

func TestReport(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name            string
		result          engine.Result
		expectedStatus  audit.Outcome
		expectedTainted bool
	}{
		{"result", newTextResult("text"), audit.OK, true},
		{"error result", engine.Result{Content: rawjson.MustParse(`{"content":[],"isError":true}`)}, audit.Error, true},
		{"server error", engine.Result{ServerError: rawjson.MustParse(`{"code":1,"message":"text"}`)}, audit.Error, true},
		{"input request", engine.Result{Content: rawjson.MustParse(`{"resultType":"input_required"}`), NeedsInput: true}, audit.InputRequired, true},
		{"timeout", engine.Result{Failure: audit.Timeout}, audit.Timeout, false},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			decision := f.authorize(newCall("read", `{}`))
			defer decision.Release()
			outcome, err := f.Report(t.Context(), decision, test.result)
			require.NoError(t, err)
			require.Equal(t, "status", outcome.Status, test.expectedStatus)
			stored, err := f.store.GetRun(t.Context(), decision.RunID)
			require.NoError(t, err)
			require.Equal(t, "tainted", stored.Labels.IsTainted(), test.expectedTainted)
		})
	}
}
