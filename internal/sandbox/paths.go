//go:build linux || darwin

package sandbox

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/sandbox/protect"
)

// resolvePath resolves the symbolic links in the part of path that exists.
func resolvePath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolvePath(parent), filepath.Base(path))
	}
	return path
}

func resolveAll(paths []string) (resolved []string) {
	for _, path := range paths {
		resolved = append(resolved, resolvePath(path))
	}
	return resolved
}

func pathExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func isUnderAny(path string, directories []string) bool {
	return slices.ContainsFunc(directories, func(directory string) bool { return destination.IsUnder(path, directory) })
}

func hasOverlap(first, second []string) bool {
	return slices.ContainsFunc(first, func(path string) bool { return isUnderAny(path, second) }) ||
		slices.ContainsFunc(second, func(path string) bool { return isUnderAny(path, first) })
}

// removeNested returns the sorted paths that are not under another of paths.
func removeNested(paths []string) (outermost []string) {
	for _, path := range slices.Sorted(slices.Values(paths)) {
		if !isUnderAny(path, outermost) {
			outermost = append(outermost, path)
		}
	}
	return outermost
}

func hashName(text string) string {
	digest := sha256.Sum256([]byte(text))
	return hex.EncodeToString(digest[:12])
}

func (s Spec) getWorkspace() string {
	return cmp.Or(s.Workspace, filepath.Join(s.StateDirectory, "workspace"))
}

// listWritablePaths returns Workspace and WritePaths, resolved.
func (s Spec) listWritablePaths() []string {
	return resolveAll(append([]string{s.getWorkspace()}, s.WritePaths...))
}

// GetTemporaryDirectory returns the host's directory that is /tmp in the sandbox.
func (s Spec) GetTemporaryDirectory() string {
	return filepath.Join(s.StateDirectory, protect.TemporaryName)
}

func (p *plan) getBuildCache() string {
	return filepath.Join(p.getWorkspaceCache(), protect.BuildCacheName)
}

// getWorkspaceCache returns the directory of the workspace's caches. A command in one workspace
// cannot poison the builds of another.
func (p *plan) getWorkspaceCache() string {
	return filepath.Join(p.CacheDirectory, "workspaces", hashName(p.Workspace))
}

func (s Spec) validate() error {
	for name, paths := range map[string][]string{
		"workspace": {s.Workspace}, "state directory": {s.StateDirectory}, "cache directory": {s.CacheDirectory}, "home directory": {s.Home},
		"readable path": s.ReadPaths, "writable path": s.WritePaths, "hidden path": s.HiddenPaths,
	} {
		for _, path := range paths {
			if !filepath.IsAbs(path) {
				return fmt.Errorf("the sandbox's %s %q is not an absolute path", name, path)
			}
		}
	}
	if !isDirectory(s.Workspace) {
		return fmt.Errorf("the workspace %q is not a directory", s.Workspace)
	}
	for _, path := range s.listWritablePaths() {
		if destination.IsUnder(resolvePath(s.Home), path) {
			return fmt.Errorf("%q cannot be writable in the sandbox, because it is or contains the home directory; use a project's directory", path)
		}
	}
	return nil
}
