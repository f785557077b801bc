package shell

import (
	"os"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Invocation is a process to start directly, without a shell, and with no other variables.
type Invocation struct {
	Argv        []string // Argv[0] is an absolute path
	Environment []string
	Directory   string
}

// ParseNetworkRead returns the process that performs command, if that is one simple command which only
// reads from a remote in c.Repository. The only permitted redirection is 2>&1, which the result omits.
// The result depends on the repository's state, so it must be started at once.
func ParseNetworkRead(command string, c Context) (invocation Invocation, ok bool) {
	statements, isParsed := parseStatements(command)
	if !isParsed || len(statements) != 1 || !all(statements[0].Redirs, isErrorMerge) {
		return Invocation{}, false
	}
	argv, isSimple := readArguments(statements[0].Cmd)
	if !isSimple || len(argv) < 2 || argv[0] != "gh" && (argv[0] != "git" || argv[1] != "fetch") {
		return Invocation{}, false
	}
	c, isResolved := c.resolveDirectories()
	if !isResolved {
		return Invocation{}, false
	}
	state, found := c.readRepositoryState()
	program := c.findTrustedProgram(argv[0])
	if !found || program == "" || state.GitDirectory != c.Repository.GitDirectory || state.CommonDirectory != c.Repository.CommonDirectory {
		return Invocation{}, false
	}
	var args, variables []string
	if argv[0] == "gh" {
		args, variables, ok = c.buildGitHubRead(argv[1:])
	} else {
		args, variables, ok = c.buildFetch(argv[2:], state)
	}
	if !ok {
		return Invocation{}, false
	}
	// Outside the workspace, no relative path in the user's configuration leads to the agent's files.
	return Invocation{Argv: append([]string{program}, args...), Environment: append(c.buildEnvironment(), variables...), Directory: "/"}, true
}

func isErrorMerge(redirect *syntax.Redirect) bool {
	return redirect.Op == syntax.DplOut && redirect.N != nil && redirect.N.Value == "2" && redirect.Word.Lit() == "1"
}

// buildEnvironment returns the variables that git and gh need to find the user's settings, credentials
// and proxy. It omits each path that the workspace controls.
func (c Context) buildEnvironment() []string {
	const pathNames = "GH_CONFIG_DIR HOME SSH_AUTH_SOCK SSL_CERT_DIR SSL_CERT_FILE XDG_CONFIG_HOME XDG_RUNTIME_DIR"
	const otherNames = `ALL_PROXY DBUS_SESSION_BUS_ADDRESS GH_ENTERPRISE_TOKEN GH_HOST GH_TOKEN GITHUB_ENTERPRISE_TOKEN GITHUB_TOKEN
		HTTPS_PROXY HTTP_PROXY LANG LOGNAME NO_PROXY USER all_proxy http_proxy https_proxy no_proxy`
	environment := []string{"PATH=" + strings.Join(c.listTrustedPath(), string(os.PathListSeparator)), "GIT_TERMINAL_PROMPT=0"}
	for _, name := range strings.Fields(pathNames + " " + otherNames) {
		if value := c.getVariable(name); value != "" && (!isListed(pathNames, name) || !c.isWorkspaceControlled(value)) {
			environment = append(environment, name+"="+value)
		}
	}
	return environment
}

// buildFetch returns the arguments and variables of git for `git fetch args`.
func (c Context) buildFetch(args []string, state repositoryState) (gitArgs, variables []string, ok bool) {
	parsed, ok := optionSet{
		switches: "-n -p -q -t -v --all --dry-run --no-recurse-submodules --no-tags --prune --quiet --tags --unshallow --verbose",
		valued:   "--deepen --depth",
	}.parseArguments(args)
	if !ok || !state.isInert() || !state.hasOnlyRegularFiles() {
		return nil, nil, false
	}
	gitArgs = []string{"-c", "core.hooksPath=" + os.DevNull, "-c", "core.fsmonitor=false", "fetch", "--no-recurse-submodules", "--no-auto-gc"}
	for _, o := range parsed.options {
		switch {
		case o.name == "--all":
			gitArgs = append(gitArgs, "--multiple")
		case o.name != "--deepen" && o.name != "--depth":
			gitArgs = append(gitArgs, o.name)
		case isNumber(o.value):
			gitArgs = append(gitArgs, o.name+"="+o.value)
		default:
			return nil, nil, false
		}
	}
	remoteNames, refs := c.selectRemotes(parsed, state)
	isRecorded := func(name string) bool { return c.isRemoteUnchanged(name, state) }
	variables = []string{"GIT_DIR=" + state.GitDirectory, "GIT_COMMON_DIR=" + state.CommonDirectory, "GIT_ALLOW_PROTOCOL=https:ssh:http:git:file"}
	return slices.Concat(gitArgs, []string{"--"}, remoteNames, refs), variables, len(remoteNames) > 0 && all(remoteNames, isRecorded) && all(refs, c.hasRef)
}

// selectRemotes returns the remotes and refs that git fetch would use for parsed.
func (c Context) selectRemotes(parsed parsedArguments, state repositoryState) (remoteNames, refs []string) {
	switch {
	case parsed.hasOption("--all") && len(parsed.operands) > 0:
		return nil, nil
	case parsed.hasOption("--all"):
		for _, remote := range state.Remotes {
			remoteNames = append(remoteNames, remote.Name)
		}
		return slices.Compact(remoteNames), nil
	case len(parsed.operands) > 0:
		return parsed.operands[:1], parsed.operands[1:]
	}
	name, key := "origin", "branch."+c.readCurrentBranch()+".remote"
	if len(state.Remotes) == 1 {
		name = state.Remotes[0].Name
	}
	for _, setting := range state.settings {
		if setting.name == key {
			name = setting.value
		}
	}
	return []string{name}, nil
}

// isRemoteUnchanged reports whether the remote name has a URL, and only URLs that were recorded and
// that are outside the workspace.
func (c Context) isRemoteUnchanged(name string, state repositoryState) bool {
	remotes := slices.DeleteFunc(slices.Clone(state.Remotes), func(remote Remote) bool { return remote.Name != name })
	return len(remotes) > 0 && !strings.HasPrefix(name, "-") && all(remotes, func(remote Remote) bool {
		path := strings.TrimPrefix(remote.URL, "file://")
		colonIndex := strings.IndexByte(path, ':')
		isLocal := colonIndex < 0 || strings.Contains(path[:colonIndex], "/") // git's rule for scp-like syntax
		return slices.Contains(c.Repository.Remotes, remote) && (!isLocal || !c.isWorkspaceControlled(path))
	})
}
