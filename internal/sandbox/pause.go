//go:build linux || darwin

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/sentinel/sentinel/internal/sandbox/protect"
)

// untilClosed is the duration of a pause that lasts until its connection is closed.
const untilClosed time.Duration = -1

var errCommandEnded = errors.New("the command has ended")

// lease makes the commands that can write Roots wait before they start.
type lease struct {
	Roots  []string
	Expiry time.Time
}

// Pause suspends every confined command that can write spec's workspace, and makes new ones wait,
// until [Resume] is called with the same key or until timeout. It returns once none of their
// processes can run. The pause outlasts the calling process, and the same key renews it.
func Pause(ctx context.Context, spec Spec, key string, timeout time.Duration) error {
	if timeout <= 0 {
		return fmt.Errorf("the timeout of a pause must be positive, not %s", timeout)
	}
	return setPause(ctx, spec, key, timeout, true)
}

// PauseRunning is like [Pause], but lets new commands start.
func PauseRunning(ctx context.Context, spec Spec, key string, timeout time.Duration) error {
	return setPause(ctx, spec, key, timeout, false)
}

// Resume ends the [Pause] with key, if there is one.
func Resume(ctx context.Context, spec Spec, key string) error {
	return setPause(ctx, spec, key, 0, false)
}

func setPause(ctx context.Context, spec Spec, key string, duration time.Duration, delaysNewCommands bool) error {
	r, err := lockRegistry(ctx, spec)
	if err != nil {
		return err
	}
	defer r.unlock()
	roots := spec.listWritablePaths()
	key = hashName(roots[0] + "\x00" + key)
	records, err := r.listRecords(roots)
	if err != nil {
		return err
	}
	for _, entry := range records {
		if connection, err := requestPause(entry, key, duration); err == nil {
			_ = connection.Close()
		} else if !errors.Is(err, errCommandEnded) && duration > 0 {
			return err
		}
	}
	file := filepath.Join(r.directory, key+leaseSuffix)
	if !delaysNewCommands {
		return os.RemoveAll(file)
	}
	return protect.WriteGob(file, lease{roots, time.Now().Add(duration)})
}

// lockUnpausedRegistry locks the registry at a time when no pause covers roots.
func lockUnpausedRegistry(ctx context.Context, spec Spec, roots []string) (*registry, error) {
	for {
		r, err := lockRegistry(ctx, spec)
		if err != nil {
			return nil, err
		}
		isPaused, err := r.isPaused(roots)
		if err == nil && !isPaused {
			return r, nil
		}
		r.unlock()
		if err != nil {
			return nil, err
		}
		time.Sleep(5 * lockRetryInterval)
	}
}

func (r *registry) isPaused(roots []string) (bool, error) {
	paths, err := r.listFiles(leaseSuffix)
	for _, path := range paths {
		var entry lease
		if protect.ReadGob(path+leaseSuffix, &entry) != nil || time.Now().After(entry.Expiry) {
			_ = os.Remove(path + leaseSuffix) // an expired lease that remains has no effect
		} else if hasOverlap(roots, entry.Roots) {
			return true, nil
		}
	}
	return false, err
}
