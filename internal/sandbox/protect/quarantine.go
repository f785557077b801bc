//go:build unix

package protect

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
)

// Quarantine moves the protected files that are new since Baseline out of the workspace.
type Quarantine struct {
	Baseline *Snapshot
	// Directory receives the files.
	Directory string
	// History holds files that a command may check out. Git is the program that reads it.
	History History
	Git     string
	// Accepted maps a path to the digest of content that the user approved.
	Accepted map[string][sha256.Size]byte
	// AllowedHosts, as HOST or HOST:PORT, may be the remotes of a new repository.
	AllowedHosts []string
}

// MovedFile is a file that was moved from Path to Destination.
type MovedFile struct{ Path, Destination string }

// AcceptFile exempts the current content of path from [Quarantine.Enforce].
func (q *Quarantine) AcceptFile(path string) { q.acceptContent(path, readSmallFile(path)) }

func (q *Quarantine) acceptContent(path string, content []byte) {
	if q.Accepted == nil {
		q.Accepted = map[string][sha256.Size]byte{}
	}
	q.Accepted[path] = sha256.Sum256(content)
	if _, isConfig := q.Baseline.GitConfigs[path]; isConfig { // a later change is reverted to this version
		q.Baseline.GitConfigs[path] = content
	}
}

// AcceptChanges is like [Quarantine.AcceptFile] for each new or changed protected file, until deadline.
func (q *Quarantine) AcceptChanges(index *Index, deadline time.Time) error {
	s, changed := q.scanChanges(index)
	for _, path := range changed {
		if content := readSmallFile(path); time.Now().Before(deadline) {
			q.acceptContent(path, content)
		}
	}
	return s.err
}

// scanChanges returns the protected files that are new or changed since Baseline.
func (q *Quarantine) scanChanges(index *Index) (s *scanner, changed []string) {
	s = scanNames(q.Baseline.Scope, index, q.Baseline)
	// The references of a new file are not followed yet, or a link to a source directory would
	// have that directory quarantined.
	s.Referenced = slices.Clone(q.Baseline.Referenced)
	for _, path := range q.Baseline.Referenced {
		s.addResolvedPath(path)
	}
	return s, slices.DeleteFunc(slices.Sorted(maps.Keys(s.Files)), func(path string) bool { return !q.isChanged(s, path) })
}

// Enforce quarantines the new and changed protected files, and restores protected links. It
// continues after an error.
func (q *Quarantine) Enforce(index *Index) ([]MovedFile, error) {
	return q.enforceExcept(index, func(string) bool { return false })
}

// EnforceWatched is like [Quarantine.Enforce], but only for the [Snapshot.Watched] paths and the links that
// lead to them. A running command may still need its other files.
func (q *Quarantine) EnforceWatched(index *Index) ([]MovedFile, error) {
	return q.enforceExcept(index, func(path string) bool {
		return !slices.ContainsFunc(q.Baseline.Watched, func(watched string) bool {
			return destination.IsUnder(path, watched) || destination.IsUnder(watched, path)
		})
	})
}

func (q *Quarantine) enforceExcept(index *Index, isSkipped func(path string) bool) (moved []MovedFile, err error) {
	s, changed := q.scanChanges(index)
	untracked, tracked := q.partitionByHistory(s, changed)
	targets, _ := q.partitionByHistory(s, q.listNewLinkTargets(s, tracked))

	errs := []error{s.err}
	batch := filepath.Join(q.Directory, time.Now().UTC().Format("20060102T150405Z-")+rand.Text()[:6])
	for i, path := range slices.DeleteFunc(slices.Concat(untracked, targets), isSkipped) {
		// A flat, suffixed name is one that no program obeys.
		target := filepath.Join(batch, fmt.Sprintf("%d-%.100s.quarantined", i+1, strings.ToValidUTF8(filepath.Base(path), "")))
		if err := moveFile(path, target); err != nil {
			errs = append(errs, fmt.Errorf("cannot quarantine %q: %w", path, err))
			continue
		}
		moved = append(moved, MovedFile{path, target})
		if content, isConfig := q.Baseline.GitConfigs[path]; isConfig && q.Baseline.Files[path].LinkTarget == "" {
			errs = append(errs, os.WriteFile(path, content, 0o600))
		}
	}
	for _, path := range moved {
		s.removeEmptyParents(path.Path, q.Baseline)
	}
	return moved, errors.Join(append(errs, q.restoreLinks())...)
}

