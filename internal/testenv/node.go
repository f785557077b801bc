package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

var isNodeSupported = sync.OnceValue(func() bool {
	return exec.Command("node", "-e", "process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)").Run() == nil
})

// NodeDir returns the directory that contains the official MCP clients, servers and conformance suite
// in node_modules, and the scripts that run them.
func NodeDir(tb testing.TB) string {
	tb.Helper()
	RequireProgram(tb, "node")
	if !isNodeSupported() {
		SkipMissingDependency(tb, "Node.js 22 or later")
	}
	dir := GetRepositoryPath("e2e", "node")
	if _, err := os.Stat(filepath.Join(dir, "node_modules")); err != nil {
		SkipMissingDependency(tb, "e2e/node/node_modules")
	}
	return dir
}

// NodeBin returns the path of the command name in the node_modules of [NodeDir].
func NodeBin(tb testing.TB, name string) string {
	tb.Helper()
	path := filepath.Join(NodeDir(tb), "node_modules", ".bin", name)
	if _, err := os.Stat(path); err != nil {
		SkipMissingDependency(tb, name+" in e2e/node/node_modules")
	}
	return path
}

// GetNodeCacheVariable returns the variable with which a cleared environment shares the code that Node.js has compiled.
func GetNodeCacheVariable() string { return "NODE_COMPILE_CACHE=" + os.Getenv("NODE_COMPILE_CACHE") }
