//go:build unix

package protect

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
)

const (
	// maxDirectoryLength leaves room for one more name below PATH_MAX. A deeper directory cannot
	// be scanned, so it counts as one protected file.
	maxDirectoryLength = unix.PathMax - 260
	// maxLinkCount is the kernel's limit on the symbolic links in one path.
	maxLinkCount = 40
	// agentWorktreesSuffix ends the path of the directory that holds Claude Code's working trees. It is
	// read-only, but only the links of its protected files extend the protection to other paths.
	agentWorktreesSuffix = "/.claude/worktrees"
)

// generatedDirectories are replaced by package managers and builds, so nothing in them is made
// read-only. Packages ship the settings of their authors' tools, which nothing obeys there.
var generatedDirectories = []string{"node_modules", "site-packages", ".next", ".nuxt", ".terraform", ".tox", ".venv"}

// The base names of the directories that a command can write, but that are not scanned.
const (
	TemporaryName  = "tmp"
	BuildCacheName = "build"
	LayersName     = "layers"
)

var unscannedNames = []string{TemporaryName, BuildCacheName, LayersName}

// Scope names what to protect. Its paths contain no symbolic links, except those in Paths.
type Scope struct {
	// Roots are the writable directories.
	Roots []string
	// Paths are protected whatever their names, as far as they lead into Roots.
	Paths []string
	// Unscanned directories contain those that a command can write outside Roots. A new link into
	// one is quarantined, since it could make protected files appear in the workspace.
	Unscanned []string
	// Excluded directories are invisible to the command.
	Excluded []string
	Home     string
	// HooksPath is core.hooksPath in the user's global Git configuration.
	HooksPath string

	// skipsGenerated omits generatedDirectories, which hold no read-only file and refer to none.
	skipsGenerated bool
}

// FileState identifies one version of a file.
type FileState struct {
	Inode      uint64
	ChangeTime int64
	// LinkTarget is set for a symbolic link.
	LinkTarget string
}

// Snapshot records the protected files at one time.
type Snapshot struct {
	Scope Scope
	Time  time.Time
	// ReadOnly maps the paths that the sandbox must make read-only to their inodes.
	ReadOnly map[string]uint64
	// Files holds the protected files that are not directories. It may omit those in a read-only directory.
	Files map[string]FileState
	// Links are the symbolic links to restore, since a mount cannot protect a link.
	Links []string
	// Referenced are the paths that Git's configuration or a protected link refers to.
	Referenced []string
	// GitConfigs holds the content of each repository's configuration file.
	GitConfigs map[string][]byte
	// Watched are the paths that a [Watcher] polls.
	Watched []string
}

type scanner struct {
	*Snapshot
	index *Index
	// baseline is set in a scan for changes, which skips its read-only directories.
	baseline       *Snapshot
	gitDirectories map[string]bool
	linkedInodes   map[uint64]bool // read-only files that have other hard links
	// referencedTargets are the resolved forms of Referenced, including those that do not exist.
	referencedTargets map[string]bool
	err               error
}

// TakeSnapshot finds the protected files in scope.
func TakeSnapshot(scope Scope, index *Index) (*Snapshot, error) {
	s := scanScope(scope, index)
	for path := range s.ReadOnly {
		if s.isWithinReadOnly(filepath.Dir(path)) {
			delete(s.ReadOnly, path)
		}
	}
	maps.DeleteFunc(s.Files, func(path string, state FileState) bool {
		_, isConfig := s.GitConfigs[path]
		return !isConfig && state.LinkTarget == "" && s.isWithinReadOnly(filepath.Dir(path))
	})
	s.Watched = s.listWatchedPaths()
	return s.Snapshot, s.err
}

// scanScope finds the files that are protected because of their names, or because of a reference to them.
func scanScope(scope Scope, index *Index) *scanner {
	s := scanNames(scope, index, nil)
	s.Referenced = append(s.Referenced, scope.Paths...)
	s.addReferencedPaths()
	s.addHardLinks()
	return s
}

