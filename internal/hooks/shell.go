package hooks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/sentinel/sentinel/internal/hooks/command"
	"github.com/sentinel/sentinel/internal/hooks/shell"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// classifyShellCall returns call with the name and arguments that its script needs, and with the
// command that replaces the script.
func (h *handler) classifyShellCall(ctx context.Context, call toolCall) toolCall {
	call.arguments = newCall(toolShell, map[string]any{"command": call.script, "directory": call.directory}).arguments
	plan, err := command.Parse(call.script, h.Paths.Program)
	if err != nil {
		call.err = err
		return call
	}
	var described attributes
	if err := json.Unmarshal(h.conversation.Attributes, &described); err != nil {
		call.err = fmt.Errorf("the conversation's stored attributes are invalid: %w", err)
		return call
	}
	shellContext := shell.Context{
		Workspace: h.spec.Workspace, Directory: filepath.Clean(call.directory), Environment: os.Environ(),
		IsSensitive: h.Disk.IsInsideProtected, Repository: described.Repository,
	}
	_, isRemoteRead := shell.ParseNetworkRead(call.script, shellContext)
	if !isRemoteRead {
		call.sandboxErr = h.checkSandbox(ctx)
	}
	switch {
	case isRemoteRead:
		call.name = toolShellRemoteRead
		if err := plan.ConvertToRemoteRead(h.spec, described.Repository); err != nil {
			call.err = err
			return call
		}
	case call.sandboxErr != nil && h.spec.Workspace != "" && shell.IsReadOnly(call.script, shellContext):
		call.name = toolShellRead
		return call
	case call.sandboxErr != nil:
		call.name = toolShellUnconfined
		call.arguments = call.arguments.With("sandbox_unavailable", rawjson.From(true))
		if plan.IsSingleScript() {
			return call
		}
		plan.Root.RemoveConfinement()
	case plan.HasUnconfinedStep:
		call.name = toolShellUnconfined
	case len(plan.Hosts) > 0:
		call.name = toolShellNetwork
	}
	if len(plan.Hosts) > 0 {
		call.arguments = call.arguments.With("hosts", rawjson.From(plan.Hosts))
	}
	call.command, call.err = plan.Rewrite(h.Paths.Program, h.spec, h.event.client.style)
	return call
}

// checkSandbox runs the sandbox's self-test, until it has passed once in the conversation. It also
// marks the conversation's state directory as used.
func (h *handler) checkSandbox(ctx context.Context) error {
	markerPath := filepath.Join(h.spec.StateDirectory, "self-test-passed")
	if _, err := os.Stat(markerPath); !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(err, os.Chtimes(h.spec.StateDirectory, time.Time{}, time.Now()))
	}
	if err := h.CheckSandbox(ctx); err != nil {
		return err
	}
	return appendLine(markerPath, "")
}
