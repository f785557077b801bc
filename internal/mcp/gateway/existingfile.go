package gateway

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/pin"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// The tools of the reference filesystem server that overwrite and read an entire file.
const (
	writeFileTool = "write_file"
	readFileTool  = "read_text_file"
)

// readExistingFile returns the content that a call of the filesystem server's write_file would
// replace. The approval form is sent to the client, so ok is false unless the agent could read that
// content through the same server, with no approval and no new label.
func (g *Gateway) readExistingFile(c *call, r *route, labels run.Labels) (content string, ok bool) {
	if g.options.Workspace == nil || r.server == nil || r.server.IsRemote || r.call.Name != r.server.Prefix+writeFileTool {
		return "", false
	}
	verdict := g.evaluateFileRead(c, r, labels)
	if verdict.Decision != policy.Allow {
		return "", false
	}
	path, _ := r.call.Arguments.Get("path").Text()
	content, ok = g.readServedFile(path, g.listServedDirectories(c, r))
	result := newTextResult(content)
	outcome := verdict.EvaluateResult(result)
	if !ok || !labels.Has(outcome.Labels) || outcome.Labels.Has(run.Private) {
		return "", false
	}
	return content, true
}

// evaluateFileRead returns the policy verdict for reading the path argument of r. The verdict's
// decision is empty unless r.server is the filesystem server and lists the read tool.
func (g *Gateway) evaluateFileRead(c *call, r *route, labels run.Labels) policy.Verdict {
	snapshot := g.registry.Current()
	item := snapshot.Find(pin.Tool, r.server.Prefix+readFileTool)
	if item == nil || item.BlockReason != "" || item.Server.Server != r.server.Server {
		return policy.Verdict{}
	}
	isFilesystem := slices.ContainsFunc(snapshot.PolicyServers(), func(server policy.Server) bool {
		return server.Name == r.server.Name && server.DetectPreset() == policy.FilesystemPreset
	})
	if !isFilesystem {
		return policy.Verdict{}
	}
	read := r.call.Call
	read.Name, read.DeclaredArguments = item.Name, item.DeclaredArguments
	read.Arguments = rawjson.Object().With("path", r.call.Arguments.Get("path"))
	return g.engine.BindPolicy(c.caller.Tenant, snapshot).Policy.Evaluate(read, policy.State{Labels: labels, Disk: g.engine.Disk(), Caller: g.engine.DescribeCaller(c.caller)})
}

// listServedDirectories returns the directories that r.server is known to serve. A legacy client's
// roots replace the server's directory arguments, and a root that contains Sentinel's files may be
// hidden from the server.
func (g *Gateway) listServedDirectories(c *call, r *route) []string {
	if !r.call.HasRoots || !c.request.Client.Legacy {
		return r.server.DirectoryArgs
	}
	return slices.DeleteFunc(slices.Clone(c.workspace), func(directory string) bool {
		resolved, ok := g.engine.Disk().Resolve(directory)
		return !ok || g.engine.Disk().Protects(resolved)
	})
}

// readServedFile reads path if it resolves to a file that is inside one of directories and is not a
// Sentinel file.
func (g *Gateway) readServedFile(path string, directories []string) (content string, ok bool) {
	disk := g.engine.Disk()
	cleaned, err := destination.CleanPath(path)
	if err != nil || !filepath.IsAbs(cleaned) {
		return "", false
	}
	resolved, ok := disk.Resolve(cleaned)
	if !ok || disk.Protects(cleaned) || disk.Protects(resolved) {
		return "", false
	}
	for _, directory := range directories {
		directory, isResolved := disk.Resolve(filepath.ToSlash(directory))
		if name, isInside := strings.CutPrefix(resolved, strings.TrimSuffix(directory, "/")+"/"); isResolved && isInside {
			return readTextFile(directory, name)
		}
	}
	return "", false
}

// readTextFile reads name, which must be a regular UTF-8 file of at most maxDiffBytes. It does not
// follow symbolic links that point outside directory.
func readTextFile(directory, name string) (content string, ok bool) {
	root, err := os.OpenRoot(directory)
	if err != nil {
		return "", false
	}
	defer root.Close()
	if info, err := root.Lstat(name); err != nil || !info.Mode().IsRegular() { // opening a FIFO would block
		return "", false
	}
	file, err := root.Open(name)
	if err != nil {
		return "", false
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxDiffBytes+1))
	if err != nil || len(data) > maxDiffBytes || !utf8.Valid(data) {
		return "", false
	}
	return string(data), true
}
