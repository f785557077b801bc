package store

import (
	"testing"

	"github.com/sentinel/sentinel/internal/engine/run"
)

func TestConversationQueries(t *testing.T) {
	runOnBothBackends(t, func(t *testing.T, database testDatabase) {
		s, ctx := database.mustOpenStore(), t.Context()
		createConversation := func(id, parentID string) Conversation {
			key := ConversationKey{Tenant: "acme", Client: "codex", ID: id}
			assertEqual(t, s.CreateConversation(ctx, NewConversation{key, parentID, "/work/" + id, []byte(id), 2}), nil)
			return must(s.FindConversation(ctx, key))
		}
		first, second := createConversation("first", ""), createConversation("second", "")
		assertEqual(t, string(createConversation("fork", "first").Attributes), "first")

		assertEqual(t, s.DelegateCall(ctx, second.Run, []string{"call"}), nil)
		assertEqual(t, s.DelegateCall(ctx, first.Run, []string{"call"}), nil)
		assertEqual(t, must(s.FindDelegatedRun(ctx, "acme", "call")).ID, first.Run.ID)

		must(s.CommitDecision(ctx, &Admission{Run: first.Run, Detached: &DetachedDecision{ID: "decision", CallID: "call", Sealed: []byte{0}}}))
		assertEqual(t, must(s.FindDetachedDecision(ctx, first.Run.ID, "call")), "decision")

		createConversation("third", "") // evicts second, since the decision has used first
		assertEqual(t, must(s.GetRun(ctx, first.Run.ID)).Status, run.Running)
		assertEqual(t, must(s.GetRun(ctx, second.Run.ID)).Status, run.Failed)
	})
}
