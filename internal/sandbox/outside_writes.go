//go:build linux || darwin

package sandbox

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/sentinel/sentinel/internal/sandbox/protect"
)

// ContainsProtected reports whether one of paths, which are absolute, leads to a protected file in a
// writable directory of spec. The file need not exist.
func ContainsProtected(ctx context.Context, spec Spec, paths []string) (bool, error) {
	p, err := resolveSpec(spec)
	if err != nil {
		return false, err
	}
	if protect.ReadGob(spec.getSurveyPath(), &p.survey) != nil {
		p.survey.readGitConfig(p.Spec)
	}
	r, err := lockRegistry(ctx, spec)
	if err != nil {
		return false, err
	}
	defer r.unlock()
	if err := os.MkdirAll(p.getWorkspaceCache(), 0o700); err != nil {
		return false, err
	}
	return protect.ContainsProtected(p.getScope(), r.getIndex(filepath.Join(p.getWorkspaceCache(), "source-index")), resolveAll(paths))
}

// AcceptFile exempts the current content of path from the quarantine of the commands that are
// running. Call it after an approved write, and before [Resume].
func AcceptFile(spec Spec, path string) error {
	path = resolvePath(path)
	return updateRecords(spec, []string{path}, func(_ *registry, entry *record) error {
		entry.Quarantine.AcceptFile(path)
		return nil
	})
}

// AcceptChanges is like [AcceptFile] for every protected file that has changed. A [Pause] that ends
// at deadline must precede the last [Sweep], so that no confined command made the changes. After deadline,
// nothing is accepted.
func AcceptChanges(spec Spec, deadline time.Time) error {
	return updateRecords(spec, spec.listWritablePaths(), func(r *registry, entry *record) error {
		return entry.Quarantine.AcceptChanges(r.getIndex(entry.IndexFile), deadline)
	})
}

// updateRecords changes and saves the record of each command that can write under or above roots.
func updateRecords(spec Spec, roots []string, update func(*registry, *record) error) error {
	r, err := lockRegistry(context.Background(), spec)
	if err != nil {
		return err
	}
	defer r.unlock()
	records, err := r.listRecords(roots)
	for _, entry := range records {
		err = errors.Join(err, update(r, entry), entry.save())
	}
	return err
}
