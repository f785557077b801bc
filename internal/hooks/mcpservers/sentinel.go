package mcpservers

import (
	"cmp"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/sentinel/sentinel/internal/cli/setup"
	"github.com/sentinel/sentinel/internal/config"
)

// isSentinel reports whether entry starts this executable as `sentinel stdio`, on the store of
// q.Config. A gateway on another store could not find the conversation's run.
func (q Query) isSentinel(entry setup.ListedServer, args []string) bool {
	if !slices.Contains(args, "stdio") || !q.isThisExecutable(entry) {
		return false
	}
	sources, ok := parseStdioArguments(args)
	if !ok {
		return false
	}
	sources.Environ = q.buildServerEnvironment(entry)
	server := Query{Environment: sources.Environ}
	// config.Load finds the default directories by this process's variables.
	isDefaultShared := func(name string) bool {
		defaultValue := getDefaultDirectory(name)
		return cmp.Or(server.getVariable(name), defaultValue) == cmp.Or(os.Getenv(name), defaultValue) && server.getVariable("HOME") == os.Getenv("HOME")
	}
	loaded, err := config.Load(sources)
	switch {
	case err != nil, sources.File == "" && !isDefaultShared("XDG_CONFIG_HOME"), q.exposesSourceFile(loaded):
		return false
	case loaded.Postgres != nil || q.Config.Postgres != nil:
		return loaded.DatabaseURL == q.Config.DatabaseURL
	}
	isDefaultDataDir := sources.Flags["data-dir"] == "" && loaded.DataDir == config.DefaultDataDir()
	return isSameFile(loaded.DataDir, q.Config.DataDir) && (!isDefaultDataDir || isDefaultShared("XDG_STATE_HOME"))
}

// exposesSourceFile reports whether the agent could edit the configuration or a policy of gateway. The
// hook protects only its own files.
func (q Query) exposesSourceFile(gateway *config.Config) bool {
	return slices.ContainsFunc(gateway.ListSourcePaths(), func(path string) bool {
		return isInside(q.Workspace, path) && !slices.Contains(q.Config.ListSourcePaths(), path)
	})
}

// getDefaultDirectory returns the directory that applies if the XDG variable name is unset. An installed
// hook always has the variable, while Codex does not pass it to a server.
func getDefaultDirectory(name string) string {
	switch home := os.Getenv("HOME"); {
	case runtime.GOOS == "darwin":
		return filepath.Join(home, "Library", "Application Support")
	case name == "XDG_CONFIG_HOME":
		return filepath.Join(home, ".config")
	default:
		return filepath.Join(home, ".local", "state")
	}
}

func (q Query) isThisExecutable(entry setup.ListedServer) bool {
	executable, _ := os.Executable() // on error, isSameFile returns false
	if filepath.Base(entry.Command) != entry.Command {
		return filepath.IsAbs(entry.Command) && !isInside(q.Workspace, entry.Command) && isSameFile(entry.Command, executable)
	}
	server := Query{Environment: q.buildServerEnvironment(entry)}
	for _, directory := range filepath.SplitList(server.getVariable("PATH")) {
		if !filepath.IsAbs(directory) || isInside(q.Workspace, directory) {
			return false
		} else if path, err := exec.LookPath(filepath.Join(directory, entry.Command)); err == nil {
			return isSameFile(path, executable)
		}
	}
	return false
}

// parseStdioArguments returns the configuration sources of `sentinel args`. ok is false for another
// subcommand, and for a path that depends on the server's working directory or on a variable.
func parseStdioArguments(args []string) (sources config.Sources, ok bool) {
	flags := pflag.NewFlagSet("sentinel", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	file, dataDir := flags.StringP("config", "c", "", ""), flags.String("data-dir", "", "")
	if flags.Parse(args) != nil || flags.Arg(0) != "stdio" || flags.ArgsLenAtDash() == 0 {
		return sources, false
	}
	sources = config.Sources{File: *file, Desktop: true, Flags: map[string]string{}}
	if *dataDir != "" {
		sources.Flags["data-dir"] = *dataDir
	}
	isAmbiguous := func(path string) bool { return path != "" && !filepath.IsAbs(path) || strings.Contains(path, "$") }
	return sources, !isAmbiguous(*file) && !isAmbiguous(*dataDir)
}

// buildServerEnvironment returns the variables that the client passes to entry. Codex passes only a
// few of its own, and those in env_vars.
func (q Query) buildServerEnvironment(entry setup.ListedServer) []string {
	environment := slices.DeleteFunc(slices.Clone(q.Environment), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return q.Client == "codex" && name != "HOME" && name != "PATH" && !slices.Contains(entry.ForwardedVariables, name)
	})
	for name, value := range entry.Env {
		environment = append(environment, name+"="+os.Expand(string(value), q.getVariable))
	}
	return environment
}
