package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/policy"
)

// fileLockRetryInterval is how often a path write polls the lock that another process holds.
const fileLockRetryInterval = 2 * time.Millisecond

var errPathLockCancelled = errors.New("the call was cancelled while waiting for the filesystem write lock")

// hasPathTarget reports whether activePolicy evaluates call against the filesystem.
func hasPathTarget(activePolicy *policy.Policy, call policy.Call) bool {
	return call.Kind == policy.Tool && activePolicy.Tool(call.Name).CountPathTargets() > 0
}

// pathLocks serialize the path writes to each filesystem, from evaluation to result.
// Otherwise one call could move a symbolic link after another has been evaluated and
// before its tool server opens the path. Locking only the paths that a call names would
// not be enough, since a link can lead through any directory.
type pathLocks struct {
	file *flock.Flock // locks the local filesystem across processes; may be nil

	mu    sync.Mutex
	byKey map[pathLockKey]*pathLock
}

type pathLockKey struct {
	remoteFilesystem string
	caller           account.ID // the zero value for the lock that all accounts share
}

type pathLock struct {
	semaphore      chan struct{}
	referenceCount int // holders and waiters; guarded by pathLocks.mu
}

func newPathLocks(lockFile string) *pathLocks {
	locks := &pathLocks{byKey: map[pathLockKey]*pathLock{}}
	if lockFile != "" {
		locks.file = flock.New(lockFile)
	}
	return locks
}

// lock blocks until no other path write to the filesystem is in flight, or ctx ends. Each
// account has at most one call in the filesystem's queue, so accounts alternate.
func (l *pathLocks) lock(ctx context.Context, caller account.ID, remoteFilesystem string) (unlock func(), err error) {
	var unlockSteps []func()
	unlockAll := func() {
		for _, step := range slices.Backward(unlockSteps) {
			step()
		}
	}
	for _, key := range []pathLockKey{{remoteFilesystem, caller}, {remoteFilesystem, account.ID{}}} {
		step, err := l.lockKey(ctx, key)
		if err != nil {
			unlockAll()
			return nil, err
		}
		unlockSteps = append(unlockSteps, step)
	}
	if l.file == nil || remoteFilesystem != "" {
		return unlockAll, nil
	}
	if _, err := l.file.TryLockContext(ctx, fileLockRetryInterval); err != nil {
		unlockAll()
		if ctx.Err() != nil {
			return nil, errPathLockCancelled
		}
		return nil, fmt.Errorf("cannot lock the filesystem for a write: %w", err)
	}
	unlockSteps = append(unlockSteps, func() { _ = l.file.Unlock() }) // it fails only on an invalid descriptor
	return unlockAll, nil
}

func (l *pathLocks) lockKey(ctx context.Context, key pathLockKey) (unlock func(), err error) {
	l.mu.Lock()
	entry := l.byKey[key]
	if entry == nil {
		entry = &pathLock{semaphore: make(chan struct{}, 1)}
		l.byKey[key] = entry
	}
	entry.referenceCount++
	l.mu.Unlock()

	dropReference := func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		entry.referenceCount--
		if entry.referenceCount == 0 {
			delete(l.byKey, key)
		}
	}
	select {
	case entry.semaphore <- struct{}{}:
		return func() {
			<-entry.semaphore
			dropReference()
		}, nil
	case <-ctx.Done():
		dropReference()
		return nil, errPathLockCancelled
	}
}
