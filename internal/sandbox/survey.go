//go:build linux || darwin

package sandbox

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/sandbox/protect"
)

const (
	// surveyLifetime is how long a conversation reuses a survey, which takes longer than the
	// rest of the sandbox's setup.
	surveyLifetime = time.Minute
	// Credential files are searched for down to these depths.
	configurationSearchDepth = 6
	toolchainSearchDepth     = 5
	gitConfigTimeout         = 5 * time.Second
)

// copiedGitVariables are the global Git variables that a confined command needs in order to commit.
var copiedGitVariables = []string{
	"user.name", "user.email", "author.name", "author.email", "committer.name", "committer.email", "init.defaultbranch",
	"core.autocrlf", "core.eol", "pull.rebase", "pull.ff", "merge.conflictstyle", "safe.directory",
}

// unsearchedDirectories hold a toolchain's code, and are large.
var unsearchedDirectories = []string{
	".git", "alternatives", "bin", "certs", "doc", "include", "lib", "node_modules", "pkg", "pkgs", "plugins", "share", "shims", "src", "test",
}

// survey holds what was found by searching the machine.
type survey struct {
	Time       time.Time
	Toolchains []string
	// Secrets are the files and directories to hide, and Settings the files to filter.
	Secrets, Settings []string
	// GitConfig is the content of the sandbox's ~/.gitconfig.
	GitConfig string
	// GitIdentity has the user's name and address as environment variables, for a sandbox that cannot replace a file.
	GitIdentity []string
	HooksPath   string
}

func (s Spec) getSurveyPath() string { return filepath.Join(s.StateDirectory, "survey") }

func loadSurvey(spec Spec, toolchains []string) survey {
	var result survey
	file := spec.getSurveyPath()
	if protect.ReadGob(file, &result) == nil && time.Since(result.Time).Abs() < surveyLifetime && slices.Equal(result.Toolchains, toolchains) {
		return result
	}
	result = survey{Time: time.Now(), Toolchains: toolchains}
	for _, directory := range []string{"/etc", "/usr/etc", "/usr/local/etc"} {
		result.findSecrets(resolvePath(directory), configurationSearchDepth, true)
	}
	result.findSecrets(resolvePath("/opt"), toolchainSearchDepth, true)
	for _, directory := range toolchains {
		result.findSecrets(resolvePath(directory), toolchainSearchDepth, false)
	}
	result.readGitConfig(spec)
	_ = protect.WriteGob(file, result) // without the file, the next command searches again
	return result
}

// findSecrets searches directory. In a system directory, a file that not everyone may read is a secret.
func (s *survey) findSecrets(directory string, depth int, isSystem bool) {
	entries, _ := os.ReadDir(directory) // the command cannot list it either
	for _, entry := range entries {
		path, name := filepath.Join(directory, entry.Name()), entry.Name()
		switch {
		case entry.Type() == fs.ModeSymlink:
		case slices.Contains(credentialFiles, name) || (isSystem && isPrivate(entry, path)):
			s.Secrets = append(s.Secrets, path)
		case entry.Type().IsRegular() && slices.Contains(settingsFiles, name):
			s.Settings = append(s.Settings, path)
		case entry.IsDir() && depth > 1 && !slices.Contains(unsearchedDirectories, name):
			s.findSecrets(path, depth-1, isSystem)
		}
	}
}

// isPrivate reports whether this user can read a file that others cannot.
func isPrivate(entry fs.DirEntry, path string) bool {
	info, err := entry.Info()
	if err != nil || info.Mode()&0o004 != 0 {
		return false
	}
	return unix.Access(path, unix.R_OK) == nil || (info.IsDir() && unix.Access(path, unix.X_OK) == nil)
}

func (s *survey) readGitConfig(spec Spec) {
	git, err := findSystemProgram("git", spec)
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), gitConfigTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, git, "config", "--list", "--null", "--show-scope")
	command.Dir = spec.Workspace // for conditional includes
	command.Env = []string{"HOME=" + spec.Home, "XDG_CONFIG_HOME=" + getVariable(spec.Env, "XDG_CONFIG_HOME")}
	if file := getVariable(spec.Env, "GIT_CONFIG_GLOBAL"); file != "" {
		command.Env = append(command.Env, "GIT_CONFIG_GLOBAL="+file)
	}
	output, _ := command.Output() // Git reports an invalid configuration when the command uses it
	for fields := strings.Split(string(output), "\x00"); len(fields) >= 2; fields = fields[2:] {
		key, value, _ := strings.Cut(fields[1], "\n")
		section, name, _ := strings.Cut(key, ".")
		switch {
		case fields[0] != "global" && fields[0] != "system":
		case key == "core.hookspath":
			s.HooksPath = value
		case slices.Contains(copiedGitVariables, key):
			s.GitConfig += fmt.Sprintf("[%s]\n\t%s = %s\n", section, name, strconv.QuoteToGraphic(value))
			if section == "user" {
				suffix := strings.ToUpper(name) + "=" + value
				s.GitIdentity = append(s.GitIdentity, "GIT_AUTHOR_"+suffix, "GIT_COMMITTER_"+suffix)
			}
		}
	}
}

// findSystemProgram returns the path of a program that runs unconfined. It ignores PATH, which
// may lead to files that a confined command wrote.
func findSystemProgram(name string, spec Spec) (string, error) {
	for _, directory := range programDirectories {
		path := resolvePath(filepath.Join(directory, name))
		if unix.Access(path, unix.X_OK) == nil && !isUnderAny(path, spec.listWritablePaths()) {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not in %s", name, strings.Join(programDirectories, ", "))
}

// listToolchains returns the directories of the user's toolchains that exist.
func listToolchains(spec Spec, excluded []string) (toolchains []string) {
	candidates := joinAll(spec.Home, homeToolchains)
	for _, name := range slices.Concat(toolchainVariables, []string{"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}) {
		candidates = append(candidates, getVariable(spec.Env, name))
	}
	for _, directory := range filepath.SplitList(getVariable(slices.Concat(spec.Env, spec.ExtraEnv), "PATH")) {
		parent, name := filepath.Split(filepath.Clean(directory))
		if !strings.HasSuffix(name, "bin") && name != "shims" && isUnderAny(resolvePath(directory), []string{spec.Home}) {
			continue // it may hold more than programs
		}
		candidates = append(candidates, directory)
		if name == ".bin" || (resolvePath(parent) != filepath.Join(spec.Home, ".local") && slices.ContainsFunc(joinAll(parent, toolchainMarkers), pathExists)) {
			candidates = append(candidates, parent)
		}
	}
	for _, path := range candidates {
		if path = filepath.Clean(path); isExposable(spec, path, excluded) && !isUnderAny(path, systemDirectories) {
			toolchains = append(toolchains, path)
		}
	}
	return removeNested(toolchains)
}

// isExposable reports whether path, which came from the environment, may be made readable. A path
// through a writable directory may not, since a command could have turned it into a link.
func isExposable(spec Spec, path string, excluded []string) bool {
	if !filepath.IsAbs(path) || !pathExists(path) {
		return false
	}
	for ancestor := path; ancestor != "/"; ancestor = filepath.Dir(ancestor) {
		if isUnderAny(resolvePath(ancestor), excluded) {
			return false
		}
	}
	resolved := resolvePath(path)
	return !destination.IsUnder(spec.Home, resolved) && filepath.Dir(resolved) != "/" &&
		!slices.Contains(joinAll(spec.Home, []string{".cache", ".config", ".local", ".local/share", "Library"}), resolved)
}