// scanNames finds the files that are protected because of their names. baseline may be nil.
func scanNames(scope Scope, index *Index, baseline *Snapshot) *scanner {
	index.removeChangedListings()
	s := &scanner{
		Snapshot: &Snapshot{
			Scope: scope, Time: time.Now(),
			ReadOnly: map[string]uint64{}, Files: map[string]FileState{}, GitConfigs: map[string][]byte{},
		},
		index: index, baseline: baseline, gitDirectories: map[string]bool{}, linkedInodes: map[uint64]bool{}, referencedTargets: map[string]bool{},
	}
	for _, root := range scope.Roots {
		s.scanDirectory(root, false)
	}
	return s
}

// addReferencedPaths protects s.Referenced, which grows with each link that it finds.
func (s *scanner) addReferencedPaths() {
	visited := map[string]bool{}
	for i := 0; i < len(s.Referenced); i++ { //nolint:intrange // the loop appends to s.Referenced
		if path := s.Referenced[i]; !visited[path] {
			visited[path] = true
			s.addResolvedPath(path)
		}
	}
}

// recordError ignores the errors of a path that has vanished or belongs to another user.
func (s *scanner) recordError(path string, err error) {
	if s.err == nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, unix.ENOTDIR) {
		s.err = fmt.Errorf("cannot scan %q for protected files: %w", path, err)
	}
}

func (s *scanner) scanDirectory(directory string, isGenerated bool) {
	if slices.Contains(s.Scope.Excluded, directory) || (isGenerated && s.Scope.skipsGenerated) {
		return
	}
	if len(directory) > maxDirectoryLength {
		s.addTree(directory, false)
		return
	}
	entries, err := s.index.listDirectory(directory)
	if err != nil {
		s.recordError(directory, err)
		return
	}
	isGit := isGitDirectory(directory, entries)
	if isGit {
		s.addGitDirectory(directory, entries, isGenerated)
	}
	isProtected := func(name string) bool {
		return destination.IsAgentConfiguration(name) || (!isGenerated && destination.IsToolConfiguration(name))
	}
	for _, name := range entries.Files {
		if isProtected(name) || strings.EqualFold(name, ".git") {
			s.addProtected(directory+"/"+name, isGenerated)
		}
	}
	for _, name := range entries.Links {
		target, _ := filepath.EvalSymlinks(directory + "/" + name) // empty for a dangling link
		if slices.ContainsFunc(s.Scope.Unscanned, func(unscanned string) bool { return destination.IsUnder(target, unscanned) }) {
			s.addTree(directory+"/"+name, false)
		}
	}
	for _, name := range entries.Directories {
		switch path := directory + "/" + name; {
		case isGit && isInsideDotGit(directory) && slices.Contains(gitDataDirectories, name):
		case name == ".env": // a Python virtual environment
			s.scanDirectory(path, true)
		case isProtected(name):
			s.addProtected(path, isGenerated)
		default:
			s.scanDirectory(path, isGenerated || slices.Contains(generatedDirectories, name))
		}
	}
}

func (s *scanner) addProtected(path string, isGenerated bool) {
	if status, exists := s.addTree(path, !isGenerated); exists && !isGenerated {
		if status.Mode&unix.S_IFMT == unix.S_IFLNK {
			s.Links = append(s.Links, path)
		} else {
			s.ReadOnly[path] = status.Ino
		}
	}
}

// addTree records path, or the files below it.
func (s *scanner) addTree(path string, isReadOnly bool) (status unix.Stat_t, exists bool) {
	if err := unix.Lstat(path, &status); err != nil {
		s.recordError(path, err)
		return status, false
	}
	state := FileState{Inode: status.Ino, ChangeTime: status.Ctim.Nano()}
	switch kind := status.Mode & unix.S_IFMT; {
	case kind == unix.S_IFDIR && len(path) <= maxDirectoryLength:
		s.addChildren(path, isReadOnly)
		return status, true
	case kind == unix.S_IFLNK:
		state.LinkTarget, _ = os.Readlink(path) // a link that has vanished refers to nothing
		if isReadOnly && state.LinkTarget != "" {
			s.Referenced = append(s.Referenced, joinUncleaned(filepath.Dir(path), state.LinkTarget))
		}
	case kind == unix.S_IFREG && isReadOnly && status.Nlink > 1:
		s.linkedInodes[status.Ino] = true
	}
	s.Files[path] = state
	return status, true
}

