// Package store contains all of Sentinel's SQL: the audit log, runs, approvals, pins,
// policies and sessions, on SQLite or PostgreSQL. Any number of processes may share one store.
//
// Every change goes through one writer, which commits queued changes in one transaction.
// A write lock serialises transactions across processes, which keeps event ids in order
// and the hash chain unbroken. On PostgreSQL, calls lock only their runs; see sequencer.go.
package store

import (
	"context"
	"errors"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/sentinel/sentinel/internal/cache"
	"github.com/sentinel/sentinel/internal/keys"
)

// Store is an open store. Its methods are safe for concurrent use.
//
// A read fails with the error of its context once that has ended. A write is not submitted after its
// context has ended, but a submitted write completes and returns its own result.
type Store struct {
	keys         *keys.Ring
	newReader    readerFactory
	writer       *writer
	sequencer    *sequencer // nil on SQLite
	closeReader  func() error
	trustedCache cache.Cache[runValue, struct{}]
	promptCache  cache.Cache[string, []byte] // token hashes by grant id
	apiKeyIndex  apiKeySearchIndex
	// chunkSemaphore admits one chunk of values to the writer at a time, in FIFO order.
	chunkSemaphore chan struct{}
}

// backend is the database-specific part of a store, for SQLite or PostgreSQL.
type backend struct {
	newReader readerFactory
	conn      connection
	// sequencerConn is a second write connection, or nil on SQLite.
	sequencerConn connection
	listTables    func(statements) ([]string, error)
	closeReader   func() error // closes the read connections
	// cacheEnabled allows the writer to keep a [writerCache].
	cacheEnabled bool
}

// maxOpenWait limits the wait for a migration by another process.
const maxOpenWait = 2 * time.Minute

func openStore(ctx context.Context, db backend, ring *keys.Ring, prepare prepareFunc) (*Store, error) {
	w := newWriter(db, ring)
	ctx, cancel := context.WithTimeout(ctx, maxOpenWait)
	defer cancel()
	for {
		err := db.prepareSchema(w, prepare)
		if err == nil {
			go w.runCommitLoop()
			trustedCache := otter.Must(&otter.Options[runValue, struct{}]{MaximumSize: maxTrustedCacheSize})
			promptCache := otter.Must(&otter.Options[string, []byte]{
				MaximumWeight: maxPromptCacheBytes,
				Weigher:       func(_ string, hashes []byte) uint32 { return uint32(cacheEntryOverhead + len(hashes)) },
			})
			s := &Store{
				keys: ring, newReader: db.newReader, writer: w, closeReader: db.closeReader,
				trustedCache: trustedCache, promptCache: promptCache, chunkSemaphore: make(chan struct{}, 1),
			}
			if db.sequencerConn != nil {
				s.sequencer = startSequencer(db.sequencerConn, w)
			}
			return s, nil
		}
		db.conn.rollback()
		if !errors.Is(err, errBusy) || ctx.Err() != nil {
			return nil, errors.Join(err, db.conn.close(), db.closeReader())
		}
	}
}

// prepareSchema calls prepare under the write lock, so that if several processes start concurrently,
// exactly one migrates the store, atomically.
func (db backend) prepareSchema(w *writer, prepare prepareFunc) error {
	if err := db.conn.begin(synced, lockRequest{}); err != nil {
		return err
	}
	if _, err := w.readClock(); err != nil {
		return err
	}
	format, err := readFormat(db.conn, db.listTables)
	if err != nil {
		return err
	}
	if err := prepare(db.conn, w.keys, format); err != nil {
		return err
	}
	if err := checkRunsPresent(db.conn); err != nil {
		return err
	}
	return db.conn.commit()
}

// now returns the current time according to the store's clock, which all replicas share.
func (s *Store) now() time.Time { return s.writer.toStoreTime(time.Now()) }

// CheckReadiness returns an error unless the store is readable and writable. It makes a probe write unless a
// commit succeeded within the last second.
func (s *Store) CheckReadiness(ctx context.Context) error {
	if last := s.writer.lastCommit.Load(); last == nil || time.Since(*last) > time.Second {
		if err := s.writer.submit(ctx, unsynced, (*tx).writeProbe); err != nil {
			return err
		}
	}
	_, err := s.GetVersions(ctx)
	return err
}

// Versions are counters that a process polls to detect changes by other processes.
type Versions struct {
	RunsEnded int64
	Settings  int64 // incremented when pins, policies or sign-ins to tool servers change
}

// GetVersions returns the current values of the [Versions] counters.
func (s *Store) GetVersions(ctx context.Context) (v Versions, err error) {
	err = s.newReader(ctx).queryRow(`SELECT runs_ended, settings_version FROM `+stateRow).Scan(&v.RunsEnded, &v.Settings)
	return v, err
}

// Close commits the queued changes and closes the store.
func (s *Store) Close() error {
	s.writer.stop()
	var err error
	if s.sequencer != nil {
		err = s.sequencer.close()
	}
	return errors.Join(err, s.writer.conn.close(), s.closeReader())
}
