package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/pin"
)

func assertEqual[T comparable](t *testing.T, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Fatalf("actual %T = %+v, expected %+v", actual, actual, expected)
	}
}

// newIncompressibleText returns a string that is too long for a PostgreSQL index entry.
func newIncompressibleText() string {
	var text strings.Builder
	for text.Len() < 20_000 {
		text.WriteString(rand.Text())
	}
	return text.String()
}

func TestArbitraryTextRoundTrip(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s := b.mustOpenStore()
		for _, text := range []string{"a\x00b", "a\x00c", "\xff", "\xfe", hexPrefix + "ff", "?'$1 TEXT é😀"} {
			_, err := s.GetRun(t.Context(), text)
			assertErrorIs(t, err, run.ErrNotFound)
			_, err = s.FindSession(t.Context(), text)
			assertErrorIs(t, err, mcp.ErrNoSession)
			_, err = s.ResolveApproval(t.Context(), text, ApprovalResponse{Resolution: run.Approved})
			assertErrorIs(t, err, run.ErrNoApproval)
			assertErrorIs(t, s.RevokeGrant(t.Context(), account.ID{}, text, testActor), run.ErrNoGrant)
			assertErrorIs(t, s.ApprovePin(t.Context(), text, pin.Key{Kind: pin.Kind(text), Name: text}, text, testActor), ErrNotOffered)
			assertEqual(t, len(must(s.ListEvents(t.Context(), EventQuery{Tenant: text, RunID: text, Limit: 1})).Events), 0)
			assertEqual(t, len(must(s.ListRuns(t.Context(), RunQuery{Tenant: text, Status: run.Status(text), Limit: 1, Retained: 1}))), 0)

			opened := openRun(s, Task{Key: text})
			assertEqual(t, opened.Labels, run.User)
			commitCall(s, opened, run.Untrusted)
			must(s.FinishRun(t.Context(), opened.ID, text))
			stored := must(s.GetRun(t.Context(), opened.ID))
			assertEqual(t, stored.Key+stored.Error, text+text)
			assertEqual(t, openRun(s, Task{Key: text}).Labels.IsTainted(), true)
		}
		currentRun := ensureDefaultRun(s, "a")
		must(s.CommitResult(t.Context(), &Completion{Run: currentRun, UnmatchedTrustPaths: []string{newIncompressibleText(), "\x00" + newIncompressibleText()}}))
		assertEqual(t, len(must(s.ListUnmatchedTrustPaths(t.Context(), currentRun))), 2)
		must(s.VerifyAuditLog(t.Context(), nil, nil))
	})
}

func TestUpdatePinsRetriesOnConflict(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s, other := b.mustOpenStore(), b.mustOpenStore()
		key := pin.Key{Kind: pin.Tool, Name: "\x00" + newIncompressibleText()}
		newChanges := func(pinned, offered string, outcome pin.Outcome) []pin.Change {
			return []pin.Change{{Pin: pin.Pin{Server: "files", Key: key, Pinned: pinned, Offered: offered}, Outcome: outcome}}
		}
		must(s.UpdatePins(t.Context(), "files", func(pins []pin.Pin) []pin.Change {
			if len(pins) > 0 {
				return newChanges(pins[0].Pinned, `{"v":2}`, pin.Changed)
			}
			must(other.UpdatePins(t.Context(), "files", func([]pin.Pin) []pin.Change { return newChanges(`{"v":1}`, "", pin.Pinned) }))
			return newChanges(`{"v":2}`, "", pin.Pinned)
		}))
		assertEqual(t, must(other.ListPins(t.Context(), "files"))[0], newChanges(`{"v":1}`, `{"v":2}`, "")[0].Pin)
		pending := must(other.ListPendingPins(t.Context()))[0]
		assertErrorIs(t, other.ApprovePin(t.Context(), "files", key, pin.Fingerprint(`{"v":1}`), testActor), ErrNotOffered)
		mustSucceed(other.ApprovePin(t.Context(), "files", key, pending.Fingerprint, testActor))
		expected := newChanges(`{"v":2}`, "", "")[0].Pin
		expected.Superseded = pin.Fingerprint(`{"v":1}`)
		assertEqual(t, must(s.ListPins(t.Context(), "files"))[0], expected)
		must(s.UpdatePins(t.Context(), "files", func([]pin.Pin) []pin.Change { return newChanges("", "", pin.Withdrawn) }))
		assertEqual(t, len(must(s.ListPins(t.Context(), "files"))), 0)
	})
}

func TestSavePolicyRequiresHigherVersion(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s := b.mustOpenStore()
		mustSucceed(s.SavePolicy(t.Context(), Policy{"a", 1 << 40, []byte("\x00\xff")}, 1, testActor))
		old, _ := errors.AsType[*OldPolicyError](s.SavePolicy(t.Context(), Policy{"a", 1 << 40, []byte("again")}, 1, testActor))
		assertEqual(t, old.ActiveVersion, 1<<40)
		assertEqual(t, string(must(s.ListPolicies(t.Context()))[0].Text), "\x00\xff")
		for version, expected := range map[int64]bool{1<<40 - 1: true, 1 << 40: false} {
			_, found, err := s.FindNewerPolicy(t.Context(), "a", version)
			mustSucceed(err)
			assertEqual(t, found, expected)
		}
		assertEqual(t, must(s.GetVersions(t.Context())).Settings, 1)
	})
}

