package destination

import "slices"

// The names below are case-folded. A tool call may write no dot-file that is not known to be inert.
// A build creates dot-files of its own, so the sandbox protects only these.

// agentConfiguration are the files and directories from which coding agents load settings, hooks,
// tool servers or rules.
var agentConfiguration = []string{
	".agents", ".aider.conf.yml", ".amazonq", ".claude", ".claude.json", ".clinerules", ".codex", ".continue", ".cursor", ".cursorrules",
	".gemini", ".junie", ".kiro", ".mcp.json", ".opencode", ".roo", ".windsurf", ".windsurfrules",
	"opencode.json", "opencode.jsonc", "sentinel.json", "sentinel.yaml", "sentinel.yml",
}

// toolConfiguration are the files and directories that other programs run or obey.
var toolConfiguration = []string{
	// Editors and debuggers
	".devcontainer", ".devcontainer.json", ".dir-locals.el", ".exrc", ".fleet", ".gdbinit", ".helix", ".idea", ".lazy.lua", ".lldbinit",
	".nvim.lua", ".nvimrc", ".run", ".vim", ".vimrc", ".vscode", ".zed",
	// Shells, and the programs that they run on entering a directory
	".autoenv", ".bash_aliases", ".bash_login", ".bash_logout", ".bash_profile", ".bashrc", ".direnv", ".env", ".envrc", ".mise", ".mise.local.toml",
	".mise.toml", ".profile", ".ripgreprc", ".rvmrc", ".ssh", ".zlogin", ".zlogout", ".zprofile", ".zshenv", ".zshrc", "mise.local.toml", "mise.toml",
	// Git and its hook managers
	".gitconfig", ".githooks", ".gitmodules", ".husky", ".lefthook", ".lefthook.yml", ".lfsconfig", ".pre-commit-config.yaml",
	"lefthook-local.yml", "lefthook.yaml", "lefthook.yml",
	// Package managers
	".npmrc", ".pnpmfile.cjs", ".yarnrc", ".yarnrc.yml",
	// CI
	".buildkite", ".circleci", ".cirrus.yml", ".drone.yml", ".forgejo", ".gitea", ".github", ".gitlab", ".gitlab-ci.yml", ".travis.yml",
	".woodpecker", ".woodpecker.yml", "azure-pipelines.yml", "bitbucket-pipelines.yml", "jenkinsfile",
}

// IsAgentConfiguration reports whether a coding agent loads instructions or settings from a file or
// directory called name.
func IsAgentConfiguration(name string) bool {
	name = foldCase(name)
	return slices.Contains(instructionFiles, name) || slices.Contains(agentConfiguration, name)
}

// IsToolConfiguration reports whether an editor, a shell, Git, a package manager or CI runs or
// obeys a file or directory called name.
func IsToolConfiguration(name string) bool { return slices.Contains(toolConfiguration, foldCase(name)) }
