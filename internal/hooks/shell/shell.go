// Package shell recognises the shell commands that may run outside the sandbox without approval:
// those that only read the workspace, and a list of read-only uses of gh and git fetch. It accepts only
// syntax that bash and zsh interpret alike, and rejects whatever it cannot prove.
package shell

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxSearchedEntries limits the directory entries that are checked for one recursive search.
const maxSearchedEntries = 100_000

var errUnsafeEntry = errors.New("the directory has an unsafe entry, or too many entries")

// Context describes where a command would run.
type Context struct {
	// Workspace and Directory, the current directory, are absolute paths.
	Workspace, Directory string
	// Environment contains the agent's variables, as NAME=value.
	Environment []string
	// IsSensitive reports whether reading the absolute path needs approval. [IsReadOnly] requires it.
	IsSensitive func(path string) bool
	// Repository is the result of [ReadRepository] when the conversation began. [ParseNetworkRead]
	// requires it.
	Repository Repository
}

// resolveDirectories returns c with the symbolic links in Workspace and Directory resolved. ok is false
// unless Directory is inside Workspace.
func (c Context) resolveDirectories() (_ Context, ok bool) {
	workspace, workspaceErr := filepath.EvalSymlinks(c.Workspace)
	directory, directoryErr := filepath.EvalSymlinks(c.Directory)
	c.Workspace, c.Directory = workspace, directory
	return c, workspaceErr == nil && directoryErr == nil && filepath.IsAbs(workspace) && c.isInWorkspace(directory)
}

func (c Context) getVariable(name string) string {
	for _, variable := range slices.Backward(c.Environment) {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	return ""
}

// isInWorkspace reports whether path is lexically inside the workspace.
func (c Context) isInWorkspace(path string) bool {
	relative, err := filepath.Rel(c.Workspace, path)
	return err == nil && filepath.IsLocal(relative)
}

// isWorkspaceControlled reports whether a write in the workspace could change what path refers to.
func (c Context) isWorkspaceControlled(path string) bool {
	if !filepath.IsAbs(path) {
		return true
	}
	for ; ; path = filepath.Dir(path) {
		if resolved, err := filepath.EvalSymlinks(path); err == nil && c.isInWorkspace(resolved) {
			return true
		} else if path == filepath.Dir(path) {
			return false
		}
	}
}

// findProgram returns the first executable called name in directories, or "".
func findProgram(name string, directories []string) string {
	for _, directory := range directories {
		path := filepath.Join(directory, name)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path
		}
	}
	return ""
}

// listTrustedPath returns the directories of PATH that the workspace does not control.
func (c Context) listTrustedPath() []string {
	return slices.DeleteFunc(filepath.SplitList(c.getVariable("PATH")), c.isWorkspaceControlled)
}

// findTrustedProgram returns the path of the program name in [Context.listTrustedPath], or "".
func (c Context) findTrustedProgram(name string) string {
	if path := findProgram(name, c.listTrustedPath()); !c.isWorkspaceControlled(path) {
		return path
	}
	return ""
}

// isProgramTrusted reports whether the agent's shell would find name outside the workspace.
func (c Context) isProgramTrusted(name string) bool {
	for _, directory := range filepath.SplitList(c.getVariable("PATH")) {
		if !filepath.IsAbs(directory) {
			directory = filepath.Join(c.Directory, directory)
		}
		if path := findProgram(name, []string{directory}); path != "" {
			return !c.isWorkspaceControlled(path)
		}
	}
	return false
}

// resolveReadablePath resolves operand as the operating system would. ok is false if it leaves the
// workspace, is sensitive, or is a special file. A path that does not exist is readable if its parent is.
func (c Context) resolveReadablePath(operand string) (resolved string, ok bool) {
	if !filepath.IsAbs(operand) {
		operand = c.Directory + "/" + operand // filepath.Join would remove a .. that follows a link
	}
	if c.IsSensitive(filepath.Clean(operand)) {
		return "", false
	}
	resolved, err := filepath.EvalSymlinks(operand)
	if errors.Is(err, fs.ErrNotExist) && !slices.Contains(strings.Split(operand, "/"), "..") {
		_, linkErr := os.Lstat(operand) // succeeds for a broken link
		_, isParentReadable := c.resolveReadablePath(filepath.Dir(filepath.Clean(operand)))
		return operand, linkErr != nil && isParentReadable
	} else if err != nil || !c.isInWorkspace(resolved) || c.IsSensitive(resolved) {
		return "", false
	}
	info, err := os.Stat(resolved)
	return resolved, err == nil && (info.IsDir() || info.Mode().IsRegular())
}

// isTreeSafe reports whether root has at most maxSearchedEntries descendants, for none of which
// checkEntry returns an error. It follows no symbolic link.
func isTreeSafe(root string, checkEntry func(path string, entry fs.DirEntry) error) bool {
	entryCount := 0
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		entryCount++
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil, entryCount > maxSearchedEntries:
			return errUnsafeEntry
		}
		return checkEntry(path, entry)
	})
	return err == nil
}
