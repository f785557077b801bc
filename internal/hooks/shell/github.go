package shell

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// githubCommand describes a read-only subcommand of gh.
type githubCommand struct {
	options optionSet
	// isOperandValid is nil if the subcommand takes no operand.
	isOperandValid func(operand string) bool
	// defaultsToBranch means that gh uses the current branch if there is no operand.
	defaultsToBranch bool
}

func (c Context) findGitHubCommand(name string) (command githubCommand, found bool) {
	const repository, output, limit = "-R --repo ", "-q --jq --json ", "-L --limit "
	isPullRequest := func(operand string) bool { return isNumber(operand) || c.hasRef(operand) }
	switch name {
	case "pr list":
		return githubCommand{options: optionSet{switches: "-d --draft", valued: repository + output + limit + "-s --state -B --base -H --head -A --author -a --assignee"}}, true
	case "pr view":
		return githubCommand{optionSet{switches: "-c --comments", valued: repository + output}, isPullRequest, true}, true
	case "pr diff":
		return githubCommand{optionSet{switches: "--name-only --patch", valued: repository + "--color"}, isPullRequest, true}, true
	case "pr checks":
		return githubCommand{optionSet{switches: "--required", valued: repository + output}, isPullRequest, true}, true
	case "issue list":
		return githubCommand{options: optionSet{valued: repository + output + limit + "-s --state -A --author -a --assignee"}}, true
	case "issue view":
		return githubCommand{options: optionSet{switches: "-c --comments", valued: repository + output}, isOperandValid: isNumber}, true
	case "run list":
		return githubCommand{options: optionSet{valued: repository + output + limit + "-b --branch -s --status"}}, true
	case "run view":
		return githubCommand{options: optionSet{switches: "-v --exit-status --log --log-failed --verbose", valued: repository + output + "-j --job --attempt"}, isOperandValid: isNumber}, true
	case "release list", "workflow list", "label list":
		return githubCommand{options: optionSet{valued: repository + output + limit}}, true
	case "release view":
		return githubCommand{options: optionSet{valued: repository + output}, isOperandValid: c.hasRef}, true
	case "repo view":
		return githubCommand{options: optionSet{valued: output}}, true
	}
	return githubCommand{}, false
}

// buildGitHubRead returns the arguments and variables of gh for `gh args`. They name the repository and
// the branch, so gh does not read the workspace.
func (c Context) buildGitHubRead(args []string) (ghArgs, variables []string, ok bool) {
	repositories := c.listGitHubRepositories()
	if len(args) < 2 || len(repositories) == 0 {
		return nil, nil, false
	}
	name := args[0] + " " + args[1]
	command, found := c.findGitHubCommand(name)
	parsed, ok := command.options.parseArguments(args[2:])
	if !found || !ok {
		return nil, nil, false
	}
	ghArgs = slices.Clone(args[:2])
	repository := repositories[0]
	for _, o := range parsed.options {
		switch {
		case o.name == "-R" || o.name == "--repo":
			index := slices.IndexFunc(repositories, func(recorded string) bool {
				return strings.EqualFold(recorded, o.value) || strings.EqualFold(recorded, c.getGitHubHost()+"/"+o.value)
			})
			if index < 0 {
				return nil, nil, false
			}
			repository = repositories[index]
		case isListed(command.options.switches, o.name):
			ghArgs = append(ghArgs, o.name)
		case c.isGitHubValueValid(o):
			ghArgs = append(ghArgs, o.name, o.value)
		default:
			return nil, nil, false
		}
	}
	operands := parsed.operands
	if len(operands) == 0 && command.defaultsToBranch {
		operands = []string{c.readCurrentBranch()}
	}
	if len(operands) > 1 || len(operands) == 1 && (command.isOperandValid == nil || !command.isOperandValid(operands[0])) {
		return nil, nil, false
	}
	if name == "repo view" {
		operands = []string{repository}
	}
	return append(ghArgs, operands...), []string{"GH_REPO=" + repository, "GH_PAGER=cat", "GH_PROMPT_DISABLED=1", "GH_NO_UPDATE_NOTIFIER=1"}, true
}

var (
	// gh rejects an unknown field before it sends a request.
	getFieldListPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z]+(,[A-Za-z]+)*$`) })
	// A general jq program could read the environment, which has the user's token.
	getFieldPathPattern  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\.\w*(\.\w+|\[\d*\])*$`) })
	getRepositoryPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\w-][\w.-]*/[\w.-]+$`) })
)

// isGitHubValueValid reports whether the value of o carries no text of the agent's choice, other than
// the name of an existing ref.
func (c Context) isGitHubValueValid(o option) bool {
	switch o.name {
	case "--json":
		return getFieldListPattern().MatchString(o.value)
	case "-q", "--jq":
		return getFieldPathPattern().MatchString(o.value)
	case "-s", "--state", "--status":
		return isListed("all closed merged open cancelled completed failure in_progress queued success", o.value)
	case "--color":
		return isListed("always auto never", o.value)
	case "-A", "--author", "-a", "--assignee":
		return o.value == "@me"
	case "-b", "--branch", "-B", "--base", "-H", "--head":
		return c.hasRef(o.value)
	}
	return isNumber(o.value)
}

func (c Context) getGitHubHost() string { return cmp.Or(c.getVariable("GH_HOST"), "github.com") }

// listGitHubRepositories returns the recorded remotes as HOST/OWNER/NAME, in gh's order of preference.
// It omits other hosts than the user's, to which gh would send an enterprise token.
func (c Context) listGitHubRepositories() (repositories []string) {
	getRank := func(remote Remote) int { return slices.Index([]string{"origin", "github", "upstream"}, remote.Name) }
	remotes := slices.SortedStableFunc(slices.Values(c.Repository.Remotes), func(a, b Remote) int { return getRank(b) - getRank(a) })
	for _, remote := range remotes {
		text := remote.URL
		if !strings.Contains(text, "://") {
			text = "ssh://" + strings.Replace(text, ":", "/", 1)
		}
		parsed, err := url.Parse(text)
		if err != nil {
			continue
		}
		host, name := strings.ToLower(parsed.Hostname()), strings.TrimSuffix(strings.Trim(parsed.Path, "/"), ".git")
		if (host == "github.com" || host == c.getGitHubHost()) && getRepositoryPattern().MatchString(name) {
			repositories = append(repositories, host+"/"+name)
		}
	}
	return repositories
}
