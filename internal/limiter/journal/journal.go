// Package journal saves the long-lived buckets and the reservations of a memory store to a file, so that
// a restart keeps them.
//
// A save appends only what has changed. Processes that share the file take turns under a file lock, and
// each keeps the items of the others. They do not share their counts while they run.
package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"github.com/gofrs/flock"

	"github.com/sentinel/sentinel/internal/limiter/memstore"
)

const (
	// SaveInterval is the time between saves, and so bounds the usage that a crash loses.
	SaveInterval = 2 * time.Second
	// minLifetime is the remaining lifetime below which a bucket is saved only at shutdown.
	minLifetime = 10 * time.Second
	// compactionSlack is how far the items may exceed twice their compacted size, in bytes.
	compactionSlack = 1 << 20

	lockTimeout    = 30 * time.Second
	lockRetryDelay = 10 * time.Millisecond
)

// Journal saves one store to one file. It is not safe for concurrent use.
type Journal struct {
	path     string
	store    *memstore.Store
	salt     [16]byte
	loadedAt int64
	// pending is the encoded items that the store has exported and that are not yet committed.
	pending []byte
}

// Open loads the file at path into store, which must be unused, or creates the file. It does not modify an
// existing file.
func Open(path string, store *memstore.Store) (*Journal, error) {
	j := &Journal{path: path, store: store}
	err := j.withLock(func() error {
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			_, _ = rand.Read(j.salt[:]) // it cannot fail
			if err := j.replaceFile(nil); err != nil {
				return err
			}
		}
		return j.withFile(j.loadItems)
	})
	if errors.Is(err, ErrDamaged) {
		return nil, fmt.Errorf("loading the rate-limit counters from %s: %w; restore it from a backup, or delete it to reset all counters", path, err)
	} else if err != nil {
		return nil, fmt.Errorf("loading the rate-limit counters from %s: %w", path, err)
	}
	return j, nil
}

func (j *Journal) loadItems(file *os.File, h header) error {
	now := time.Now()
	j.salt, j.loadedAt = h.Salt, now.UnixNano()
	j.store.SetSalt(h.Salt)
	return readLiveItems(file, h, now.UnixMicro(), func(item savedItem) error {
		if err := j.store.ImportItem(item.Item); err != nil {
			return fmt.Errorf("%w: %w", ErrDamaged, err)
		}
		return nil
	})
}

// SavePeriodically saves the store's changes every [SaveInterval], and once more when ctx ends. It logs the
// first of consecutive failures.
func (j *Journal) SavePeriodically(ctx context.Context, log *slog.Logger) {
	ticker := time.NewTicker(SaveInterval)
	defer ticker.Stop()
	var previousErr error
	for {
		select {
		case <-ticker.C:
			err := j.SaveChanges(minLifetime)
			if err != nil && previousErr == nil {
				log.Error("the rate-limit counters cannot be saved; retrying", "file", j.path, "error", err)
			}
			previousErr = err
		case <-ctx.Done():
			if err := j.SaveChanges(0); err != nil {
				log.Error("the rate-limit counters were not saved at shutdown", "file", j.path, "error", err)
			}
			return
		}
	}
}

// SaveChanges atomically saves what has changed in the store, except for new buckets that expire within
// minLifetime. After an error, the next call saves the same changes.
func (j *Journal) SaveChanges(minLifetime time.Duration) error {
	if err := j.commitPending(); err != nil {
		return err
	}
	savedAt := time.Now().UnixNano()
	j.store.ExportChanges(minLifetime, func(item memstore.Item) {
		j.pending = appendItem(j.pending, savedItem{item, j.loadedAt, savedAt})
	})
	return j.commitPending()
}

func (j *Journal) commitPending() error {
	if len(j.pending) == 0 {
		return nil
	}
	return j.withLock(func() error {
		var compacted []byte
		var needsCompaction bool
		err := j.withFile(func(file *os.File, h header) error {
			if h.Salt != j.salt {
				return errors.New("the file has been replaced since it was loaded")
			}
			h, err := appendItems(file, h, j.pending)
			if err != nil {
				return err
			}
			j.pending, needsCompaction = nil, h.ItemsSize > 2*h.CompactedSize+compactionSlack
			if !needsCompaction {
				return nil
			}
			return readLiveItems(file, h, time.Now().UnixMicro(), func(item savedItem) error {
				compacted = appendItem(compacted, item)
				return nil
			})
		})
		if err != nil || !needsCompaction {
			return err
		}
		return j.replaceFile(compacted)
	})
}

// appendItems commits the encoded items to file, whose header is h, and returns the new header.
func appendItems(file *os.File, h header, items []byte) (header, error) {
	if err := writeDurably(file, items, headerSize+h.ItemsSize); err != nil {
		return h, err
	}
	h = h.addItems(items)
	return h, writeDurably(file, h.encode(), 0)
}

func writeDurably(file *os.File, data []byte, offset int64) error {
	if _, err := file.WriteAt(data, offset); err != nil {
		return err
	}
	return file.Sync()
}

// replaceFile atomically replaces the file with one that has the encoded items.
func (j *Journal) replaceFile(items []byte) error {
	file, err := os.OpenFile(j.path+".tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = appendItems(file, header{Salt: j.salt, CompactedSize: int64(len(items))}, items)
	if err := errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), j.path)
}

// withFile calls use with the open file and its header.
func (j *Journal) withFile(use func(*os.File, header) error) (err error) {
	file, err := os.OpenFile(j.path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	h, err := readHeader(file, info.Size())
	if err != nil {
		return err
	}
	return use(file, h)
}

// withLock calls use while no other process uses the file.
func (j *Journal) withLock(use func() error) error {
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	lock := flock.New(j.path + ".lock")
	if _, err := lock.TryLockContext(ctx, lockRetryDelay); err != nil {
		return fmt.Errorf("locking %s: %w", lock.Path(), err)
	}
	return errors.Join(use(), lock.Unlock())
}
