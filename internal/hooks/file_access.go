package hooks

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/sandbox"
)

// Confined commands are paused from the check of a path to the event that follows the client's access,
// so that they cannot swap a symbolic link. The timeouts apply if that event never arrives.
const (
	pauseTimeout = 10 * time.Second
	// promptPauseTimeout keeps running commands paused while the client's own prompt may delay a write.
	// The conversation's next event ends that pause.
	promptPauseTimeout = 30 * time.Minute
	promptPauseID      = "client-prompt"
)

// filesystemWriteTools are the tools of the filesystem preset that change files.
var filesystemWriteTools = []string{"create_directory", "edit_file", "move_file", "write_file"}

// authorizePaused authorizes request. If it accesses files and is allowed, confined commands stay paused.
func (h *handler) authorizePaused(ctx context.Context, call toolCall, request *engine.Call) (*engine.Decision, error) {
	if !call.accessesFiles() {
		return h.Engine.Authorize(ctx, h.conversation.GetPrincipal(), request)
	}
	if err := sandbox.Pause(ctx, h.spec, h.getPauseKey(request.Detached.CallID), pauseTimeout); err != nil {
		return nil, err
	}
	decision, err := h.authorizeFileAccess(ctx, call, request)
	if err != nil || decision.Decision != policy.Allow {
		return decision, errors.Join(err, sandbox.Resume(ctx, h.spec, h.getPauseKey(request.Detached.CallID)))
	}
	if len(call.listWrittenPaths()) > 0 && getText(h.event.fields, "permission_mode") != "bypassPermissions" {
		err = sandbox.PauseRunning(ctx, h.spec, h.getPauseKey(promptPauseID), promptPauseTimeout)
	}
	return decision, err
}

// authorizeFileAccess adds the checks that depend on the sandbox to the policy's. The workspace does not
// cover a file that a confined command could not write, such as the target of core.hooksPath.
func (h *handler) authorizeFileAccess(ctx context.Context, call toolCall, request *engine.Call) (*engine.Decision, error) {
	if call.temporaryPath != "" && !isLinkFreeFile(call.temporaryPath) {
		request.BlockReason = "the path in the sandbox's private /tmp is not a regular file, or has a symbolic link"
	}
	if paths := call.listWrittenPaths(); len(paths) > 0 && h.spec.Workspace != "" {
		spec := h.spec
		spec.Env = os.Environ()
		isProtected, err := sandbox.ContainsProtected(ctx, spec, expandHomePaths(h.Paths.Home, paths))
		if err != nil {
			return nil, err
		}
		if isProtected {
			request.Workspace = nil
		}
	}
	return h.Engine.Authorize(ctx, h.conversation.GetPrincipal(), request)
}

// expandHomePaths replaces a leading ~ in each of paths with home, and cleans them.
func expandHomePaths(home string, paths []string) (expanded []string) {
	for _, path := range paths {
		if rest, isInHome := strings.CutPrefix(path, "~/"); isInHome {
			path = filepath.Join(home, rest)
		}
		expanded = append(expanded, filepath.Clean(path))
	}
	return expanded
}

// accessesFiles reports whether the client or its MCP server may open a path that the policy has checked.
func (c toolCall) accessesFiles() bool {
	return len(c.paths) > 0 || c.identity.Preset == policy.FilesystemPreset
}

func (c toolCall) listWrittenPaths() []string {
	switch {
	case c.name == toolWriteFiles:
		return c.paths
	case c.identity.Preset == policy.FilesystemPreset && slices.Contains(filesystemWriteTools, c.serverTool):
		return slices.Concat(listTexts(c.arguments.Get("path")), listTexts(c.arguments.Get("source")), listTexts(c.arguments.Get("destination")))
	}
	return nil
}

func (h *handler) getPauseKey(callID string) string { return h.conversation.Run.ID + "/" + callID }

// endFileAccess exempts the files that call has written from quarantine, and resumes confined commands.
func (h *handler) endFileAccess(ctx context.Context, call toolCall, callID string) (err error) {
	if !call.accessesFiles() {
		return nil
	}
	if !h.event.isFailure() {
		for _, path := range expandHomePaths(h.Paths.Home, call.listWrittenPaths()) {
			if resolved, isResolved := policy.NewDisk().Resolve(path); isResolved {
				err = errors.Join(err, sandbox.AcceptFile(h.spec, resolved))
			}
		}
	}
	return errors.Join(err, sandbox.Resume(ctx, h.spec, h.getPauseKey(callID)), h.endPromptPause(ctx))
}

func (h *handler) endPromptPause(ctx context.Context) error {
	return sandbox.Resume(ctx, h.spec, h.getPauseKey(promptPauseID))
}
