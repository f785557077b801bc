package hooks

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/hooks/shell"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// attributes are the facts about a workspace that are fixed when a conversation begins.
type attributes struct {
	Repository shell.Repository `json:"repository"`
}

func (h *handler) openConversation(ctx context.Context, parentID string) (err error) {
	h.conversation, err = h.Engine.OpenConversation(ctx, engine.ConversationRequest{
		Tenant: authn.DefaultTenant, Client: h.event.clientName, ID: h.event.conversationID, ParentID: parentID,
		Describe: h.describeConversation,
	})
	return err
}

func (h *handler) describeConversation() (workspace string, encodedAttributes []byte, err error) {
	var directory string
	if h.event.client.findStartDirectory != nil {
		directory = h.event.client.findStartDirectory(h.event)
	}
	workspace = h.Paths.ResolveWorkspace(cmp.Or(directory, h.event.directory))
	var described attributes
	if workspace != "" {
		described.Repository = shell.ReadRepository(workspace, os.Environ())
	}
	encodedAttributes, err = json.Marshal(described)
	return workspace, encodedAttributes, err
}

// joinConversation sets h.conversation. A fork joins its parent's run, but Claude Code writes the
// transcript that identifies the parent only after the fork's first prompt. Until then isJoined is
// false, and a pending-fork file holds the hashes of the prompts.
func (h *handler) joinConversation(ctx context.Context) (isJoined bool, err error) {
	event := h.event
	if event.client.findParent == nil {
		return true, h.openConversation(ctx, "")
	}
	forkPath := filepath.Join(h.Paths.getForksDirectory(), h.hashText(event.clientName+"/"+event.conversationID))
	promptHashes, err := os.ReadFile(forkPath)
	isFork := err == nil || event.kind == sessionStart && getText(event.fields, "source") == "fork"
	if !isFork {
		return true, h.openConversation(ctx, "")
	}
	parentID := event.client.findParent(event)
	if parentID == "" && (event.kind == sessionStart || event.kind == promptSubmitted) {
		return false, appendLine(forkPath, h.hashText(extractUserPrompt(event)))
	}
	if err := h.openConversation(ctx, parentID); err != nil {
		return false, err
	}
	if err := os.Remove(forkPath); errors.Is(err, fs.ErrNotExist) { // a concurrent event adds the prompts
		return true, nil
	} else if err != nil {
		return false, err
	}
	return true, h.addPendingPrompts(ctx, strings.Fields(string(promptHashes)))
}

// addPendingPrompts adds the prompts in the transcript that have one of hashes.
func (h *handler) addPendingPrompts(ctx context.Context, hashes []string) error {
	for text := range listClaudePrompts(h.event) {
		index := slices.Index(hashes, h.hashText(text))
		if index < 0 {
			continue
		}
		hashes = slices.Delete(hashes, index, index+1)
		if err := h.addPrompt(ctx, text); err != nil {
			return err
		}
	}
	return nil
}

// hashText returns a keyed hash of text.
func (h *handler) hashText(text string) string {
	sum := h.Engine.Digest(account.ID{Tenant: authn.DefaultTenant}, "hook", rawjson.String(text))
	return hex.EncodeToString(sum[:12])
}

// appendLine appends line to the file at path, and creates the file and its directory if necessary.
func appendLine(path, line string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(line + "\n")
	return errors.Join(err, file.Close())
}
