package hooks

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/sandbox"
)

// Paths are the absolute paths of one installation.
type Paths struct {
	Program string // Sentinel's executable
	Home    string
	DataDir string
	// Private lists the files and directories of Sentinel's configuration and data.
	Private []string
}

func (p Paths) getConversationsDirectory() string { return filepath.Join(p.DataDir, "conversations") }

func (p Paths) getStateDirectory(runID string) string {
	return filepath.Join(p.getConversationsDirectory(), runID)
}

func (p Paths) getForksDirectory() string { return filepath.Join(p.DataDir, "pending-forks") }

// BuildSandboxSpec returns the confinement of the commands in workspace. Commands with the same stateName
// share a temporary directory.
func (p Paths) BuildSandboxSpec(workspace, stateName string, extra policy.SandboxPaths) sandbox.Spec {
	return sandbox.Spec{
		Workspace: workspace, Home: p.Home, HiddenPaths: p.Private, ReadPaths: extra.Readable, WritePaths: extra.Writable,
		StateDirectory: p.getStateDirectory(stateName), CacheDirectory: sandbox.GetCacheDirectory(p.DataDir),
	}
}

// settingsVariables name the directories of the clients' and other programs' settings.
var settingsVariables = []string{"CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME"}

// ResolveWorkspace returns directory with its symbolic links resolved. It returns "" if directory cannot be
// a workspace: it is too broad, it is Sentinel's own, or it holds credentials or a client's settings.
func (p Paths) ResolveWorkspace(directory string) string {
	disk := policy.NewDisk(p.Private...)
	directory = filepath.Clean(directory)
	resolved, _ := disk.Resolve(directory)
	if destination.IsTooBroad(directory, disk) || disk.IsInsideProtected(resolved) {
		return ""
	}
	excluded := sandbox.ListCredentialPaths(p.Home)
	for _, name := range settingsVariables {
		excluded = append(excluded, os.Getenv(name))
	}
	if slices.ContainsFunc(excluded, func(path string) bool {
		parent, _ := disk.Resolve(filepath.Dir(path))
		target, _ := disk.Resolve(filepath.Clean(path))
		return filepath.IsAbs(path) && (target == resolved || destination.IsUnder(parent, resolved))
	}) {
		return ""
	}
	return resolved
}
