package engine_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func newWriteCall(path string) *engine.Call {
	return newCall("write_file", fmt.Sprintf(`{"path":%q}`, path))
}

func TestPathWritesAreSerialized(t *testing.T) {
	t.Parallel()
	remoteWrite := newWriteCall("/b")
	remoteWrite.RemoteFilesystem = "drive"
	for _, test := range []struct {
		name            string
		tenant          string
		inOtherProcess  bool
		call            *engine.Call
		expectedBlocked bool
	}{
		{"same tenant", authn.DefaultTenant, false, newWriteCall("/b"), true},
		{"other tenant", "other", false, newWriteCall("/b"), true},
		{"other process", authn.DefaultTenant, true, newWriteCall("/b"), true},
		{"other filesystem", authn.DefaultTenant, false, remoteWrite, false},
		{"read", authn.DefaultTenant, false, newCall("read", `{}`), false},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			inFlight := f.authorize(newWriteCall("/a"))
			if test.inOtherProcess {
				f = startEngine(t, f.options)
			}
			principal := authn.Principal{Role: authn.Tenant, Tenant: test.tenant}
			if test.expectedBlocked {
				ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
				defer cancel()
				if _, err := f.Authorize(ctx, principal, test.call); err == nil {
					t.Fatal("a second path write was authorized while the first was in flight")
				}
				inFlight.Release()
			} else {
				defer inFlight.Release()
			}
			decision, err := f.Authorize(t.Context(), principal, test.call)
			require.NoError(t, err)
			require.Equal(t, "decision", decision.Decision, policy.Allow)
			decision.Release()
		})
	}
}

func TestPathLockIsReleasedOnAsk(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.taintRun()
	for range 2 {
		require.Equal(t, "decision", f.authorize(newWriteCall("/a")).Decision, policy.Ask)
	}
}

func TestMovedSymlinkInvalidatesApproval(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"write_file", "delete_file"} {
		f := newFixture(t)
		f.taintRun()
		link := filepath.Join(t.TempDir(), "link")
		require.NoError(t, os.Symlink(t.TempDir(), link))
		call := newCall(tool, fmt.Sprintf(`{"path":%q}`, filepath.Join(link, "file")))
		f.ResolveApproval(t.Context(), f.authorize(call).Approval.ID, run.Approved, run.Choice{})
		require.NoError(t, os.Remove(link))
		require.NoError(t, os.Symlink(t.TempDir(), link))

		decision := f.runCall(call, "")
		require.Equal(t, tool+": decision after the link moved", decision.Decision, policy.Ask)
		f.ResolveApproval(t.Context(), decision.Approval.ID, run.Approved, run.Choice{})
		require.Equal(t, tool+": decision after a new approval", f.runCall(call, "").Decision, policy.Allow)
	}
}
