package shell

import (
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// queryTimeout bounds a git process that reads the repository's state, whose files may be FIFOs.
const queryTimeout = 5 * time.Second

// Repository describes the Git repository of a directory. It is the zero value if there is none. A
// remote's URL may contain a credential.
type Repository struct {
	WorkTree        string   `json:"work_tree,omitzero"`
	GitDirectory    string   `json:"git_directory,omitzero"`
	CommonDirectory string   `json:"common_directory,omitzero"`
	Remotes         []Remote `json:"remotes,omitzero"`
}

// Remote is a remote in a repository's own configuration.
type Remote struct {
	Name string `json:"name"`
	URL  string `json:"url"`
}

// ReadRepository returns the repository that contains workspace. It runs no program that the workspace
// controls. environment is as in [Context].
func ReadRepository(workspace string, environment []string) Repository {
	c, ok := Context{Workspace: workspace, Directory: workspace, Environment: environment}.resolveDirectories()
	if !ok {
		return Repository{}
	}
	state, _ := c.readRepositoryState() // the zero value if there is no repository
	return state.Repository
}

// repositoryState is a repository with its own configuration, which excludes the user's.
type repositoryState struct {
	Repository
	settings []option
}

// queryGit returns the output of a git command that only reads. It disables all transports, so that a
// missing object starts no fetch.
func (c Context) queryGit(args ...string) (output string, ok bool) {
	ctx, cancel := context.WithTimeout(context.Background(), queryTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, c.findTrustedProgram("git"), append([]string{"-c", "core.fsmonitor=false"}, args...)...)
	command.Dir, command.Env = c.Directory, append(c.buildEnvironment(), "GIT_ALLOW_PROTOCOL=")
	text, err := command.Output()
	return strings.TrimSuffix(string(text), "\n"), err == nil
}

func (c Context) readRepositoryState() (state repositoryState, found bool) {
	output, ok := c.queryGit("rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir")
	paths := strings.Split(output, "\n")
	if !ok || len(paths) != 3 {
		return state, false
	}
	listing, ok := c.queryGit("config", "--list", "--show-scope", "-z")
	if !ok {
		return state, false
	}
	state.Repository = Repository{WorkTree: paths[0], GitDirectory: paths[1], CommonDirectory: paths[2]}
	for fields := range slices.Chunk(strings.Split(listing, "\x00"), 2) {
		if len(fields) < 2 || isListed("system global command", fields[0]) {
			continue
		}
		key, value, _ := strings.Cut(fields[1], "\n")
		state.settings = append(state.settings, option{key, value})
		if section, name, variable := splitConfigKey(key); section == "remote" && variable == "url" {
			state.Remotes = append(state.Remotes, Remote{name, value})
		}
	}
	return state, true
}

func splitConfigKey(key string) (section, subsection, variable string) {
	section, rest, _ := strings.Cut(key, ".")
	index := strings.LastIndexByte(rest, '.')
	return section, rest[:max(index, 0)], rest[index+1:]
}

// inertSettings are the patterns, without subsections, of the settings that make none of the permitted
// git commands run a program, contact a host or read another file. core.hooksPath is checked separately.
const inertSettings = `alias.* advice.* branch.* color.* commit.* init.* pull.* push.* rebase.* rerere.* user.*
	core.autocrlf core.bare core.editor core.eol core.filemode core.hookspath core.ignorecase core.logallrefupdates core.precomposeunicode
	core.repositoryformatversion core.symlinks core.untrackedcache extensions.objectformat fetch.prune gc.auto lfs.access
	lfs.repositoryformatversion remote.fetch remote.gh-resolved remote.prune remote.push remote.pushurl remote.tagopt remote.url
	submodule.active submodule.url`

// isInert reports whether the repository has only inertSettings, and uses no other repository's objects.
func (s repositoryState) isInert() bool {
	if _, err := os.Lstat(filepath.Join(s.CommonDirectory, "objects", "info", "alternates")); err == nil {
		return false
	}
	patterns := strings.Fields(inertSettings)
	return all(s.settings, func(setting option) bool {
		section, _, variable := splitConfigKey(setting.name)
		return slices.ContainsFunc(patterns, func(pattern string) bool {
			isMatch, _ := path.Match(pattern, section+"."+variable) // the patterns are valid
			return isMatch
		})
	})
}

// hasOnlyRegularFiles reports whether the Git directories are free of symbolic links, through which git
// would read or write elsewhere. It skips hooks, and loose objects, which git verifies and never
// overwrites.
func (r Repository) hasOnlyRegularFiles() bool {
	return all(slices.Compact([]string{r.CommonDirectory, r.GitDirectory}), func(root string) bool {
		hooks, objects := filepath.Join(root, "hooks"), filepath.Join(root, "objects")
		return isTreeSafe(root, func(path string, entry fs.DirEntry) error {
			switch {
			case entry.IsDir() && (path == hooks || len(entry.Name()) == 2 && filepath.Dir(path) == objects):
				return fs.SkipDir
			case entry.IsDir(), entry.Type().IsRegular(), path == hooks:
				return nil
			}
			return errUnsafeEntry
		})
	})
}

// hasRef reports whether name is an existing branch or tag, or a branch of one of the recorded remotes.
func (c Context) hasRef(name string) bool {
	if strings.IndexAny(name, "-+#") == 0 { // an option, a forced refspec, or gh's syntax for a number
		return false
	}
	prefixes := []string{"refs/heads/", "refs/tags/"}
	for _, remote := range c.Repository.Remotes {
		prefixes = append(prefixes, "refs/remotes/"+remote.Name+"/")
	}
	return slices.ContainsFunc(prefixes, func(prefix string) bool {
		_, exists := c.queryGit("show-ref", "--verify", "--quiet", prefix+name)
		return exists
	})
}

// readCurrentBranch returns the name of the checked-out branch, or "".
func (c Context) readCurrentBranch() string {
	branch, _ := c.queryGit("branch", "--show-current")
	return branch
}
