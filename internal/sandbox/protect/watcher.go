//go:build unix

package protect

import (
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// gitControlNames are the entries of a Git directory that can make `git status` run a program.
var gitControlNames = []string{"commondir", "config", "config.worktree", "hooks"}

// listWatchedPaths returns the paths that Git or a search of PATH would obey, and that no mount may protect:
// those that do not exist, and Git's configuration files, whose replacement detaches their mounts.
func (s *scanner) listWatchedPaths() []string {
	candidates := slices.Collect(maps.Keys(s.referencedTargets))
	for directory := range s.gitDirectories {
		for _, name := range gitControlNames {
			candidates = append(candidates, directory+"/"+name)
		}
	}
	return slices.DeleteFunc(candidates, func(path string) bool {
		_, isConfig := s.GitConfigs[path]
		_, err := os.Lstat(path)
		return !isConfig && (err == nil || s.isWithinReadOnly(path))
	})
}

// Watcher detects changes of the [Snapshot.Watched] paths, with one lstat each.
type Watcher struct{ states map[string]FileState }

// NewWatcher returns a watcher that starts from the state in baseline.
func NewWatcher(baseline *Snapshot) Watcher {
	states := map[string]FileState{}
	for _, path := range baseline.Watched {
		states[path] = FileState{Inode: baseline.Files[path].Inode, ChangeTime: baseline.Files[path].ChangeTime}
	}
	return Watcher{states}
}

// DetectChange reports whether a path was created or modified since the previous call.
func (w Watcher) DetectChange() (isChanged bool) {
	for path, previous := range w.states {
		var status unix.Stat_t
		if unix.Lstat(path, &status) == nil {
			w.states[path] = FileState{Inode: status.Ino, ChangeTime: status.Ctim.Nano()}
			isChanged = isChanged || w.states[path] != previous
		}
	}
	return isChanged
}
