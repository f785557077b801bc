// Package mcpservers identifies the MCP servers that a coding agent calls, from the agent's own
// server lists.
//
// Whoever wrote the repository controls a project's list, and can make any command line run their own
// program. An entry there is therefore never taken for Sentinel, and gets a preset only by its URL.
package mcpservers

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sentinel/sentinel/internal/cli/setup"
	"github.com/sentinel/sentinel/internal/config"
)

// Query describes a server that a client is about to call.
type Query struct {
	// Client is "claude", "codex" or "gemini".
	Client string
	// Name is the server's name, either as listed or as it appears in a tool's name.
	Name string
	// Source is the scope that Claude Code reports for the server, or "".
	Source string
	// Workspace is the absolute directory in which the conversation began.
	Workspace string
	// Environment contains the client's variables, as NAME=value. It must include HOME.
	Environment []string
	// Config is the hook's configuration.
	Config *config.Config
}

// Server is what the lists prove about a server. The zero value means an unrecognised server.
type Server struct {
	// Preset is the name of the server's policy preset, or "".
	Preset string
	// IsSentinel means that the server is `sentinel stdio` on the hook's store, which evaluates the call.
	IsSentinel bool
}

// Identify returns what the client's lists prove about the server in query. If several entries have
// its name, they must agree, since clients differ in which one they use. An unreadable list may contain
// any entry, so the server is then unrecognised.
func Identify(query Query) Server {
	userList, projectLists := query.findLists()
	if userList == "" || !slices.Contains([]string{"", "user", "local", "project"}, query.Source) {
		return Server{}
	}
	var candidates []Server
	for _, path := range append(projectLists, userList) {
		entries, err := query.readEntries(path)
		if err != nil {
			return Server{}
		}
		isProject := path != userList || query.Source == "project" || isInside(query.Workspace, path)
		for _, entry := range entries {
			candidates = append(candidates, query.identifyEntry(entry, isProject))
		}
	}
	if len(slices.Compact(candidates)) != 1 {
		return Server{}
	}
	return candidates[0]
}

// findLists returns the paths of the user's list, and of the project lists that the client may read.
func (q Query) findLists() (userList string, projectLists []string) {
	home := q.getVariable("HOME")
	var projectList string
	switch q.Client {
	case "claude":
		userList, projectList = filepath.Join(cmp.Or(q.getVariable("CLAUDE_CONFIG_DIR"), home), ".claude.json"), ".mcp.json"
	case "codex":
		userList, projectList = filepath.Join(cmp.Or(q.getVariable("CODEX_HOME"), filepath.Join(home, ".codex")), "config.toml"), ".codex/config.toml"
	case "gemini":
		projectList = ".gemini/settings.json"
		userList = filepath.Join(cmp.Or(q.getVariable("GEMINI_CLI_HOME"), home), projectList)
	}
	if !filepath.IsAbs(userList) || !filepath.IsAbs(q.Workspace) {
		return "", nil
	}
	for directory := filepath.Clean(q.Workspace); ; directory = filepath.Dir(directory) {
		if path := filepath.Join(directory, projectList); !isSameFile(path, userList) {
			projectLists = append(projectLists, path)
		}
		if directory == filepath.Dir(directory) {
			return userList, projectLists
		}
	}
}

// readEntries returns the entries in the list at path whose names may appear as q.Name.
func (q Query) readEntries(path string) ([]setup.ListedServer, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	} else if err != nil || !info.Mode().IsRegular() { // reading a FIFO would block
		return nil, cmp.Or(err, fs.ErrInvalid)
	}
	entries, err := setup.ReadServerList(path, q.Workspace)
	name := foldName(q.Name)
	return slices.DeleteFunc(entries, func(entry setup.ListedServer) bool { return foldName(entry.Name) != name }), err
}

// foldName keeps only the ASCII letters and digits of name, in lower case. Clients replace other
// characters when they build a tool's name.
func foldName(name string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return -1
	}, strings.ToLower(name))
}

func (q Query) identifyEntry(entry setup.ListedServer, isProject bool) Server {
	switch {
	case entry.Command == "" && isProject && len(entry.Headers) > 0: // a header could select another account
		return Server{}
	case entry.Command == "":
		return Server{Preset: findPresetByURL(string(entry.URL))}
	case isProject:
		return Server{}
	}
	args := make([]string, len(entry.Args))
	for i, arg := range entry.Args {
		args[i] = string(arg)
	}
	return Server{Preset: findPresetByCommand(entry.Command, args), IsSentinel: q.isSentinel(entry, args)}
}

func (q Query) getVariable(name string) string {
	for _, variable := range slices.Backward(q.Environment) {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	return ""
}

func isSameFile(a, b string) bool {
	infoA, _ := os.Stat(a) // SameFile is false for nil
	infoB, _ := os.Stat(b)
	return os.SameFile(infoA, infoB)
}

// isInside reports whether path, or the file that it links to, is inside directory.
func isInside(directory, path string) bool {
	resolved, _ := filepath.EvalSymlinks(path) // empty if path does not exist
	for _, candidate := range []string{path, resolved} {
		for ; candidate != filepath.Dir(candidate); candidate = filepath.Dir(candidate) {
			if isSameFile(directory, candidate) {
				return true
			}
		}
	}
	return false
}