func TestSessionSlotAndNonceExpiry(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s, ctx := b.mustOpenStore(), t.Context()
		mustSucceed(s.OpenSession(ctx, mcp.Session{ID: "s", Tenant: "a", Owner: "a"}))
		must(s.UpdateSession(ctx, "s", func(session *mcp.Session) error { session.Owner = "b"; return nil }))
		mustSucceed(s.TouchSession(ctx, "s"))
		assertEqual(t, must(s.FindSession(ctx, "s")).Owner, "b")
		currentRun := must(s.EnsureRun(ctx, account.ID{Tenant: "a"}, run.KindSession, "s"))
		slot := must(s.AcquireSlot(ctx, account.ID{Tenant: "a"}, 1))
		_, err := s.AcquireSlot(ctx, account.ID{Tenant: "a"}, 1)
		assertErrorIs(t, err, ErrNoSlot)
		mustSucceed(slot.Renew())

		grantAdmission := newAdmission(currentRun)
		grantAdmission.Nonce = Nonce{"t", time.Now().Add(time.Hour)}
		must(s.CommitDecision(ctx, grantAdmission))
		_, err = s.CommitDecision(ctx, grantAdmission)
		assertErrorIs(t, err, ErrNonceUsed)

		b.exec(`UPDATE sessions SET used_at = 1; UPDATE subscribers SET expires_at = 1; UPDATE spent_tickets SET expires_at = 1`)
		mustSucceed(s.DeleteExpiredRows(ctx))
		assertErrorIs(t, s.TouchSession(ctx, "s"), mcp.ErrNoSession)
		assertErrorIs(t, slot.Renew(), ErrNoSlot)
		assertEqual(t, must(s.ListEndedRunIDs(ctx, 0, 1))[0], currentRun.ID)
		grantAdmission.Run, grantAdmission.Nonce.Expires = ensureDefaultRun(s, "a"), time.UnixMicro(1)
		_, err = s.CommitDecision(ctx, grantAdmission)
		assertErrorIs(t, err, ErrNonceUsed)
	})
}

func TestRunIndexRetention(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s := b.mustOpenStore()
		eventlessRun, recorded, running := openRun(s, Task{}), openRun(s, Task{}), openRun(s, Task{})
		commitCall(s, recorded, 0)
		must(s.FinishRun(t.Context(), eventlessRun.ID, ""))
		must(s.FinishRun(t.Context(), recorded.ID, ""))
		listRunIDs := func(query RunQuery) (ids []string) {
			query.Limit = 10
			for _, found := range must(s.ListRuns(t.Context(), query)) {
				ids = append(ids, found.ID)
			}
			return ids
		}
		if actual := listRunIDs(RunQuery{Retained: 1}); !slices.Equal(actual, []string{running.ID, recorded.ID}) || must(s.IsRunIndexed(t.Context(), eventlessRun.ID, 1)) {
			t.Errorf("an index of one finished run contains %v", actual)
		}
		b.exec(`UPDATE runs SET finished_at = 1`)
		mustSucceed(s.PruneAuditLog(t.Context(), time.Now().Add(-time.Hour)))
		if actual := listRunIDs(RunQuery{Tenant: "a", Status: run.Completed, Retained: 9}); !slices.Equal(actual, []string{recorded.ID}) {
			t.Errorf("run ids after retention = %v", actual)
		}
	})
}

func TestTrustedDestinationDeduplication(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s := b.mustOpenStore()
		var values []run.Destination
		for i := range 700 {
			values = append(values, run.Destination{Kind: "id", Text: fmt.Sprint(i)})
		}
		currentRun := commitCall(s, commitCall(s, ensureDefaultRun(s, "a"), 0, values[100:401]...), 0, slices.Concat(values, values)...)
		assertEqual(t, must(scanColumn[int](s.newReader(t.Context()).queryRow(`SELECT size FROM value_sets`))), len(values))
		assertEqual(t, must(scanColumn[int](s.newReader(t.Context()).queryRow(`SELECT count(*) FROM vouched`))), len(values))
		assertEqual(t, must(s.IsTrusted(t.Context(), currentRun, values[699])), true)
	})
}

func TestCommitDecisionRestoresLostLabel(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, b testDatabase) {
		s := b.mustOpenStore()
		currentRun := commitCall(s, ensureDefaultRun(s, "a"), run.Untrusted)
		b.exec(`UPDATE runs SET labels = ?`, int64(run.User))
		must(s.CommitDecision(t.Context(), newAdmission(currentRun)))
		assertEqual(t, must(s.GetRun(t.Context(), currentRun.ID)).Labels, currentRun.Labels)
		b.exec(`DELETE FROM runs`)
		_, err := s.CommitDecision(t.Context(), newAdmission(currentRun))
		assertErrorIs(t, err, ErrStale)
	})
}
