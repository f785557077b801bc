package sandbox

import "path/filepath"

// systemDirectories are readable, if they exist.
var systemDirectories = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/snap", "/nix/store", "/gnu/store", "/run/current-system",
	"/home/linuxbrew/.linuxbrew", "/sys/devices/system/cpu", "/sys/fs/cgroup",
	"/System/Library", "/System/Cryptexes", "/Library/Developer", "/Library/Frameworks", "/Library/Java", "/Applications/Xcode.app", "/private/var/select",
}

// programDirectories are where bwrap and git are looked for. Only the administrator can write them.
var programDirectories = []string{"/usr/bin", "/bin", "/usr/local/bin", "/run/current-system/sw/bin"}

// clientPrograms are the programs that a coding agent, its hooks or an approved push may find on PATH and
// run unconfined.
var clientPrograms = []string{
	"bash", "bwrap", "cat", "claude", "codex", "dash", "env", "fish", "gemini", "gh", "git", "grep", "node", "npm", "npx", "pgrep", "powershell", "ps",
	"pwsh", "rg", "sentinel", "sh", "ssh", "tmux", "uname", "which", "xdg-open", "zsh",
}

// toolchainVariables name the directory of a toolchain.
var toolchainVariables = []string{
	"GOROOT", "JAVA_HOME", "NVM_DIR", "PYENV_ROOT", "RBENV_ROOT", "RUSTUP_HOME", "VIRTUAL_ENV", "CONDA_PREFIX", "VOLTA_HOME",
	"ANDROID_HOME", "DOTNET_ROOT", "GEM_HOME", "ASDF_DATA_DIR", "MISE_DATA_DIR", "PNPM_HOME",
}

// toolchainMarkers identify the parent of a bin directory as an installation.
var toolchainMarkers = []string{"conda-meta", "pyvenv.cfg", "lib/node_modules", "pkg/tool", "lib/rustlib", "lib/modules", "lib/ruby", "libexec"}

// The paths below are relative to the home directory.
var (
	homeToolchains = []string{
		".asdf", ".bun/bin", ".cache/ms-playwright", ".cache/node/corepack", ".cargo/bin", ".config/mise/config.toml", ".deno/bin", ".fnm", ".ghcup",
		".goenv", ".local/bin", ".local/lib", ".local/pipx", ".local/share/fnm", ".local/share/gem/ruby", ".local/share/mise", ".local/share/pipx",
		".local/share/uv/python", ".local/share/uv/tools", ".nix-profile", ".nodenv", ".nvm", ".opam", ".pyenv", ".rbenv", ".rustup", ".rvm",
		".sdkman/candidates", ".tool-versions", ".volta", "go/bin", "sdk",
	}
	// homeCredentials stay hidden inside a readable directory.
	homeCredentials = []string{
		".aws", ".azure", ".cargo/credentials", ".cargo/credentials.toml", ".claude", ".claude.json", ".codex", ".config/gcloud", ".config/gh",
		".config/git/credentials", ".docker", ".gemini", ".git-credentials", ".gnupg", ".kube", ".local/share/keyrings", ".netrc", ".npmrc",
		".password-store", ".pgpass", ".pypirc", ".ssh", "Library/Keychains",
	}
	// homeSettings are copied without their credentials, so that package managers use the same registries.
	homeSettings = []string{".npmrc", ".config/pip/pip.conf", ".pip/pip.conf", ".config/go/env", ".cargo/config.toml", ".config/uv/uv.toml", ".config/git/ignore"}
	// homeStartupFiles are protected if they are links into the workspace, as in a repository of dot-files.
	homeStartupFiles = []string{
		".bash_profile", ".bashrc", ".claude/settings.json", ".codex/config.toml", ".codex/hooks.json", ".config/fish", ".config/git", ".config/nvim",
		".gemini/settings.json", ".gitconfig", ".profile", ".ssh/config", ".vimrc", ".zprofile", ".zshenv", ".zshrc",
	}
	// scratchDirectories are writable, and discarded after each command.
	scratchDirectories = []string{".bun", ".cache", ".cargo", ".config", ".dotnet", ".gradle", ".local", ".m2", ".npm", ".nuget", ".yarn", "go"}
	// buildCaches start empty, and last as long as Spec.CacheDirectory.
	buildCaches = []string{
		".bun/install", ".cache/ccache", ".cache/deno", ".cache/go-build", ".cache/golangci-lint", ".cache/node-gyp", ".cache/pnpm", ".cache/pypoetry",
		".cache/uv", ".cache/yarn", ".gradle/wrapper", ".local/share/pnpm", ".npm/_npx", ".yarn/berry", "go/pkg/sumdb",
	}
)

const goModuleCache = "go/pkg/mod"

// downloadCaches show what the user has downloaded, below what confined commands add.
var downloadCaches = []struct {
	path string
	// The first variable that is set, joined with its suffix, replaces path as the user's cache.
	overrides [][2]string
}{
	{goModuleCache, [][2]string{{"GOMODCACHE", ""}, {"GOPATH", "pkg/mod"}}},
	{".npm/_cacache", [][2]string{{"npm_config_cache", "_cacache"}, {"NPM_CONFIG_CACHE", "_cacache"}}},
	{".cache/pip", [][2]string{{"PIP_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "pip"}}},
	{".cargo/registry", [][2]string{{"CARGO_HOME", "registry"}}},
	{".cargo/git", [][2]string{{"CARGO_HOME", "git"}}},
	{".m2/repository", nil},
	{".gradle/caches", nil},
	{".nuget/packages", nil},
}

// credentialFiles are hidden wherever a system directory or a toolchain has them.
var credentialFiles = []string{
	".condarc", ".env", ".git-credentials", ".netrc", ".npmrc", ".pypirc", ".ssh", "auth.conf", "auth.conf.d", "auth.json", "auth.toml", "credentials",
	"credentials.json", "credentials.toml", "id_ecdsa", "id_ed25519", "id_rsa", "krb5.keytab", "netrc",
}

// settingsFiles are replaced by a filtered copy wherever a system directory or a toolchain has them.
var settingsFiles = []string{"environment", "gitconfig", "npmrc", "pip.conf", "wgetrc"}

// ListCredentialPaths returns the files and directories in home that the sandbox always hides.
func ListCredentialPaths(home string) []string { return joinAll(home, homeCredentials) }

func joinAll(directory string, names []string) (paths []string) {
	for _, name := range names {
		paths = append(paths, filepath.Join(directory, name))
	}
	return paths
}
