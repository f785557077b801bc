package policy

import (
	"maps"
	"slices"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// Server describes a discovered tool server.
type Server struct {
	Name, Prefix string
	// Tools contains the tool definitions as the server sent them, with unprefixed names.
	Tools []rawjson.Value
	// UnapprovedTools is the set of tools that are blocked until their first approval. Preset detection ignores
	// them.
	UnapprovedTools map[string]bool
	// Unlisted reports that the server has not listed its tools yet.
	Unlisted bool
	// DirectoryArgs contains the absolute paths of the directories among a stdio server's arguments, in argument
	// order.
	DirectoryArgs []string
	// AmbiguousBase reports that the first directory argument may not be the directory against which the
	// server resolves relative paths.
	AmbiguousBase bool
	// IsExternal reports that a coding agent calls the server itself, so Tools contains only names. The
	// server gets Preset, which may be empty, whether or not the policy uses that preset.
	IsExternal bool
	Preset     string
}

// ToolName returns the name in a tool's definition.
func ToolName(definition rawjson.Value) string {
	name, _ := definition.Get("name").Text()
	return name
}

// inferEffect returns [Read] if definition's annotations mark the tool as read-only and
// closed-world, and [Commit] otherwise.
func inferEffect(definition rawjson.Value) Effect {
	annotations := definition.Get("annotations")
	if annotations.Get("readOnlyHint").Kind() == 't' && annotations.Get("openWorldHint").Kind() == 'f' {
		return Read
	}
	return Commit
}

// binding is the server-specific part of a tool's policy.
type binding struct {
	presetEntry   *Entry
	inferredEntry *Entry // from the tool's annotations; applies if no other entry does
	baseDir       string // base directory of relative paths, or "" if unknown
}

// Bind returns a copy of p bound to servers, replacing any earlier binding. Call it whenever their
// tools change, including for the starter policy.
//
// A preset applies to the servers that it matches, under their prefixes. A preset that matches no
// server applies to every server that no other preset matches. If servers is empty, presets apply by
// unprefixed tool name. The tools of a matching server that its preset lacks get the starter policy's entry.
func (p *Policy) Bind(servers []Server) *Policy {
	bound := *p
	bound.bindings = map[string]binding{}
	if len(servers) == 0 {
		for _, preset := range slices.Backward(p.presets) {
			for name, entry := range loadPreset(preset) {
				bound.bindings[name] = binding{presetEntry: entry}
			}
		}
	}
	detectedPresets := make([]string, len(servers))
	for i, server := range servers {
		detectedPresets[i] = server.Preset
		if !server.IsExternal {
			detectedPresets[i] = server.DetectPreset()
		}
	}
	unmatchedPresets := slices.DeleteFunc(slices.Clone(p.presets), func(name string) bool {
		return name == CodingPreset || slices.Contains(detectedPresets, name)
	})
	if slices.ContainsFunc(servers, func(server Server) bool { return server.Unlisted }) {
		unmatchedPresets = nil // these presets may match the unlisted server
	}
	// Iterate backward, so that the first server takes precedence if tool names collide.
	for i, server := range slices.Backward(servers) {
		var presets []string
		switch {
		case server.IsExternal && server.Preset == "":
		case detectedPresets[i] == "":
			presets = unmatchedPresets
		case p.isStarter || server.IsExternal || slices.Contains(p.presets, detectedPresets[i]):
			presets = detectedPresets[i : i+1]
		}
		maps.Copy(bound.bindings, bound.bindServer(server, presets, detectedPresets[i]))
	}
	return &bound
}

func (p *Policy) bindServer(server Server, presets []string, detectedPreset string) map[string]binding {
	infersEntries := p.isStarter || server.IsExternal || slices.Contains(presets, detectedPreset)
	bindings := map[string]binding{}
	for _, tool := range server.Tools {
		name := ToolName(tool)
		var b binding
		for _, preset := range presets {
			b.presetEntry = loadPreset(preset)[name]
			if b.presetEntry != nil {
				break
			}
		}
		if b.presetEntry == nil && infersEntries {
			b.inferredEntry = &Entry{Name: name, Effect: inferEffect(tool)}
		}
		// Only the reference filesystem server is known to resolve relative paths against its first directory.
		if detectedPreset == FilesystemPreset && len(server.DirectoryArgs) > 0 && !server.AmbiguousBase {
			b.baseDir, _ = destination.CleanPath(server.DirectoryArgs[0])
		}
		bindings[server.Prefix+name] = b
	}
	return bindings
}
