package policy

import (
	"path/filepath"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// SandboxPaths lists the directories that a policy adds to the sandbox of coding agents' commands.
type SandboxPaths struct {
	Readable []string `key:"readable"`
	Writable []string `key:"writable"`
}

// SandboxPaths returns the absolute directories under the sandbox key. The caller must not modify them.
func (p *Policy) SandboxPaths() SandboxPaths { return p.sandbox }

// readSandboxPaths returns paths as cleaned absolute paths. A relative path resolves against dir.
func readSandboxPaths(node strictdecode.Value, paths []string, dir string) (absolutePaths []string) {
	for i, path := range paths {
		path = resolvePolicyPath(path, dir)
		if err := new(destination.Known).Add(destination.Path, path); err != nil {
			node.Index(i).Errorf("%v", err)
		}
		absolutePaths = append(absolutePaths, path)
	}
	return absolutePaths
}

// resolvePolicyPath cleans path and resolves it against dir, the directory of the policy file. It
// returns an invalid path unchanged.
func resolvePolicyPath(path, dir string) string {
	cleaned, err := destination.CleanPath(path)
	if err != nil {
		return path
	}
	if dir == "" || destination.IsAbsolute(cleaned) {
		return cleaned
	}
	return filepath.Join(dir, cleaned)
}
