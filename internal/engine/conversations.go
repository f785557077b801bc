package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/store"
)

// maintenanceTimeout bounds the cleanup in a short-lived process. The next one continues it.
const maintenanceTimeout = 100 * time.Millisecond

// ConversationRequest identifies a coding agent's conversation.
type ConversationRequest struct {
	Tenant, Client, ID string
	// ParentID is the conversation that ID was forked or spawned from, if any. A new conversation joins
	// the run of an existing parent, and so shares its labels, grants, workspace and attributes.
	ParentID string
	// Describe returns the workspace and the opaque attributes of a conversation that does not exist yet.
	// If processes race, the values of exactly one are stored.
	Describe func() (workspace string, attributes []byte, err error)
}

// Conversation is the run of a coding agent's conversation. Run.Workspace and Attributes never change.
type Conversation store.Conversation

// GetPrincipal returns the principal whose calls are evaluated in the conversation's run.
func (c Conversation) GetPrincipal() authn.Principal {
	return authn.Principal{Role: authn.Run, Tenant: c.Run.Tenant, RunID: c.Run.ID}
}

// OpenConversation returns the conversation that request identifies, and creates it with a tainted run
// if necessary.
func (e *Engine) OpenConversation(ctx context.Context, request ConversationRequest) (Conversation, error) {
	if request.Client == "" || request.ID == "" {
		return Conversation{}, fmt.Errorf("the event has no conversation id (client %q)", request.Client)
	}
	key := store.ConversationKey{Tenant: request.Tenant, Client: request.Client, ID: request.ID}
	if found, err := e.FindConversation(ctx, key); !errors.Is(err, run.ErrNotFound) {
		return found, err
	}
	workspace, attributes, err := request.Describe()
	if err != nil {
		return Conversation{}, err
	}
	err = e.store.CreateConversation(ctx, store.NewConversation{
		ConversationKey: key, ParentID: request.ParentID, Workspace: workspace, Attributes: attributes, MaxActive: store.MaxConversations,
	})
	if err != nil {
		return Conversation{}, e.maskStoreError(err, store.ErrTooManyForks)
	}
	if e.options.IsShortLived {
		e.runMaintenance(ctx)
	}
	return e.FindConversation(ctx, key)
}

// FindConversation returns an existing conversation. It fails with [run.ErrNotFound].
func (e *Engine) FindConversation(ctx context.Context, key store.ConversationKey) (Conversation, error) {
	found, err := e.store.FindConversation(ctx, key)
	return Conversation(found), e.maskStoreError(err, run.ErrNotFound)
}

// runMaintenance does the work of the cleanup and retention loops, for up to maintenanceTimeout.
func (e *Engine) runMaintenance(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, maintenanceTimeout)
	defer cancel()
	err := e.store.DeleteExpiredRows(ctx)
	if err == nil && e.options.Retention > 0 {
		err = e.store.PruneAuditLog(ctx, time.Now().Add(-e.options.Retention))
	}
	if err != nil && ctx.Err() == nil {
		e.logger.Error("cannot delete expired rows", "error", err)
	}
}

// DelegateCall makes `sentinel stdio` on the same store evaluate an MCP call in conversation's run.
// callIDs is the client's id of the call, or the result of [DeriveCallIDs].
func (e *Engine) DelegateCall(ctx context.Context, conversation Conversation, callIDs ...string) error {
	return e.maskStoreError(e.store.DelegateCall(ctx, conversation.Run, callIDs))
}

// DeriveCallIDs identifies a call of a client that sends no call id, from most to least specific. tool
// is the name that the server lists. The last id omits arguments, so that a call which the client has
// changed since the hook event still joins a conversation.
func DeriveCallIDs(tool string, arguments rawjson.Value) []string {
	return []string{"\x00" + tool + "\x00" + string(rawjson.Object(arguments.Members()...).Canonical()), "\x00" + tool}
}

// FindDelegatedRun returns the run that [Engine.DelegateCall] last recorded for the first recorded
// element of callIDs. It fails with [run.ErrNotFound].
func (e *Engine) FindDelegatedRun(ctx context.Context, tenant string, callIDs []string) (run.Run, error) {
	for _, callID := range callIDs {
		if found, err := e.store.FindDelegatedRun(ctx, tenant, callID); !errors.Is(err, run.ErrNotFound) {
			return found, e.maskStoreError(err)
		}
	}
	return run.Run{}, run.ErrNotFound
}
