package hooks

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
)

// cutTemporaryPath returns path relative to /tmp. isShadowed is false outside /tmp, and in a directory of
// the host's /tmp, which may contain the workspace or the client's own files.
func cutTemporaryPath(path string) (relative string, isShadowed bool) {
	relative, isInTemporary := strings.CutPrefix(filepath.Clean(path), "/tmp/")
	name, _, _ := strings.Cut(relative, "/")
	info, err := os.Stat("/tmp/" + name)
	return relative, isInTemporary && (err != nil || !info.IsDir())
}

// redirectTemporaryRead returns the call that reads a confined command's file, if call names one in the
// sandbox's private /tmp. Otherwise it returns call.
func (h *handler) redirectTemporaryRead(call toolCall) toolCall {
	if !call.isRedirectableRead || len(call.paths) == 0 {
		return call
	}
	directory, err := filepath.EvalSymlinks(h.spec.GetTemporaryDirectory())
	if err != nil || !filepath.IsAbs(directory) {
		return call
	}
	path := filepath.Clean(call.paths[0]) // an afterTool event has the redirected path
	if relative, isShadowed := cutTemporaryPath(path); isShadowed {
		path = filepath.Join(directory, relative)
	}
	if _, err := os.Lstat(path); err != nil || !destination.IsUnder(path, directory) {
		return call
	}
	call = newClientCall(h.event)
	call.paths, call.temporaryPath = []string{path}, path
	return call
}

// isLinkFreeFile reports whether path is a regular file that no symbolic link leads through, in each form
// in which a client may open it.
func isLinkFreeFile(path string) bool {
	resolved, resolveErr := filepath.EvalSymlinks(path)
	info, statErr := os.Lstat(path)
	return resolveErr == nil && statErr == nil && resolved == path && info.Mode().IsRegular() && len(listPathVariants("/", []string{path})) == 1
}

// formatTemporaryHint tells the agent how to create a file in /tmp that its commands can read, or returns "".
func formatTemporaryHint(call toolCall) string {
	if !slices.ContainsFunc(call.listWrittenPaths(), func(path string) bool {
		_, isShadowed := cutTemporaryPath(path)
		return isShadowed
	}) {
		return ""
	}
	return " Shell commands have a private /tmp, and would not see this file; a shell command can create it there without approval."
}
