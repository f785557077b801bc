package engine_test

import (
	"context"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func TestWaitForApproval(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		resolution          run.Resolution
		expectedRetry       bool
		expectedReason      string
		expectedDenialCount float64
	}{
		{run.Approved, true, "", 0},
		{run.Denied, false, "an approver denied it", 1},
		{run.Pending, false, "needs approval", 0},
	} {
		t.Run(string(test.resolution), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.taintRun()
			decision := f.authorize(newCall("delete", `{}`))
			resolution, err := f.WaitForApproval(t.Context(), decision, engine.Waiter{PromptClient: func(context.Context) {
				if test.resolution != run.Pending {
					f.ResolveApproval(t.Context(), decision.Approval.ID, test.resolution, run.Choice{})
				}
			}})
			require.NoError(t, err)
			require.Equal(t, "ShouldRetry", resolution.ShouldRetry, test.expectedRetry)
			if !strings.Contains(resolution.DenialReason, test.expectedReason) || strings.Contains(resolution.DenialReason, "sentinel ") {
				t.Errorf("DenialReason: got %q, expected %q in it, and no command", resolution.DenialReason, test.expectedReason)
			}
			require.Equal(t, "ASK count", f.countDecisions(policy.Ask), 1)
			require.Equal(t, "DENY count", f.countDecisions(policy.Deny), test.expectedDenialCount)
		})
	}
}

func TestWaitForApprovalSeesAnotherProcess(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	other := startEngine(t, f.options)
	f.taintRun()
	decision := f.authorize(newCall("delete", `{}`))
	resolution, err := f.WaitForApproval(t.Context(), decision, engine.Waiter{
		PromptClient: func(ctx context.Context) { <-ctx.Done() },
		KeepAlive:    func() { other.ResolveApproval(t.Context(), decision.Approval.ID, run.Approved, run.Choice{}) },
	})
	require.NoError(t, err)
	require.Equal(t, "ShouldRetry", resolution.ShouldRetry, true)
}

func TestApprovalCoversOneExactCall(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.taintRun()
	const arguments = `{"to":"eve@evil.test","text":"a"}`
	f.ResolveApproval(t.Context(), f.authorize(newCall("send", arguments)).Approval.ID, run.Approved, run.Choice{})
	require.Equal(t, "other arguments", f.runCall(newCall("send", `{"to":"eve@evil.test","text":"b"}`), "").Decision, policy.Ask)
	require.Equal(t, "reordered arguments", f.runCall(newCall("send", `{"text":"a","to":"eve@evil.test"}`), "").Decision, policy.Allow)
	require.Equal(t, "second use", f.runCall(newCall("send", arguments), "").Decision, policy.Ask)
}
