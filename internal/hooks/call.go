package hooks

import (
	"errors"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/hooks/mcpservers"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// The tools of the coding preset.
const (
	toolReadFiles       = "read_files"
	toolWriteFiles      = "write_files"
	toolShell           = "shell"
	toolShellRead       = "shell_read"
	toolShellRemoteRead = "shell_remote_read"
	toolShellNetwork    = "shell_network"
	toolShellUnconfined = "shell_unconfined"
	toolWebFetch        = "web_fetch"
	toolWebSearch       = "web_search"
	toolClient          = "client_tool"
)

// The prefixes of the tools that the coding preset lacks.
const (
	mcpPrefix     = "mcp__"
	builtinPrefix = "builtin__"
)

// toolCall is a client's tool call in the terms of the policy.
type toolCall struct {
	name      string
	arguments rawjson.Value
	// err is the reason why the call cannot be evaluated.
	err error

	// server, serverTool and identity are set for an MCP tool.
	server, serverTool string
	identity           mcpservers.Server
	// paths lists the files that a file tool names.
	paths []string
	// isRedirectableRead marks a tool that reads the one file in its argument file_path, which the hook
	// can replace with temporaryPath.
	isRedirectableRead bool
	temporaryPath      string
	// script and directory are set for a shell tool, whose name is toolShell until the script is parsed.
	script, directory string
	// command replaces the shell tool's command, unless it is empty.
	command string
	// sandboxErr is the reason why script cannot be confined.
	sandboxErr error
	// scheduledPrompt is text that the client will later submit as a prompt.
	scheduledPrompt string
	// isEvaluated marks a repeated event for a call that has been authorized.
	isEvaluated bool
}

func newCall(name string, arguments map[string]any) toolCall {
	var members []rawjson.Member
	for _, key := range slices.Sorted(maps.Keys(arguments)) {
		value, isJSON := arguments[key].(rawjson.Value)
		if !isJSON {
			value = rawjson.From(arguments[key])
		}
		members = append(members, rawjson.Member{Name: key, Value: value})
	}
	return toolCall{name: name, arguments: rawjson.Object(members...)}
}

func newClientCall(event *Event) toolCall {
	return newCall(toolClient, map[string]any{"name": event.toolName, "input": event.input})
}

func newUnknownCall(event *Event) toolCall {
	return toolCall{name: builtinPrefix + event.toolName, arguments: event.input}
}

func newMCPCall(event *Event, server, tool string) toolCall {
	return toolCall{name: mcpPrefix + server + "__" + tool, arguments: event.input, server: server, serverTool: tool}
}

// newOtherCall returns the call of an MCP tool named mcp__SERVER__TOOL, of one of clientTools, or of
// an unknown tool.
func newOtherCall(event *Event, clientTools []string) toolCall {
	qualifiedName, hasPrefix := strings.CutPrefix(event.toolName, mcpPrefix)
	if server, tool, hasServer := strings.Cut(qualifiedName, "__"); hasPrefix && hasServer {
		return newMCPCall(event, server, tool)
	}
	if slices.Contains(clientTools, event.toolName) {
		return newClientCall(event)
	}
	return newUnknownCall(event)
}

func newShellCall(event *Event, directory string) toolCall {
	call := toolCall{name: toolShell, script: getText(event.input, "command"), directory: directory}
	if strings.TrimSpace(call.script) == "" {
		call.err = errors.New("argument 'command' is not a non-empty string")
	}
	return call
}

func newFetchCall(event *Event, urls []string) toolCall {
	call := newCall(toolWebFetch, map[string]any{"urls": append([]string{}, urls...)})
	call.arguments = call.arguments.With("prompt", event.input.Get("prompt"))
	return call
}

func newSearchCall(event *Event, query string) toolCall {
	return newCall(toolWebSearch, map[string]any{"query": query, "input": event.input})
}

// newReadCall returns a call that reads or lists paths, and searches directories recursively.
func newReadCall(event *Event, paths, directories []string) toolCall {
	paths, directories = listPathVariants(event.directory, paths), listPathVariants(event.directory, directories)
	call := newCall(toolReadFiles, map[string]any{"paths": paths, "directories": directories})
	call.paths = slices.Concat(paths, directories)
	if len(call.paths) == 0 {
		call.err = errors.New("the call names no file")
	}
	return call
}

// newWriteCall returns a call that writes paths, which are relative to directory.
func newWriteCall(input rawjson.Value, directory string, paths ...string) toolCall {
	paths = listPathVariants(directory, paths)
	call := newCall(toolWriteFiles, map[string]any{"paths": paths, "input": input})
	call.paths = paths
	return call
}

// listPathVariants returns each absolute path that a client may open for one of paths. Clients trim
// spaces, decode percent escapes, and remove the @ of a file mention.
func listPathVariants(directory string, paths []string) []string {
	variants := []string{}
	seen := map[string]bool{}
	for _, path := range paths {
		forms := []string{path, strings.TrimSpace(path)}
		if mention, isMention := strings.CutPrefix(path, "@"); isMention {
			forms = append(forms, strings.TrimLeft(mention, "/"))
		}
		for _, form := range forms {
			if decoded, err := url.PathUnescape(form); err == nil {
				forms = append(forms, decoded)
			}
		}
		for _, form := range forms {
			if variant := joinPath(directory, form); !seen[variant] {
				seen[variant] = true
				variants = append(variants, variant)
			}
		}
	}
	return variants
}

// joinPath resolves path against directory. It keeps .. components and a leading ~, which the policy
// interprets.
func joinPath(directory, path string) string {
	switch {
	case path == "" || path == ".":
		return directory
	case filepath.IsAbs(path), strings.HasPrefix(path, "~"):
		return path
	}
	return strings.TrimSuffix(directory, "/") + "/" + path
}

// findGlobRoot returns the deepest directory that contains every match of pattern, which is relative
// to directory.
func findGlobRoot(directory, pattern string) string {
	wildcardIndex := strings.IndexAny(pattern, `*?[{(!\`)
	if wildcardIndex < 0 {
		return joinPath(directory, pattern)
	}
	rootLength := strings.LastIndexByte(pattern[:wildcardIndex], '/') + 1
	rest := pattern[rootLength:]
	hasAbsoluteAlternative := rootLength == 0 && (strings.Contains(rest, "{/") || strings.Contains(rest, ",/") || strings.Contains(rest, "}/") && strings.Contains(rest, "{,"))
	if strings.Contains(rest, "..") || hasAbsoluteAlternative {
		return "/"
	}
	return joinPath(directory, pattern[:rootLength])
}