func (s *scanner) addChildren(directory string, isReadOnly bool) {
	if s.baseline != nil && s.baseline.isWithinReadOnly(directory) {
		return
	}
	if s.baseline == nil && isReadOnly && strings.HasSuffix(directory, agentWorktreesSuffix) {
		s.scanDirectory(directory, false)
		return
	}
	entries, err := readDirectory(directory)
	if err != nil {
		s.recordError(directory, err)
	}
	for _, entry := range entries {
		s.addTree(directory+"/"+entry.Name(), isReadOnly)
	}
}

// joinUncleaned resolves path against directory. It keeps "..", whose meaning depends on links.
func joinUncleaned(directory, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return directory + "/" + path
}

// addResolvedPath protects the file that path leads to, and each link on the way, inside the roots.
func (s *scanner) addResolvedPath(path string) {
	resolved, remaining := "/", strings.Split(path, "/")
	for linkCount := 0; len(remaining) > 0 && linkCount <= maxLinkCount; {
		next := filepath.Join(resolved, remaining[0])
		remaining = remaining[1:]
		target, err := os.Readlink(next)
		if err != nil {
			resolved = next
			continue
		}
		if _, isKnown := s.Files[next]; !isKnown && s.isInsideRoots(next) {
			s.Files[next] = FileState{LinkTarget: target}
			s.Links = append(s.Links, next)
		}
		if filepath.IsAbs(target) {
			resolved = "/"
		}
		remaining = append(strings.Split(target, "/"), remaining...)
		linkCount++
	}
	if s.isInsideRoots(resolved) {
		s.referencedTargets[resolved] = true
		s.addProtected(resolved, false)
	}
}

func (s *Snapshot) isInsideRoots(path string) bool {
	return slices.ContainsFunc(s.Scope.Roots, func(root string) bool { return path != root && destination.IsUnder(path, root) })
}

// addHardLinks protects the other names of the read-only files.
func (s *scanner) addHardLinks() {
	if len(s.linkedInodes) == 0 {
		return
	}
	for _, root := range s.Scope.Roots {
		_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error { // scanNames has reported the errors
			var status unix.Stat_t
			if unix.Lstat(path, &status) == nil && status.Mode&unix.S_IFMT == unix.S_IFREG && s.linkedInodes[status.Ino] {
				s.ReadOnly[path] = status.Ino
			}
			return nil
		})
	}
}

// isWithinReadOnly reports whether a read-only path is path or contains it.
func (s *Snapshot) isWithinReadOnly(path string) bool {
	for ; path != "/"; path = filepath.Dir(path) {
		if _, found := s.ReadOnly[path]; found {
			return true
		}
	}
	return false
}

// RetainInodes keeps the read-only paths open until release, so that a replacement cannot reuse
// an inode number and escape [Snapshot.FindReplacedPath].
func (s *Snapshot) RetainInodes() (release func()) {
	var files []*os.File
	for path := range s.ReadOnly {
		if file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0); err == nil {
			files = append(files, file)
		}
	}
	return func() {
		for _, file := range files {
			_ = file.Close() // nothing was written
		}
	}
}

// FindReplacedPath returns a read-only path that was replaced or removed from outside the sandbox,
// which detaches its mount. It ignores Git's configuration files, which editors often rewrite and
// which [Quarantine.Enforce] compares instead.
func (s *Snapshot) FindReplacedPath() (path string, found bool) {
	for path, inode := range s.ReadOnly {
		var status unix.Stat_t
		if _, isConfig := s.GitConfigs[path]; !isConfig && (unix.Lstat(path, &status) != nil || status.Ino != inode) {
			return path, true
		}
	}
	return "", false
}