func (q *Quarantine) isChanged(s *scanner, path string) bool {
	state := s.Files[path]
	previous, existed := q.Baseline.Files[path]
	if existed && (previous == state || (state.LinkTarget != "" && state.LinkTarget == previous.LinkTarget)) {
		return false
	}
	if digest, isAccepted := q.Accepted[path]; isAccepted && state.LinkTarget == "" && digest == sha256.Sum256(readSmallFile(path)) {
		return false
	}
	if q.Baseline.isWithinReadOnly(path) { // it was changed, or made writable, from outside
		content, isConfig := q.Baseline.GitConfigs[path]
		return isConfig && (state.LinkTarget != "" || !hasOnlyInertChanges(content, readSmallFile(path)))
	}
	if filepath.Base(path) == "config" && s.gitDirectories[filepath.Dir(path)] && state.LinkTarget == "" {
		return !q.isInertConfig(readSmallFile(path))
	}
	return !s.isInert(path)
}

// listNewLinkTargets returns the files that links among paths lead to, and that the command wrote.
func (q *Quarantine) listNewLinkTargets(s *scanner, paths []string) (targets []string) {
	known := maps.Clone(s.Files)
	s.Referenced = slices.DeleteFunc(paths, func(path string) bool { return s.Files[path].LinkTarget == "" })
	s.addReferencedPaths()
	for path, state := range s.Files {
		if _, isKnown := known[path]; !isKnown && time.Unix(0, state.ChangeTime).After(q.Baseline.Time.Add(-timestampResolution)) && q.isChanged(s, path) {
			targets = append(targets, path)
		}
	}
	return targets
}

// partitionByHistory separates the paths whose content a trusted commit has at the same path.
func (q *Quarantine) partitionByHistory(s *scanner, paths []string) (untracked, tracked []string) {
	if len(paths) == 0 || len(q.History.Tips) == 0 {
		return paths, nil
	}
	for _, path := range paths {
		// Git must not run with a configuration that the command may have written.
		if path == q.History.Repository.CommonDirectory+"/config" {
			return paths, nil
		}
	}
	reader, closeReader, err := q.History.openReader(q.Git)
	if err != nil {
		return paths, nil
	}
	defer closeReader()
	for _, path := range paths {
		content := []byte(s.Files[path].LinkTarget)
		isLink := len(content) > 0
		if !isLink {
			content = readSmallFile(path)
		}
		relative, isInWorktree := strings.CutPrefix(path, FindRepository(filepath.Dir(path)).Worktree+"/")
		if isInWorktree && content != nil && !isInsideDotGit(path) && (reader.containsFile(relative, content, isLink) ||
			(bytes.Contains(content, []byte("\r\n")) && reader.containsFile(relative, bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n")), isLink))) {
			tracked = append(tracked, path)
		} else {
			untracked = append(untracked, path)
		}
	}
	return untracked, tracked
}

func hasLinkFreeParent(path string) bool {
	resolved, err := filepath.EvalSymlinks(filepath.Dir(path))
	return err == nil && resolved == filepath.Dir(path)
}

// moveFile moves path, which it does not follow if it is a symbolic link.
func moveFile(path, targetPath string) error {
	if !hasLinkFreeParent(path) {
		return errors.New("its directory is reached through a symbolic link")
	}
	addPermissions(filepath.Dir(path), 0o300)
	addPermissions(path, 0o600)
	err := os.MkdirAll(filepath.Dir(targetPath), 0o700)
	if err == nil {
		err = os.Rename(path, targetPath)
	}
	if errors.Is(err, unix.EXDEV) {
		if err = copyFile(path, targetPath); err == nil {
			return os.Remove(path)
		}
	}
	if err != nil { // for example, the disk is full: a new name disables most files
		return errors.Join(err, os.Rename(path, path+"."+rand.Text()[:6]+".quarantined"))
	}
	return nil
}

func copyFile(path, targetPath string) error {
	if target, err := os.Readlink(path); err == nil {
		return os.Symlink(target, targetPath)
	}
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() { // a pipe or socket has no content
		return os.WriteFile(targetPath, nil, 0o600)
	}
	source, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(targetPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// removeEmptyParents removes the new protected directories above path that are empty, since the
// next command could not.
func (s *scanner) removeEmptyParents(path string, baseline *Snapshot) {
	for directory := filepath.Dir(path); ; directory = filepath.Dir(directory) {
		isProtected := s.isWithinReadOnly(directory)
		wasProtected := baseline.isWithinReadOnly(directory)
		if !isProtected || wasProtected || unix.Rmdir(directory) != nil {
			return
		}
	}
}

// restoreLinks recreates the protected links that were removed, or replaced and then quarantined.
func (q *Quarantine) restoreLinks() error {
	var errs []error
	for _, path := range q.Baseline.Links {
		if !hasLinkFreeParent(path) {
			continue
		}
		_ = unix.Rmdir(path) // an empty directory may have replaced the link
		if _, err := os.Lstat(path); err != nil {
			addPermissions(filepath.Dir(path), 0o300)
			errs = append(errs, os.Symlink(q.Baseline.Files[path].LinkTarget, path))
		}
	}
	return errors.Join(errs...)
}
