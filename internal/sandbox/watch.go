//go:build linux || darwin

package sandbox

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/sentinel/sentinel/internal/sandbox/protect"
)

// startWatcher runs watchProtectedPaths until stop is called, and kills process if that returns a path.
func (l *launch) startWatcher(ctx context.Context, process confinedProcess) (stop func() (recreatedPath string)) {
	ctx, cancel := context.WithCancel(ctx)
	result := make(chan string, 1)
	go func() {
		recreatedPath := l.watchProtectedPaths(ctx)
		if recreatedPath != "" {
			process.sendSignal(syscall.SIGKILL)
		}
		result <- recreatedPath
	}()
	return func() string {
		cancel()
		return <-result
	}
}

// watchProtectedPaths calls quarantineEarly whenever a watched path changes, since an editor's
// `git status` could run the file. It returns the first path that it quarantines twice, or "" when ctx ends.
func (l *launch) watchProtectedPaths(ctx context.Context) (recreatedPath string) {
	watcher := protect.NewWatcher(l.record.Quarantine.Baseline)
	wasQuarantined := map[string]bool{}
	isSweepDue := false
	for {
		select {
		case <-ctx.Done():
			return ""
		case <-time.After(pollInterval):
		}
		// The sweep follows one interval after a change, since `git remote add` writes its file twice.
		if !isSweepDue {
			isSweepDue = watcher.DetectChange()
			continue
		}
		isSweepDue = false
		files, _ := l.quarantineEarly(ctx) // the sweep after the command reports a persistent error
		for _, file := range files {
			if wasQuarantined[file.Path] {
				return file.Path
			}
		}
		for _, file := range files {
			wasQuarantined[file.Path] = true
		}
	}
}

// quarantineEarly quarantines the new and changed files at the watched paths, and leaves them for the next
// sweep to report. It waits for the end of a pause, during which an approved write is not yet exempt.
func (l *launch) quarantineEarly(ctx context.Context) ([]protect.MovedFile, error) {
	r, err := lockUnpausedRegistry(ctx, l.Spec, l.writable)
	if err != nil {
		return nil, err
	}
	defer r.unlock()
	records, err := r.listRecords(l.writable)
	if err != nil {
		return nil, err
	}
	index := slices.IndexFunc(records, func(entry *record) bool { return entry.path == l.record.path })
	if _, err := r.suspendCommands(records); err != nil || index < 0 { // the cache directory may have been cleared
		return nil, err
	}
	entry := records[index]
	moved, err := entry.Quarantine.EnforceWatched(r.getIndex(entry.IndexFile))
	entry.Unreported = appendMovedFiles(entry.Unreported, moved)
	return moved, errors.Join(err, entry.save())
}
