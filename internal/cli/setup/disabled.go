package setup

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// loadClaudeSettings sets c.claudeSettings to project and the settings files in the client file's
// directory and in projectDir. The rules in those documents identify a tool by its server name, so
// they stop matching once Sentinel proxies the tool.
func (c *clientFile) loadClaudeSettings(project strictdecode.Value, projectDir string) error {
	if c.kind != claudeCode {
		return nil
	}
	c.claudeSettings = []strictdecode.Value{c.root, project}
	for _, directory := range []string{filepath.Dir(c.path), projectDir} {
		if directory == "" {
			continue
		}
		for _, name := range []string{"settings.json", "settings.local.json"} {
			settings, err := readCommentedJSON(filepath.Join(directory, ".claude", name))
			if err == nil {
				c.claudeSettings = append(c.claudeSettings, settings)
			} else if !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

// decodeStrings returns nil for an absent list, and an empty slice for an empty one.
func decodeStrings(list strictdecode.Value) (items []string) {
	list.Decode(&items)
	return items
}

// isFalse reports whether flag is present and false.
func isFalse(flag strictdecode.Value) bool {
	value := true
	flag.Decode(&value)
	return !value
}

func (c *clientFile) isDisabled(name string, entry strictdecode.Value) bool {
	isListed := func(list strictdecode.Value) bool { return slices.Contains(decodeStrings(list), name) }
	var disabled bool
	entry.At("disabled").Decode(&disabled)
	if disabled || isFalse(entry.At("enabled")) {
		return true
	}
	if c.kind == geminiCLI {
		allowed := c.root.At("mcp", "allowed")
		return isListed(c.root.At("mcp", "excluded")) || allowed.Index(0).IsPresent() && !isListed(allowed)
	}
	return slices.ContainsFunc(c.claudeSettings, func(settings strictdecode.Value) bool {
		return isListed(settings.At("disabledMcpServers")) || filepath.Base(c.path) == ".mcp.json" && isListed(settings.At("disabledMcpjsonServers"))
	})
}

// copyToolFilters sets server's Tools.Include and Tools.Exclude from the client's settings.
func (c *clientFile) copyToolFilters(server *toolserver.Config, entry strictdecode.Value) {
	for _, key := range []string{"disabledTools", "excludeTools", "disabled_tools"} {
		server.Tools.Exclude = append(server.Tools.Exclude, decodeStrings(entry.At(key))...)
	}
	for _, key := range []string{"includeTools", "enabled_tools"} {
		entry.At(key).Decode(&server.Tools.Include)
	}
	for i, tool := range server.Tools.Include {
		server.Tools.Include[i], _, _ = strings.Cut(tool, "(") // Gemini CLI accepts name(arguments)
	}
	switch c.kind {
	case claudeCode:
		c.copyClaudeDenials(server)
	case opencode:
		c.copyOpencodeRules(server)
	case zed:
		c.copyZedProfile(server)
	default:
	}
}

// copyClaudeDenials applies Claude Code's deny rules of the forms mcp__SERVER and mcp__SERVER__TOOL to
// server.
func (c *clientFile) copyClaudeDenials(server *toolserver.Config) {
	ruleName := "mcp__" + sanitizeName(server.Name)
	for _, settings := range c.claudeSettings {
		for _, rule := range decodeStrings(settings.At("permissions", "deny")) {
			if rule == ruleName {
				server.Tools.Exclude = append(server.Tools.Exclude, "*")
			} else if tool, found := strings.CutPrefix(rule, ruleName+"__"); found {
				server.Tools.Exclude = append(server.Tools.Exclude, tool)
			}
		}
	}
}

// copyOpencodeRules reads the tools and permission tables, whose keys are patterns
// of SERVER_TOOL. A later rule overrides an earlier rule; if Tools.Include and Tools.Exclude
// cannot express the override, the tool stays excluded.
func (c *clientFile) copyOpencodeRules(server *toolserver.Config) {
	prefix := sanitizeName(server.Name) + "_"
	applyRule := func(pattern string, isDenied bool) {
		tool, isOwn := strings.CutPrefix(strings.ReplaceAll(pattern, "?", "*"), prefix)
		if !isOwn && strings.HasSuffix(pattern, "*") && policy.MatchGlob(pattern, prefix) {
			tool = "*"
		} else if !isOwn && !strings.HasPrefix(pattern, "*") {
			return
		}
		switch {
		case tool == "*" && isDenied:
			server.Tools.Include, server.Tools.Exclude = []string{}, nil
		case tool == "*":
			server.Tools.Include, server.Tools.Exclude = nil, nil
		case isDenied:
			server.Tools.Exclude = append(server.Tools.Exclude, tool)
		case server.Tools.Include != nil:
			server.Tools.Include = append(server.Tools.Include, tool)
		}
	}
	for pattern, enabled := range c.root.At("tools").Members() {
		applyRule(pattern, isFalse(enabled))
	}
	for pattern, action := range c.root.At("permission").Members() {
		if action.Kind() != strictdecode.Mapping {
			applyRule(pattern, string(action.JSON()) == `"deny"`)
		}
	}
}

// copyZedProfile reads the tools that the default agent profile enables and disables.
func (c *clientFile) copyZedProfile(server *toolserver.Config) {
	profileName := "write"
	c.root.At("agent", "default_profile").Decode(&profileName)
	profile := c.root.At("agent", "profiles", profileName)
	if isFalse(profile.At("enable_all_context_servers")) {
		server.Tools.Include = []string{}
	}
	for tool, enabled := range profile.At("context_servers", server.Name, "tools").Members() {
		if isFalse(enabled) {
			server.Tools.Exclude = append(server.Tools.Exclude, tool)
		} else if server.Tools.Include != nil {
			server.Tools.Include = append(server.Tools.Include, tool)
		}
	}
}
