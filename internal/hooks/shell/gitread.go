package shell

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const diffSwitches = "-p -w --name-only --name-status --no-color --no-ext-diff --numstat --shortstat --stat"

// findGitReadOptions returns the options of a git subcommand that only reads.
func findGitReadOptions(subcommand string) (options optionSet, found bool) {
	switch subcommand {
	case "status":
		return optionSet{switches: "-b -s --branch --short", attached: "--porcelain --untracked-files"}, true
	case "diff":
		return optionSet{switches: diffSwitches + " --cached --check --staged", attached: "-U --unified"}, true
	case "log", "show":
		return optionSet{
			switches: diffSwitches + " --all --decorate --first-parent --follow --graph --no-merges --oneline --reverse",
			valued:   "-n --author --grep --max-count --since --until", allowsCount: true,
		}, true
	case "branch":
		return optionSet{switches: "-a -r -v --all --list --remotes --show-current"}, true
	case "ls-files":
		return optionSet{switches: "-c -m -o --cached --exclude-standard --modified --others"}, true
	case "rev-parse":
		return optionSet{switches: "--abbrev-ref --is-inside-work-tree --short --show-toplevel --verify"}, true
	}
	return optionSet{}, false
}

// checkGitRead reports whether git with args only reads a repository inside the workspace, and runs no
// program that the repository configures.
func (c Context) checkGitRead(args []string) bool {
	if len(args) > 0 && args[0] == "--no-pager" {
		args = args[1:]
	}
	if len(args) == 0 {
		return false
	}
	options, found := findGitReadOptions(args[0])
	parsed, ok := options.parseArguments(args[1:])
	if !found || !ok || args[0] == "branch" && len(parsed.operands) > 0 || slices.ContainsFunc(c.Environment, isGitRedirection) {
		return false
	}
	// A colon selects a file in a revision, or starts a pathspec's magic. A wildcard may match a sensitive file.
	if !all(parsed.operands, func(operand string) bool { return !strings.ContainsAny(operand, `:*?[\`) && c.isPathReadable(operand) }) {
		return false
	}
	state, found := c.readRepositoryState()
	return found && all([]string{state.WorkTree, state.GitDirectory, state.CommonDirectory}, c.isInWorkspace) &&
		state.isInert() && state.hasOnlyRegularFiles() && !c.mayRunIndexHook() && c.isIndexReadable(state.WorkTree)
}

// isGitRedirection reports whether variable, as NAME=value, may change which files or programs git uses.
func isGitRedirection(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return strings.HasPrefix(name, "GIT_") && !isListed(`GIT_ASKPASS GIT_AUTHOR_EMAIL GIT_AUTHOR_NAME GIT_COMMITTER_EMAIL GIT_COMMITTER_NAME
		GIT_CONFIG_NOSYSTEM GIT_EDITOR GIT_OPTIONAL_LOCKS GIT_PAGER GIT_SSH GIT_SSH_COMMAND GIT_TERMINAL_PROMPT`, name)
}

// mayRunIndexHook reports whether the hook exists that git status and git diff run when they refresh
// the index.
func (c Context) mayRunIndexHook() bool {
	hook, ok := c.queryGit("rev-parse", "--path-format=absolute", "--git-path", "hooks/post-index-change")
	_, err := os.Lstat(hook)
	return !ok || err == nil
}

// isIndexReadable reports whether the index has no sensitive file, which a diff would print, and no
// submodule, which has its own configuration.
func (c Context) isIndexReadable(workTree string) bool {
	const submoduleMode = "160000"
	listing, ok := c.queryGit("-C", workTree, "ls-files", "--stage", "-z")
	return ok && all(strings.Split(listing, "\x00"), func(entry string) bool {
		_, name, _ := strings.Cut(entry, "\t")
		return !strings.HasPrefix(entry, submoduleMode) && !c.IsSensitive(filepath.Join(workTree, name))
	})
}
