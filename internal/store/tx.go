package store

import (
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/keys"
)

// ErrForgedBounds means that the row which contains the chain bounds was modified.
var ErrForgedBounds = errors.New("the stored head of the audit log was altered; restore the store from a backup")

// tx is the transaction that a batch of changes shares. It buffers events and
// updates to runs, and flushBuffers writes them.
type tx struct {
	connection
	keys *keys.Ring
	now  time.Time // by the store's clock

	initialBounds audit.ChainBounds
	bounds        audit.ChainBounds
	events        []any              // the column values of all events, concatenated
	runs          map[string]*runRow // a run that does not exist has an empty ID
	touchedRunIDs []string           // the ids of the runs that the transaction has used
	cache         *writerCache       // nil on PostgreSQL

	timelines timelines

	scope        lockScope
	pendingEpoch int64                // the epoch of new pending events
	sequencedIDs map[pendingKey]int64 // the ids of the pending events that the transaction has chained
	lastEvent    audit.Event          // the last event that a change appended, without its id
}

// stateRow selects the singleton row by its key. PostgreSQL keeps the row's old versions while a
// backup runs, and a sequential scan would keep reading their pages.
const stateRow = `state WHERE id = 1`

// selectBoundsSQL also reads the format, so that a running process stops writing once a later version migrates the store.
const selectBoundsSQL = `SELECT checkpoint_id, checkpoint_hash, head_id, head_hash, bounds_mac, (SELECT format FROM ` + formatTable + `) FROM ` + stateRow

func readChainBounds(from statements) (audit.ChainBounds, keys.Sum, error) {
	return scanChainBounds(from.queryRow(selectBoundsSQL))
}

func scanChainBounds(row scanner) (bounds audit.ChainBounds, seal keys.Sum, err error) {
	var format int
	err = row.Scan(&bounds.Checkpoint.EventID, (*storedHash)(&bounds.Checkpoint.Hash),
		&bounds.Head.EventID, (*storedHash)(&bounds.Head.Hash), (*storedHash)(&seal), &format)
	if err != nil {
		return bounds, seal, mapNoRows(err, ErrForgedBounds)
	}
	return bounds, seal, checkFormatSupported(format)
}

// storedHash scans a hash. A value of the wrong size scans as zeros, which fail verification.
type storedHash keys.Sum

func (s *storedHash) Scan(source any) error {
	*s = storedHash{}
	if stored, _ := source.([]byte); len(stored) == len(s) {
		copy(s[:], stored)
	}
	return nil
}

// appendEvent appends an event to the audit log, and returns its id. With [lockRuns], it returns a
// pending reference instead.
func (t *tx) appendEvent(event audit.Event) int64 {
	event.At = t.now
	t.lastEvent = event
	if t.scope == lockRuns {
		return t.appendPendingEvent(event)
	}
	node := t.extendChain(event)
	t.bufferEvent(node.EventID, event, node.Hash)
	return node.EventID
}

// extendChain gives event the next id, and makes it the head of the chain. The caller must buffer the event.
func (t *tx) extendChain(event audit.Event) audit.ChainNode {
	event.ID = t.bounds.Head.EventID + 1
	if len(t.events) == 0 {
		event.ID += t.timelines.countSkippedIDs()
	}
	t.bounds.Head = t.bounds.Head.Next(t.keys.Chain, event)
	return t.bounds.Head
}

// bufferEvent adds a row for insertEvents. Its first column is the id, or the epoch of a pending event.
func (t *tx) bufferEvent(firstColumn int64, event audit.Event, hash keys.Sum) {
	t.events = append(t.events, firstColumn, event.Tenant, event.RunID, event.Seq, event.Parent,
		event.At.UnixMicro(), string(event.Payload), hash[:], event.User)
}

// appendRunEvent appends an event with parent and payload to the run row, and returns the event's id.
func (t *tx) appendRunEvent(row *runRow, parent int64, payload []byte) int64 {
	row.dirty = true
	row.seq++
	return t.appendEvent(audit.Event{Tenant: row.Tenant, User: row.User, RunID: row.ID, Seq: row.seq - 1, Parent: parent, Payload: payload})
}

// incrementSettingsVersion makes other processes reload the pins and policies.
func (t *tx) incrementSettingsVersion() error { return t.exec(buildIncrementSQL("settings_version")) }

// writeProbe increments the probes counter, only to test that the store is writable.
func (t *tx) writeProbe() error { return t.exec(buildIncrementSQL("probes")) }

// incrementCounter increments a counter in the state row, and returns its new value.
func (t *tx) incrementCounter(counter string) (int64, error) {
	return scanColumn[int64](t.queryRow(buildIncrementSQL(counter) + ` RETURNING ` + counter))
}

func buildIncrementSQL(counter string) string {
	return `UPDATE state SET ` + counter + ` = ` + counter + ` + 1 WHERE id = 1`
}

const (
	// eventDataColumns are the columns of the values that [tx.bufferEvent] adds after firstColumn.
	eventDataColumns = `tenant, run_id, seq, parent, at, payload, hash, user_name`
	eventColumnCount = 9
)

// eventInserts contains the INSERT statement for i+1 events at index i.
type eventInserts [32]string

var (
	getEventInserts   = sync.OnceValue(func() *eventInserts { return buildEventInserts("events", "id") })
	getStagedInserts  = sync.OnceValue(func() *eventInserts { return buildEventInserts("recent_events", "id") })
	getPendingInserts = sync.OnceValue(func() *eventInserts { return buildEventInserts("pending_events", "epoch") })
)

func buildEventInserts(table, firstColumn string) *eventInserts {
	const row = `(?, ?, ?, ?, ?, ?, ?, ?, ?)`
	var statements eventInserts
	for i := range statements {
		statements[i] = `INSERT INTO ` + table + ` (` + firstColumn + `, ` + eventDataColumns + `) VALUES ` + strings.Repeat(row+`, `, i) + row
	}
	return &statements
}

func (t *tx) insertEvents() error {
	var inserts *eventInserts
	switch {
	case t.scope == lockRuns:
		inserts = getPendingInserts()
	case t.cache != nil:
		inserts = getStagedInserts()
		t.cache.stagedCount += len(t.events) / eventColumnCount
	default:
		inserts = getEventInserts()
	}
	for rest := t.events; len(rest) > 0; {
		count := min(len(rest)/eventColumnCount, len(inserts))
		if err := t.exec(inserts[count-1], rest[:count*eventColumnCount]...); err != nil {
			return err
		}
		rest = rest[count*eventColumnCount:]
	}
	return nil
}

func (t *tx) flushBuffers() error {
	if err := t.insertEvents(); err != nil {
		return err
	}
	if err := t.saveTimeline(); err != nil {
		return err
	}
	for _, id := range t.touchedRunIDs {
		if err := t.releaseRun(id); err != nil {
			return err
		}
	}
	if t.bounds == t.initialBounds {
		return nil
	}
	seal := t.bounds.ComputeMAC(t.keys.Chain)
	if t.scope == lockStore { // no pending event exists, and none can be written
		t.pendingEpoch++
	}
	return t.exec(`UPDATE state SET checkpoint_id = ?, checkpoint_hash = ?, head_id = ?, head_hash = ?, bounds_mac = ?, pending_epoch = ? WHERE id = 1`,
		t.bounds.Checkpoint.EventID, t.bounds.Checkpoint.Hash[:], t.bounds.Head.EventID, t.bounds.Head.Hash[:], seal[:], t.pendingEpoch)
}
