package config

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/lazyregexp"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// systemPathVariables lists the standard environment variables whose directories a tool server does not
// expose.
var systemPathVariables = []string{
	"PATH", "PYTHONPATH", "NODE_PATH", "HOME", "PWD", "TMPDIR", "TMP", "TEMP",
	"USERPROFILE", "APPDATA", "LOCALAPPDATA", "XDG_STATE_HOME",
}

// checkExposure reports an error if server's cwd, args or env names a directory that contains the data
// directory.
func (c *Config) checkExposure(l *loader, server toolserver.Config) {
	visitServerPaths(server, func(location string, paths []string) {
		if index := slices.IndexFunc(paths, c.ExposesDataDir); index >= 0 {
			l.errorf("the server %q is given %s in %s, which contains Sentinel's data directory, so an agent could read the admin token; "+
				"give the server a subdirectory, or set SENTINEL_DATA_DIR to a path outside that directory", server.Name, paths[index], location)
		}
	})
}

// ListServerPaths returns the absolute paths that server's cwd, args or env may name.
func ListServerPaths(server toolserver.Config) (all []string) {
	visitServerPaths(server, func(_ string, paths []string) { all = append(all, paths...) })
	return all
}

// visitServerPaths calls visit for server's cwd, each argument and each variable, with the absolute paths
// that it may name.
func visitServerPaths(server toolserver.Config, visit func(location string, paths []string)) {
	visitText := func(location, settingName, text string) {
		var paths []string
		for _, path := range extractPaths(text) {
			if path != "" && (path != "/" || !isURLPathSetting(settingName)) {
				paths = append(paths, resolvePath(server.Dir, path))
			}
		}
		visit(location, paths)
	}
	if server.Cwd != "" {
		visitText("cwd", "", ".")
	}
	for i, argument := range server.Args {
		visitText("its arguments", findOptionName(server.Args, i), string(argument))
	}
	for _, name := range slices.Sorted(maps.Keys(server.Env)) {
		if !slices.Contains(systemPathVariables, strings.ToUpper(name)) {
			visitText("env."+name, name, string(server.Env[name]))
		}
	}
}

// These patterns match complete words of an underscore-separated name.
var (
	urlSettingWords = lazyregexp.New(`(^|_)((BASE)?UR[LI]|HTTPS?|API|WEB|SSE|WS|ENDPOINT|ROUTE|PREFIX|HREF|V_?HOST|VIRTUAL_HOST|COOKIE|` +
		`(BASE|CONTEXT|PUBLIC|MCP|REQUEST|HEALTH|CALLBACK|REDIRECT|PROXY|SECRETS?)_?PATH|SCRIPT_NAME|NAMESPACE|SEPARATOR|DELIMITER)(_|$)`)
	filesystemSettingWords = lazyregexp.New(`(^|_)(DIRS?|DIRECTORY|DIRECTORIES|FOLDERS?|FILES?|FS|FILESYSTEM|WORKSPACE|VAULT|STORAGE|ALLOWED)(_|$)`)
)

// isURLPathSetting reports whether name, a variable or option name, indicates that the value "/" is a
// URL path or another non-filesystem value, and not the root directory.
func isURLPathSetting(name string) bool {
	name = strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
	return urlSettingWords.MatchString(name) && !filesystemSettingWords.MatchString(name)
}

// findOptionName returns the name part of args[index] if that argument has the form name=value, or
// else args[index-1] if that is an option, or else "".
func findOptionName(args []strictdecode.Scalar, index int) string {
	if name, _, found := strings.Cut(string(args[index]), "="); found {
		return name
	}
	if index > 0 && strings.HasPrefix(string(args[index-1]), "-") && !strings.Contains(string(args[index-1]), "=") {
		return string(args[index-1])
	}
	return ""
}

// extractPaths returns the candidate paths in text: text itself, the value after "=", and each list
// element.
func extractPaths(text string) []string {
	separators := ",;=" + string(os.PathListSeparator)
	if strings.Contains(text, `["`) { // outside JSON, as in a script, a quoted "/" is rarely a directory
		separators += `"`
	}
	_, value, _ := strings.Cut(text, "=")
	paths := []string{text, value}
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		// The slashes after the scheme in redis://:password@host are not the root directory.
		if part = strings.TrimSpace(part); strings.Trim(part, "/") != "" || part == "/" {
			paths = append(paths, part)
		}
	}
	return paths
}

// ExposesDataDir reports whether directory contains the data directory, after resolving symbolic links. The
// data directory need not exist.
func (c *Config) ExposesDataDir(directory string) bool { return ContainsPath(directory, c.DataDir) }

// ContainsPath reports whether directory is path or an ancestor of it, after resolving symbolic links.
// path need not exist.
func ContainsPath(directory, path string) bool {
	if relative, err := filepath.Rel(directory, path); err == nil && filepath.IsAbs(directory) && filepath.IsLocal(relative) {
		return true // creating path creates directory too
	}
	directoryInfo, err := os.Stat(directory)
	for ; err == nil; path = filepath.Dir(path) {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			path = resolved
		}
		if info, err := os.Stat(path); err == nil && os.SameFile(directoryInfo, info) {
			return true
		}
		if path == filepath.Dir(path) {
			break
		}
	}
	return false
}
