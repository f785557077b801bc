package store

import (
	"context"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
)

const (
	// MaxConversations limits the active conversation runs of a tenant. A further one ends the least
	// recently used.
	MaxConversations = 10_000
	// maxConversationIDs limits the conversation ids that share one run.
	maxConversationIDs = 10_000
	// delegationLifetime covers a client's own prompt, an approval and later round trips of the call.
	delegationLifetime = 24 * time.Hour
)

// ErrTooManyForks means that the parent's run has reached its limit of conversation ids.
var ErrTooManyForks = fmt.Errorf("the conversation has %d forks and subagents; start a new conversation", maxConversationIDs)

// ConversationKey identifies a coding agent's conversation.
type ConversationKey struct{ Tenant, Client, ID string }

// Conversation is the active run of a conversation, with the attributes that it was created with.
type Conversation struct {
	Run        run.Run
	Attributes []byte
}

// NewConversation describes a conversation to create.
type NewConversation struct {
	ConversationKey
	// ParentID is the id of a conversation of the same client. If that exists, the new conversation
	// shares its run, and Workspace and Attributes are ignored.
	ParentID   string
	Workspace  string
	Attributes []byte
	MaxActive  int
}

func (s *Store) hashConversationKey(key ConversationKey) string {
	sum := s.keys.Value.Sum([]byte(key.Tenant), []byte("conversation"), []byte(key.Client), []byte(key.ID), nil)
	return hex.EncodeToString(sum[:hashedValueBytes])
}

// FindConversation returns the conversation key. It fails with [run.ErrNotFound].
func (s *Store) FindConversation(ctx context.Context, key ConversationKey) (Conversation, error) {
	var sealed []byte
	row := s.newReader(ctx).queryRow(`SELECT `+runColumns+`, (SELECT sealed FROM conversations WHERE id = runs.key) FROM runs
		WHERE end_number = `+activeEndNumber+` AND kind = ? AND tenant = ? AND user_name = '' AND key = (SELECT run_key FROM conversations WHERE id = ?)`,
		run.KindConversation, key.Tenant, s.hashConversationKey(key))
	found, err := scanRun(extraColumnScanner{row, []any{&sealed}})
	if err != nil {
		return Conversation{}, err
	}
	conversation := Conversation{Run: found}
	err = s.unsealValue(sealed, found.Key, &conversation.Attributes)
	return conversation, err
}

// CreateConversation creates a conversation, unless it exists. It fails with [ErrTooManyForks].
func (s *Store) CreateConversation(ctx context.Context, c NewConversation) error {
	id := s.hashConversationKey(c.ConversationKey)
	parentID := s.hashConversationKey(ConversationKey{c.Tenant, c.Client, c.ParentID})
	sealed := s.sealValue(c.Attributes, id)
	return s.writer.submit(ctx, synced, func(tx *tx) error {
		const selectRunKey = `SELECT run_key FROM conversations WHERE id = ?`
		if _, err := scanColumn[string](tx.queryRow(selectRunKey, id)); !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		runKey, err := scanColumn[string](tx.queryRow(selectRunKey, parentID))
		if err == nil {
			return tx.joinConversation(id, runKey)
		} else if !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		if err := tx.evictConversation(c.Tenant, c.MaxActive); err != nil {
			return err
		}
		if err := tx.exec(`INSERT INTO conversations (id, run_key, sealed) VALUES (?, ?, ?)`, id, id, sealed); err != nil {
			return err
		}
		evicted, err := tx.findNewestRun(account.ID{Tenant: c.Tenant}, run.KindConversation, id)
		if err != nil {
			return err
		}
		row, err := tx.startConversationRun(run.Run{Tenant: c.Tenant, Key: id, Client: c.Client, Workspace: c.Workspace})
		if err != nil || evicted == nil {
			return err
		}
		return tx.addLabels(row, evicted.Labels, evicted.TaintedBy)
	})
}

func (t *tx) joinConversation(id, runKey string) error {
	count, err := scanColumn[int](t.queryRow(`SELECT count(*) FROM conversations WHERE run_key = ?`, runKey))
	if err != nil {
		return err
	} else if count >= maxConversationIDs {
		return operationError{ErrTooManyForks}
	}
	return t.exec(`INSERT INTO conversations (id, run_key, sealed) VALUES (?, ?, ?)`, id, runKey, []byte{})
}

// startConversationRun starts a tainted run with the Tenant, Key, Client and Workspace of template.
func (t *tx) startConversationRun(template run.Run) (*runRow, error) {
	row, err := t.startRun(template.Account(), run.KindConversation, template.Key, 0)
	if err != nil {
		return nil, err
	}
	row.Client, row.Workspace = template.Client, template.Workspace
	if err := t.exec(`UPDATE runs SET client = ?, workspace = ? WHERE number = ?`, row.Client, row.Workspace, row.Number); err != nil {
		return nil, err
	}
	// A client loads a repository's instruction files without a hook event.
	labelled := audit.Labelled{Source: "the workspace's instruction files", Method: "conversation", Labels: run.Untrusted.Names()}
	return row, t.addLabels(row, run.Untrusted, t.appendRunEvent(row, 0, audit.Encode(&labelled)))
}

// evictConversation ends the least recently used conversation of tenant if it has maxActive of them.
func (t *tx) evictConversation(tenant string, maxActive int) error {
	const activeRuns = ` FROM runs WHERE end_number = ` + activeEndNumber + ` AND kind = ? AND tenant = ?`
	count, err := scanColumn[int](t.queryRow(`SELECT count(*)`+activeRuns, run.KindConversation, tenant))
	if err != nil || count < maxActive {
		return err
	}
	if err := t.flushStagedEvents(); err != nil { // updates runs.used_at
		return err
	}
	id, err := scanColumn[string](t.queryRow(`SELECT id`+activeRuns+` ORDER BY used_at, number LIMIT 1`, run.KindConversation, tenant))
	if err != nil {
		return err
	}
	row, err := t.loadRun(id)
	if err != nil {
		return err
	}
	if err := t.exec(`DELETE FROM conversations WHERE run_key = ?`, row.Key); err != nil {
		return err
	}
	return t.endRun(row, fmt.Sprintf("the least recently used of %d conversations", maxActive))
}

// DelegateCall records that each of callIDs belongs to the run target, replacing any earlier record.
func (s *Store) DelegateCall(ctx context.Context, target run.Run, callIDs []string) error {
	return s.writer.submit(ctx, unsynced, func(tx *tx) error {
		for _, callID := range callIDs {
			err := tx.exec(`INSERT INTO delegated_calls (id, run_id, expires_at) VALUES (?, ?, ?)
				ON CONFLICT (id) DO UPDATE SET run_id = excluded.run_id, expires_at = excluded.expires_at`,
				hex.EncodeToString(hashCallID(s.keys, target.Tenant, callID)), target.ID, tx.now.Add(delegationLifetime).UnixMicro())
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// FindDelegatedRun returns the run that [Store.DelegateCall] recorded for callID. It fails with
// [run.ErrNotFound].
func (s *Store) FindDelegatedRun(ctx context.Context, tenant, callID string) (run.Run, error) {
	return scanRun(s.newReader(ctx).queryRow(`SELECT `+runColumns+` FROM runs WHERE id = (SELECT run_id FROM delegated_calls WHERE id = ?)`,
		hex.EncodeToString(hashCallID(s.keys, tenant, callID))))
}
