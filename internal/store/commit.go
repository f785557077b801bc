package store

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/keys"
)

// batchError is a transaction failure that one of its changes may have caused.
type batchError struct{ error }

// commitAttempt is the retry state of one batch, which is committed at most once.
type commitAttempt struct {
	*writer
	batch []*change
	locks lockRequest
	// commitUnknown is set after a COMMIT got no response.
	commitUnknown *commitMarker
}

// commitMarker identifies the last event of a transaction, which is stored only if the transaction committed.
type commitMarker struct {
	scope lockScope
	event audit.Event     // its Payload is nil if no change appended an event
	head  audit.ChainNode // the node of event, unless scope is lockRuns
}

// selectLocks returns the narrowest locks under which all of batch can be applied.
func (w *writer) selectLocks(batch []*change) lockRequest {
	if !w.hasPendingTable || w.pendingCount >= maxPendingEvents {
		return lockRequest{scope: lockStore}
	}
	locks := lockRequest{scope: batch[0].scope}
	for _, c := range batch {
		if c.scope != locks.scope {
			return lockRequest{scope: lockStore}
		}
		locks.runIDs = append(locks.runIDs, c.runID)
	}
	return locks
}

// commitBatch applies batch in one transaction, and stores each [operationError] in its change's err.
func (w *writer) commitBatch(batch []*change) error {
	a := commitAttempt{writer: w, batch: batch, locks: w.selectLocks(batch)}
	for {
		started := time.Now()
		err := a.tryCommit()
		if err == nil {
			w.lastCommit.Store(&started)
		} else {
			w.lastCommit.Store(nil)
			w.conn.rollback()
		}
		shouldRetry := w.conn.waitForRetry(started, err)
		if err != nil && a.commitUnknown != nil && (!shouldRetry || a.commitUnknown.event.Payload == nil) {
			// Do not wrap err: a batchError would cause the batch to be applied again.
			return errors.New("the transaction's commit outcome is unknown: " + err.Error())
		} else if !shouldRetry {
			return err
		}
	}
}

func (a *commitAttempt) tryCommit() error {
	tx, err := a.beginTransaction()
	if err != nil {
		return err
	}
	if a.commitUnknown != nil {
		// The locks are held again, so the earlier transaction has committed or aborted.
		if found, err := tx.containsMarker(a.commitUnknown); err != nil {
			return err
		} else if found {
			// An acknowledged commit makes all earlier ones durable, also on a synchronous standby.
			return errors.Join(tx.flushBuffers(), tx.writeProbe(), tx.commit())
		}
		a.commitUnknown = nil
	}
	for _, c := range a.batch {
		c.err = c.apply(tx)
		if rejected, ok := errors.AsType[operationError](c.err); ok {
			c.err = rejected.error
		} else if c.err != nil {
			return wrapBatchError(c.err)
		}
	}
	if err := tx.flushBuffers(); err != nil {
		return wrapBatchError(err)
	}
	if err := tx.commit(); err != nil {
		if transient, ok := errors.AsType[transientError](err); ok && transient.commitUnknown {
			a.commitUnknown = &commitMarker{scope: tx.scope, event: tx.lastEvent, head: tx.bounds.Head}
		}
		return wrapBatchError(err)
	}
	a.recordCommit(tx)
	return nil
}

// recordCommit updates the writer's state from the committed transaction, and signals its events.
func (w *writer) recordCommit(committed *tx) {
	w.cache = committed.cache
	if w.cache != nil {
		w.cache.bounds = committed.bounds
	}
	w.committedBounds = committed.bounds
	if committed.scope == lockRuns {
		w.pendingCount += len(committed.events) / eventColumnCount
		trySignal(w.pendingCommitted)
	} else {
		w.pendingCount = 0
	}
	if len(committed.events) > 0 {
		trySignal(w.eventsCommitted)
	}
}

func wrapBatchError(err error) error {
	if isTransient(err) {
		return err
	}
	return batchError{err}
}

// beginTransaction starts a transaction, and prefetches the chain bounds and the runs that the batch names.
func (a *commitAttempt) beginTransaction() (*tx, error) {
	needsSync := slices.ContainsFunc(a.batch, func(c *change) bool { return c.durability == synced })
	if err := a.conn.begin(durability(needsSync), a.locks); err != nil {
		return nil, err
	}
	tx := &tx{connection: a.conn, keys: a.keys, runs: map[string]*runRow{}, scope: a.locks.scope}
	var seal keys.Sum
	var cacheHit bool
	var err error
	if a.cacheEnabled {
		cacheHit, err = tx.loadCache(a.cache)
		a.cache = nil // restored on commit, since changes mutate the cached rows
	}
	if err == nil && !cacheHit {
		err = tx.deferQuery(func(row scanner) (err error) {
			tx.initialBounds, seal, err = scanChainBounds(row)
			return err
		}, selectBoundsSQL)
	}
	var pending []pendingEvent
	if err == nil && a.hasPendingTable {
		err = tx.deferPostgresState(&pending)
	}
	for _, c := range a.batch {
		if err == nil && c.runID != "" {
			err = tx.prefetchRun(c.runID)
		}
	}
	if err == nil {
		tx.now, err = a.readClock()
	}
	if err != nil {
		return nil, fmt.Errorf("beginning a write transaction: %w", err)
	}
	// Appending an event to a forged chain head would give the forged chain a valid MAC.
	tx.bounds = tx.initialBounds
	if !cacheHit && (tx.bounds != a.committedBounds || tx.bounds.Head.EventID == 0) && seal != tx.bounds.ComputeMAC(a.keys.Chain) {
		return nil, ErrForgedBounds
	}
	tx.chainPendingEvents(pending)
	return tx, nil
}

// containsMarker reports whether the event that marker identifies was committed.
func (t *tx) containsMarker(marker *commitMarker) (bool, error) {
	if marker.scope == lockRuns {
		return t.containsRunEvent(marker.event)
	}
	return scanColumn[bool](t.queryRow(`SELECT EXISTS (SELECT 1 FROM all_events WHERE id = ? AND hash = ?)`, marker.head.EventID, marker.head.Hash[:]))
}
