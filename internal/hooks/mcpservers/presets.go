package mcpservers

import (
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// findPresetByURL returns the preset of the hosted server at address, or "".
func findPresetByURL(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "https" || parsed.User != nil || parsed.RawQuery != "" || strings.Contains(address, "$") {
		return ""
	}
	return map[string]string{"api.githubcopilot.com": "github", "mcp.context7.com": "context7"}[parsed.Host]
}

// findPresetByCommand returns the preset of the server that command starts with args, or "".
func findPresetByCommand(command string, args []string) string {
	program := strings.TrimSuffix(strings.TrimSuffix(filepath.Base(command), ".exe"), ".cmd")
	switch program {
	case "npx", "bunx":
		return map[string]string{
			"@modelcontextprotocol/server-filesystem": "filesystem", "@modelcontextprotocol/server-memory": "memory",
			"@modelcontextprotocol/server-slack": "slack", "@playwright/mcp": "playwright", "@upstash/context7-mcp": "context7",
			"chrome-devtools-mcp": "chrome-devtools",
		}[findPackage(args, "-y --yes -q --quiet", "")]
	case "uvx":
		return map[string]string{"mcp-server-fetch": "fetch", "mcp-server-git": "git"}[findPackage(args, "-q --quiet", "-p --python")]
	case "python", "python3":
		if len(args) < 2 || args[0] != "-m" {
			return ""
		}
		return map[string]string{"mcp_server_fetch": "fetch", "mcp_server_git": "git"}[args[1]]
	case "docker", "podman":
		if len(args) == 0 || args[0] != "run" {
			return ""
		}
		return map[string]string{
			"ghcr.io/github/github-mcp-server": "github", "mcp/fetch": "fetch", "mcp/memory": "memory", "mcp/slack": "slack",
		}[findPackage(args[1:], "-i --interactive --init --rm", "-e --env --env-file --mount --name --pull -v --volume")]
	}
	return map[string]string{
		"chrome-devtools-mcp": "chrome-devtools", "context7-mcp": "context7", "github-mcp-server": "github", "mcp-server-fetch": "fetch",
		"mcp-server-filesystem": "filesystem", "mcp-server-git": "git", "mcp-server-memory": "memory", "mcp-server-slack": "slack",
		"playwright-mcp": "playwright",
	}[program]
}

// getPackagePattern matches a package or image with an optional version. An alias, path or URL in
// place of the version selects other code, and does not match.
var getPackagePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(@?[\w./-]+)(?:(?:@|==|:)[\^~]?\w[\w.-]*|@sha256:\w+)?$`)
})

// findPackage returns the name in the first operand of a launcher's args. It returns "" if an option
// before that is not among the space-separated switches and valuedOptions.
func findPackage(args []string, switches, valuedOptions string) string {
	for index := 0; index < len(args); index++ {
		name, _, hasValue := strings.Cut(args[index], "=")
		switch {
		case slices.Contains(strings.Fields(switches), name):
		case !slices.Contains(strings.Fields(valuedOptions), name):
			if match := getPackagePattern().FindStringSubmatch(args[index]); match != nil {
				return match[1]
			}
			return ""
		case !hasValue:
			index++
		}
	}
	return ""
}
