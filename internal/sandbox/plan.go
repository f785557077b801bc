//go:build linux || darwin

package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/sandbox/protect"
)

// plan is a Spec resolved against the filesystem, in terms that every platform shares.
type plan struct {
	Spec
	executable string
	rules      []hostRule
	// readable, writable and hidden have no symbolic links. aliases maps the paths that do
	// to their targets.
	readable, writable, hidden []string
	aliases                    map[string]string
	repository                 protect.Repository
	survey                     survey
}

// resolveSpec returns a plan without the system's directories, the toolchains and the survey.
func resolveSpec(spec Spec) (*plan, error) {
	if spec.Workspace == "" && filepath.IsAbs(spec.StateDirectory) {
		spec.Workspace = spec.getWorkspace()
		_ = os.MkdirAll(spec.Workspace, 0o700) // validate reports a missing workspace
	}
	if err := spec.validate(); err != nil {
		return nil, err
	}
	p := &plan{Spec: spec, aliases: map[string]string{}}
	for _, host := range spec.AllowedHosts {
		rule, err := parseAllowedHost(host)
		if err != nil {
			return nil, err
		}
		p.rules = append(p.rules, rule)
	}
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	p.executable, p.Home, p.Workspace = resolvePath(executable), p.addAlias(spec.Home), p.addAlias(spec.Workspace)
	p.hidden = resolveAll(slices.Concat(spec.HiddenPaths, []string{spec.StateDirectory, spec.CacheDirectory}, ListCredentialPaths(p.Home)))
	if err := p.addConfiguredPaths(); err != nil {
		return nil, err
	}
	p.addRepository()
	return p, nil
}

func newPlan(spec Spec) (*plan, error) {
	p, err := resolveSpec(spec)
	if err != nil {
		return nil, err
	}
	for _, directory := range []string{p.GetTemporaryDirectory(), p.getBuildCache()} {
		if err := os.MkdirAll(directory, 0o700); err != nil {
			return nil, fmt.Errorf("cannot create the sandbox's directories: %w", err)
		}
	}
	toolchains := listToolchains(p.Spec, slices.Concat(p.writable, p.hidden))
	for _, path := range slices.Concat(systemDirectories, toolchains) {
		if pathExists(path) {
			p.readable = append(p.readable, p.addAlias(path))
		}
	}
	p.survey = loadSurvey(p.Spec, toolchains)
	p.hidden = append(p.hidden, slices.DeleteFunc(slices.Clone(p.survey.Secrets), p.isConfigured)...)
	if p.Directory = resolvePath(spec.Directory); !isDirectory(p.Directory) || !isUnderAny(p.Directory, slices.Concat(p.writable, p.readable)) || p.isHidden(p.Directory) {
		p.Directory = p.Workspace
	}
	return p, nil
}

func (p *plan) addAlias(path string) (resolved string) {
	path, resolved = filepath.Clean(path), resolvePath(path)
	if resolved != path {
		p.aliases[path] = resolved
	}
	return resolved
}

// addConfiguredPaths adds the workspace, ReadPaths and WritePaths, as far as they exist.
func (p *plan) addConfiguredPaths() error {
	writable := p.listWritablePaths()
	for _, path := range slices.Concat(p.ReadPaths, p.WritePaths) {
		for parent := filepath.Dir(filepath.Clean(path)); parent != "/"; parent = filepath.Dir(parent) {
			if isUnderAny(resolvePath(parent), writable) && !isUnderAny(resolvePath(path), []string{resolvePath(parent)}) {
				return fmt.Errorf("the sandbox's path %q passes through a symbolic link that a confined command could change; configure its target", path)
			}
		}
		if resolved := p.addAlias(path); pathExists(resolved) && !isUnderAny(resolved, writable) {
			p.readable = append(p.readable, resolved)
		}
	}
	p.writable = removeNested(slices.DeleteFunc(writable, func(path string) bool { return !pathExists(path) }))
	return nil
}

// isConfigured reports whether the user asked for path to be visible.
func (p *plan) isConfigured(path string) bool {
	return isUnderAny(path, p.writable) || slices.Contains(p.ReadPaths, path)
}

// isHidden reports whether path is in a hidden directory, and not in a writable one below that.
func (p *plan) isHidden(path string) bool {
	return slices.ContainsFunc(p.hidden, func(hidden string) bool {
		return destination.IsUnder(path, hidden) && !slices.ContainsFunc(p.writable, func(root string) bool {
			return destination.IsUnder(path, root) && destination.IsUnder(root, hidden)
		})
	})
}

// addRepository lets Git work in a linked worktree, a submodule or a subdirectory of a repository.
func (p *plan) addRepository() {
	repository := protect.FindRepository(p.Workspace)
	if repository.Worktree == "" || destination.IsUnder(p.Home, repository.Worktree) || filepath.Dir(repository.CommonDirectory) == p.Home {
		return
	}
	p.repository = repository
	p.readable = append(p.readable, repository.Worktree)
	p.writable = removeNested(append(p.writable, repository.CommonDirectory))
}

func (p *plan) getScope() protect.Scope {
	return protect.Scope{
		Roots: slices.DeleteFunc(slices.Clone(p.writable), func(path string) bool { return !isDirectory(path) }),
		Paths: slices.Concat(joinAll(p.Home, homeStartupFiles), p.ReadPaths, []string{p.executable}, p.listShadowingPaths(),
			slices.DeleteFunc(slices.Clone(p.HiddenPaths), isDirectory)),
		Unscanned: resolveAll([]string{p.StateDirectory, p.CacheDirectory}),
		Excluded:  slices.DeleteFunc(slices.Clone(p.hidden), func(path string) bool { return !isUnderAny(path, p.writable) }),
		Home:      p.Home, HooksPath: p.survey.HooksPath,
	}
}

// listShadowingPaths returns the paths in writable directories at which a search of PATH would find one
// of clientPrograms, as in an active virtual environment.
func (p *plan) listShadowingPaths() (paths []string) {
	for _, directory := range filepath.SplitList(getVariable(p.Env, "PATH")) {
		if !filepath.IsAbs(directory) {
			directory = filepath.Join(p.Workspace, directory)
		}
		if isUnderAny(directory, p.writable) || isUnderAny(resolvePath(directory), p.writable) {
			paths = append(paths, joinAll(directory, clientPrograms)...)
		}
	}
	return paths
}

// buildEnvironment returns the command's environment, with platformVariables.
func (p *plan) buildEnvironment(platformVariables ...string) []string {
	return slices.Concat([]string{"PATH=/usr/local/bin:/usr/bin:/bin"}, filterEnvironment(p.Env),
		[]string{"HOME=" + p.Home, "PWD=" + p.Directory}, platformVariables, p.ExtraEnv)
}
