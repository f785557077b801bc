package app

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/filestate"
)

// maxRootHistoryBytes limits the total length of the paths in a [rootHistory].
const maxRootHistoryBytes = 256 << 10

// rootHistory is the set of client roots that tool servers have received. It is safe for concurrent use.
type rootHistory struct {
	mu        sync.Mutex
	paths     map[string]bool
	byteCount int
}

func (h *rootHistory) add(path string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.paths[path] || h.byteCount > maxRootHistoryBytes {
		return
	}
	if h.paths == nil {
		h.paths = map[string]bool{}
	}
	h.paths[path] = true
	h.byteCount += len(path)
}

// hasMatch reports whether a root satisfies matches, or whether roots were dropped for lack of space.
func (h *rootHistory) hasMatch(matches func(directory string) bool) bool {
	h.mu.Lock()
	paths, isFull := slices.Collect(maps.Keys(h.paths)), h.byteCount > maxRootHistoryBytes
	h.mu.Unlock()
	return isFull || slices.ContainsFunc(paths, matches)
}

// findAgentWithAccess describes a tool server or a coding agent that could have changed one of files. It
// returns "" if there is none.
func (a *App) findAgentWithAccess(ctx context.Context, files []filestate.File) (string, error) {
	var paths []string
	for _, file := range files {
		paths = append(append(paths, file.Path), file.ListLinkDirectories()...)
	}
	grantsAccess := func(directory string) bool {
		return slices.ContainsFunc(paths, func(path string) bool { return config.ContainsPath(directory, path) })
	}
	if server := a.GetServers().findServerWithAccess(grantsAccess); server != "" {
		return fmt.Sprintf("the tool server %q", server), nil
	}
	workspaces, err := a.Store.ListWorkspaces(ctx)
	if index := slices.IndexFunc(workspaces, grantsAccess); index >= 0 {
		return "a coding agent in " + workspaces[index], nil
	}
	return "", err
}

// findServerWithAccess returns the name of a server that was given a directory that satisfies grantsAccess,
// or "" if there is none.
func (servers Servers) findServerWithAccess(grantsAccess func(directory string) bool) string {
	for _, server := range servers {
		directories := config.ListServerPaths(server.Config)
		if sandbox := server.Config.Sandbox; sandbox.IsEnabled {
			// Replacing a file removes the mount that hides it, shortly before the sandbox ends the server.
			directories = slices.Concat(directories, sandbox.Write, []string{cmp.Or(server.Config.Dir, ".")})
		}
		if slices.ContainsFunc(directories, grantsAccess) || server.roots.hasMatch(grantsAccess) {
			return server.Config.Name
		}
	}
	return ""
}
