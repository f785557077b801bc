package destination

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// systemCredentialPaths contain secrets, or other processes' memory, environment and descriptors.
var systemCredentialPaths = []string{
	"/dev", "/proc", "/run", "/var/run", "/private/var/run",
	"/etc/docker", "/etc/gshadow", "/etc/gshadow-", "/etc/krb5.keytab", "/etc/kubernetes", "/etc/letsencrypt",
	"/etc/networkmanager/system-connections", "/etc/pki/tls/private", "/etc/rancher", "/etc/shadow", "/etc/shadow-",
	"/etc/ssh", "/etc/ssl/private", "/etc/wireguard", "/private/etc/ssh", "/library/keychains",
}

// credentialNames are credential files and directories wherever they are.
var credentialNames = []string{
	".aws", ".azure", ".docker", ".git-credentials", ".gnupg", ".kube", ".netrc", ".npmrc", ".pgpass", ".pypirc", ".ssh",
	".env", ".credentials.json", "id_dsa", "id_ecdsa", "id_ed25519", "id_rsa",
}

// privateHomeDirectories hold programs' settings, like the dot-directories of a home directory.
var privateHomeDirectories = []string{"appdata", "library", "snap"}

// publicHomePaths are the parts of a home directory's dot-entries that hold toolchains, packages,
// shell settings and agents' working files.
var publicHomePaths = []string{
	".bash_profile", ".bashrc", ".editorconfig", ".gitconfig", ".profile", ".tmux.conf", ".vimrc", ".zprofile", ".zshrc",
	".asdf/installs", ".bun/install", ".cache/go-build", ".cache/pypoetry/virtualenvs", ".cache/uv", ".cargo/git", ".cargo/registry",
	".config/nvim", ".gradle/caches", ".local/bin", ".local/lib", ".local/share/mise/installs", ".local/share/pnpm",
	".local/share/uv/python", ".local/share/uv/tools", ".local/share/virtualenvs", ".m2/repository", ".nuget/packages", ".nvm/versions",
	".pub-cache/hosted", ".pyenv/versions", ".rbenv/versions", ".rustup/toolchains", ".sdkman/candidates", ".virtualenvs",
	".agents/skills", ".claude/agents", ".claude/claude.md", ".claude/commands", ".claude/plans", ".claude/plugins", ".claude/projects",
	".claude/rules", ".claude/skills", ".codex/agents.md", ".codex/skills", ".gemini/gemini.md", ".gemini/skills", ".gemini/tmp",
}

// CredentialLocations identifies the paths that may hold the user's credentials. Any program may keep
// a token in its dot-directory, so each dot-entry of a home directory counts unless it is in
// publicHomePaths.
type CredentialLocations struct {
	homes  []string // case-folded, like exempt
	exempt []string
}

// NewCredentialLocations returns the credential locations outside the exempt directories.
func NewCredentialLocations(disk *Disk, exempt []string) CredentialLocations {
	listVariants := func(directories ...string) (variants []string) {
		for _, directory := range directories {
			variants = append(variants, foldCase(directory))
			if resolved, ok := disk.Resolve(directory); ok {
				variants = append(variants, foldCase(resolved))
			}
		}
		return variants
	}
	locations := CredentialLocations{homes: []string{"/root"}, exempt: listVariants(exempt...)}
	if home, err := os.UserHomeDir(); err == nil {
		locations.homes = append(locations.homes, listVariants(filepath.ToSlash(filepath.Clean(home)))...)
	}
	return locations
}

func isUnderAny(name string, directories []string) bool {
	return slices.ContainsFunc(directories, func(directory string) bool { return IsUnder(name, directory) })
}

// Includes reports whether the absolute path cleaned is in a credential location.
func (l CredentialLocations) Includes(cleaned string) bool {
	name := foldCase(cleaned)
	if isUnderAny(name, l.exempt) {
		return false
	}
	if isUnderAny(name, systemCredentialPaths) {
		return true
	}
	if slices.ContainsFunc(strings.Split(name, "/"), func(component string) bool { return slices.Contains(credentialNames, component) }) {
		return true
	}
	return slices.ContainsFunc(l.listHomes(name), func(home string) bool {
		rest, isUnder := cutDirectoryPrefix(name, home)
		rest = strings.TrimPrefix(rest, "/")
		isPrivate := strings.HasPrefix(rest, ".") || isUnderAny(rest, privateHomeDirectories)
		return isUnder && isPrivate && !isUnderAny(rest, publicHomePaths)
	})
}

// HasDescendantOf reports whether a recursive search of cleaned could reach a credential location.
func (l CredentialLocations) HasDescendantOf(cleaned string) bool {
	name := foldCase(cleaned)
	return mayContainAny(name, systemCredentialPaths) || mayContainAny(name, l.listHomes(name))
}

// listHomes returns the user's home directory, and the other user's home directory that name may be in.
func (l CredentialLocations) listHomes(name string) []string {
	homes := slices.Clone(l.homes)
	for _, parent := range []string{"/home", "/users"} {
		if rest, isUnder := cutDirectoryPrefix(name, parent); isUnder {
			user, _, _ := strings.Cut(strings.TrimPrefix(rest, "/"), "/")
			homes = append(homes, path.Join(parent, user))
		}
	}
	return homes
}
