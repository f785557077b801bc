//go:build linux || darwin

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/sentinel/sentinel/internal/sandbox/protect"
)

const (
	lockRetryInterval = 2 * time.Millisecond

	// A running command has three files in the registry. Its supervisor locks the owner file.
	recordSuffix = ".record"
	ownerSuffix  = ".owner"
	socketSuffix = ".socket"
	leaseSuffix  = ".lease"
)

// record lets any process quarantine the files of a command, even if its supervisor was killed.
type record struct {
	Quarantine protect.Quarantine
	IndexFile  string
	// Unreported are the quarantined files that the next sweep reports.
	Unreported []QuarantinedFile
	path       string // without a suffix
}

// registry is the directory that lists the user's running commands and pauses. Its lock is held
// while a command is set up, while files are quarantined, and while a pause begins or ends.
type registry struct {
	directory string
	lock      *flock.Flock
	indexes   map[string]*protect.Index
	// suspensions keep commands suspended until they are closed.
	suspensions []io.Closer
}

func getRegistryDirectory(spec Spec) string { return filepath.Join(spec.CacheDirectory, "running") }

func lockRegistry(ctx context.Context, spec Spec) (*registry, error) {
	if !filepath.IsAbs(spec.CacheDirectory) {
		return nil, fmt.Errorf("the sandbox's cache directory %q is not an absolute path", spec.CacheDirectory)
	}
	directory := getRegistryDirectory(spec)
	r := &registry{directory: directory, lock: flock.New(filepath.Join(directory, "lock")), indexes: map[string]*protect.Index{}}
	err := os.MkdirAll(directory, 0o700)
	if err == nil {
		_, err = r.lock.TryLockContext(ctx, lockRetryInterval)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot lock the sandbox's registry %q: %w", directory, err)
	}
	return r, nil
}

// unlock resumes the commands that were suspended. It is idempotent.
func (r *registry) unlock() {
	for _, suspension := range r.suspensions {
		_ = suspension.Close()
	}
	for _, index := range r.indexes {
		index.Save()
	}
	r.suspensions, r.indexes = nil, nil
	_ = r.lock.Unlock() // closes the file, which cannot leave it locked
}

func (r *registry) getIndex(file string) *protect.Index {
	if r.indexes[file] == nil {
		r.indexes[file] = protect.OpenIndex(file)
	}
	return r.indexes[file]
}

// listFiles returns the paths that end in suffix, without it.
func (r *registry) listFiles(suffix string) (paths []string, err error) {
	entries, err := os.ReadDir(r.directory)
	for _, entry := range entries {
		if name, found := strings.CutSuffix(entry.Name(), suffix); found {
			paths = append(paths, filepath.Join(r.directory, name))
		}
	}
	return paths, err
}

// listRecords returns the commands that can write under or above roots.
func (r *registry) listRecords(roots []string) (records []*record, err error) {
	paths, err := r.listFiles(recordSuffix)
	for _, path := range paths {
		entry := &record{path: path}
		if err := protect.ReadGob(path+recordSuffix, entry); err != nil || entry.Quarantine.Baseline == nil {
			if entry.isOrphaned() { // truncated by a power failure
				entry.remove()
				continue
			}
			return nil, fmt.Errorf("cannot read the record %q of a running command; end that command", path+recordSuffix)
		}
		if hasOverlap(roots, entry.Quarantine.Baseline.Scope.Roots) {
			records = append(records, entry)
		}
	}
	return records, err
}

// sweep suspends the commands that share roots until unlock, and quarantines their files. It also returns
// their unreported files, and removes the records of those that have ended without a supervisor.
func (r *registry) sweep(roots []string) (files []QuarantinedFile, err error) {
	records, err := r.listRecords(roots)
	if err != nil {
		return nil, err
	}
	for _, entry := range records {
		if len(entry.Unreported) > 0 {
			files, entry.Unreported = append(files, entry.Unreported...), nil
			_ = entry.save() // after an error, the files are only reported again
		}
	}
	ended, err := r.suspendCommands(records)
	if err != nil {
		return files, err
	}
	var errs []error
	for _, entry := range records {
		moved, err := entry.Quarantine.Enforce(r.getIndex(entry.IndexFile))
		files = appendMovedFiles(files, moved)
		if err == nil && slices.Contains(ended, entry) && entry.isOrphaned() {
			entry.remove()
		}
		errs = append(errs, err)
	}
	return files, errors.Join(errs...)
}

// suspendCommands suspends the commands of records until unlock, and returns those that have ended.
func (r *registry) suspendCommands(records []*record) (ended []*record, err error) {
	for _, entry := range records {
		suspension, err := requestPause(entry, fmt.Sprintf("sweep-%d-%d", os.Getpid(), time.Now().UnixNano()), untilClosed)
		switch {
		case err == nil:
			r.suspensions = append(r.suspensions, suspension)
		case errors.Is(err, errCommandEnded):
			ended = append(ended, entry)
		case !errors.Is(err, errors.ErrUnsupported):
			return nil, err
		}
	}
	return ended, nil
}

func appendMovedFiles(files []QuarantinedFile, moved []protect.MovedFile) []QuarantinedFile {
	for _, file := range moved {
		files = append(files, QuarantinedFile(file))
	}
	return files
}

func (e *record) save() error { return protect.WriteGob(e.path+recordSuffix, e) }

func (e *record) isOrphaned() bool {
	owner := flock.New(e.path + ownerSuffix)
	defer owner.Close()
	isLocked, _ := owner.TryLock() // after an error, the record stays
	return isLocked
}

func (e *record) remove() {
	for _, suffix := range []string{recordSuffix, socketSuffix, ownerSuffix} {
		_ = os.Remove(e.path + suffix) // a record that remains is only checked again
	}
}

// Sweep quarantines the protected files that were created by the commands of spec's workspace that are
// still running, or whose supervisor was killed.
func Sweep(ctx context.Context, spec Spec) (Result, error) {
	r, err := lockRegistry(ctx, spec)
	if err != nil {
		return Result{}, err
	}
	defer r.unlock()
	files, err := r.sweep(spec.listWritablePaths())
	return Result{Quarantined: files}, err
}
