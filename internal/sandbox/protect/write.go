//go:build unix

package protect

import (
	"path/filepath"
	"slices"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
)

// ContainsProtected reports whether a confined command could not write one of paths, which need not
// exist and have no symbolic links. A path outside scope.Roots does not count.
func ContainsProtected(scope Scope, index *Index, paths []string) (bool, error) {
	scope.skipsGenerated = true
	s := scanScope(scope, index)
	return slices.ContainsFunc(paths, s.isProtected), s.err
}

func (s *scanner) isProtected(path string) bool {
	for ; s.isInsideRoots(path); path = filepath.Dir(path) {
		_, isReadOnly := s.ReadOnly[path]
		name := filepath.Base(path)
		if isReadOnly || s.referencedTargets[path] || s.gitDirectories[filepath.Dir(path)] || slices.Contains(s.Scope.Excluded, path) ||
			destination.IsAgentConfiguration(name) || destination.IsToolConfiguration(name) {
			return true
		}
	}
	return false
}
