package store

import (
	"context"
	"time"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/keys"
)

// An event's id and hash depend on the previous event, so only one transaction at a time can append to the
// chain. On PostgreSQL that would serialise the calls of all replicas. A transaction with [lockRuns]
// therefore commits its events, with a MAC but no id, to the table pending_events. Every other
// transaction begins by sequencing them: it moves them to the chain.

// lockScope is what a transaction locks on PostgreSQL. On SQLite, every transaction has [lockStore].
type lockScope int

const (
	// lockStore excludes all other transactions.
	lockStore lockScope = iota
	// lockRuns excludes [lockStore] and the transactions of the same runs. A change may write only rows that
	// belong to its run, and must not taint the run, since the run's row stores the id of the tainting event.
	lockRuns
	// lockChain excludes all but [lockRuns]. The transaction only sequences events.
	lockChain
)

// lockRequest names the locks of a transaction.
type lockRequest struct {
	scope  lockScope
	runIDs []string // for lockRuns
}

const (
	// sequencingDelay is how long a process lets its pending events accumulate.
	sequencingDelay = 100 * time.Millisecond
	// maxPendingEvents is the number of pending events after which a writer takes [lockStore] once. That
	// bounds the backlog if sequencing fails. It also starts a new epoch, so that queries skip the index entries of
	// sequenced events, which remain until PostgreSQL vacuums the table.
	maxPendingEvents = 8192
)

// sequencer runs the transactions with [lockChain], on its own connection so that calls do not wait for them.
type sequencer struct {
	writer  *writer
	cancel  context.CancelFunc
	stopped chan struct{}
}

// startSequencer sequences events on conn shortly after each commit of pending events by calls.
func startSequencer(conn connection, calls *writer) *sequencer {
	ctx, cancel := context.WithCancel(context.Background())
	s := &sequencer{writer: newWriter(backend{conn: conn}, calls.keys), cancel: cancel, stopped: make(chan struct{})}
	s.writer.hasPendingTable = true
	go s.writer.runCommitLoop()
	go func() {
		defer close(s.stopped)
		for {
			select {
			case <-ctx.Done():
				return
			case <-calls.pendingCommitted:
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(sequencingDelay):
			}
			_ = s.sequenceEvents(ctx) // after a failure the events stay pending, and any later sequencing moves them
		}
	}()
	return s
}

func (s *sequencer) sequenceEvents(ctx context.Context) error {
	return s.writer.submitChange(ctx, &change{scope: lockChain, apply: func(*tx) error { return nil }})
}

func (s *sequencer) close() error {
	s.cancel()
	<-s.stopped
	s.writer.stop()
	return s.writer.conn.close()
}

const isPendingSQL = `epoch = (SELECT pending_epoch FROM ` + stateRow + `)`

// sequenceBeforeRead makes every event that was committed before the call visible in the chain.
func (s *Store) sequenceBeforeRead(ctx context.Context) error {
	if s.sequencer == nil {
		return nil
	}
	hasPending, err := scanColumn[bool](s.newReader(ctx).queryRow(
		`SELECT (SELECT run_id FROM pending_events WHERE ` + isPendingSQL + ` ORDER BY run_id LIMIT 1) IS NOT NULL`))
	if err != nil || !hasPending {
		return err
	}
	return s.sequencer.sequenceEvents(ctx)
}

// An event reference identifies an event of a known run. It is the event's id if that is positive, and
// otherwise the result of toPendingReference.

func toPendingReference(seq int64) int64 { return -seq - 1 }

// selectEventIDSQL returns a query for the id of the event of the run runID with the sequence number seq, or 0. Both
// arguments are SQL expressions. It reads only the run's later events, also if there is no such event.
func selectEventIDSQL(runID, seq string) string {
	return `COALESCE((SELECT CASE WHEN events.seq = ` + seq + ` THEN id END FROM events
		WHERE events.run_id = ` + runID + ` AND events.seq <= ` + seq + ` ORDER BY id DESC LIMIT 1), 0)`
}

// pendingKey identifies an event by its run and its pending reference.
type pendingKey struct {
	runID     string
	reference int64
}

// resolveReference converts reference to an event of row into the form that the transaction's events
// require. It returns 0 if retention has removed the event.
func (t *tx) resolveReference(row *runRow, reference int64) (int64, error) {
	if reference >= 0 || t.scope == lockRuns {
		return reference, nil
	}
	if id, isSequenced := t.sequencedIDs[pendingKey{row.ID, reference}]; isSequenced {
		return id, nil
	}
	seq := toPendingReference(reference) // the function is its own inverse
	return scanColumn[int64](t.queryRow(`SELECT `+selectEventIDSQL(`?`, `?`), seq, row.ID, seq))
}

// computePendingMAC authenticates a pending event. Its id is 0, so the MAC is never the hash of a chained event.
func computePendingMAC(ring *keys.Ring, event audit.Event) keys.Sum {
	return audit.ChainNode{}.Next(ring.Chain, event).Hash
}

// appendPendingEvent buffers event for the table pending_events, and returns its reference.
func (t *tx) appendPendingEvent(event audit.Event) int64 {
	t.bufferEvent(t.pendingEpoch, event, computePendingMAC(t.keys, event))
	return toPendingReference(event.Seq)
}

// pendingEvent is a row of pending_events, with what the chain has of its run.
type pendingEvent struct {
	storedEvent
	chainedParentID int64 // 0 if the parent is pending too
	lastChainedSeq  int64 // -1 if the chain has no event of the run
}

// takePendingSQL orders events by time, but keeps each run's order even if the clock went back.
var takePendingSQL = `WITH taken AS (DELETE FROM pending_events WHERE ` + isPendingSQL + ` RETURNING *)
	SELECT 0, tenant, run_id, seq, parent, at, payload, user_name, hash,
		CASE WHEN parent < 0 THEN ` + selectEventIDSQL(`taken.run_id`, `-taken.parent - 1`) + ` ELSE parent END,
		COALESCE((SELECT events.seq FROM events WHERE events.run_id = taken.run_id ORDER BY id DESC LIMIT 1), -1)
	FROM taken ORDER BY max(at) OVER (PARTITION BY run_id ORDER BY seq), run_id, seq`

// deferPostgresState reads the epoch in the next round trip. Unless the transaction has [lockRuns], it also
// reads the timelines, and moves the pending events from their table to pending.
func (t *tx) deferPostgresState(pending *[]pendingEvent) error {
	err := t.deferQuery(func(row scanner) error { return row.Scan(&t.pendingEpoch) }, `SELECT pending_epoch FROM `+stateRow)
	if err != nil || t.scope == lockRuns {
		return err
	}
	if err := t.deferTimelinesQuery(&t.timelines); err != nil {
		return err
	}
	return t.deferRows(func(row scanner) (err error) {
		var event pendingEvent
		event.Event, err = scanEvent(extraColumnScanner{row, []any{&event.hash, &event.chainedParentID, &event.lastChainedSeq}})
		*pending = append(*pending, event)
		return err
	}, takePendingSQL)
}

// chainPendingEvents appends pending to the chain. An event that was altered, repeated or preceded by a deleted
// one is stored with an invalid hash, so that verification reports it like a modified event of the chain.
func (t *tx) chainPendingEvents(pending []pendingEvent) {
	if len(pending) == 0 {
		return
	}
	t.sequencedIDs = make(map[pendingKey]int64, len(pending))
	lastSeqs := map[string]int64{}
	for _, event := range pending {
		lastSeq, hasPrevious := lastSeqs[event.RunID]
		if !hasPrevious {
			lastSeq = event.lastChainedSeq
		}
		lastSeqs[event.RunID] = max(lastSeq, event.Seq)
		isAuthentic := keys.Sum(event.hash) == computePendingMAC(t.keys, event.Event) && (lastSeq < 0 || event.Seq == lastSeq+1)

		parentID, isParentPending := t.sequencedIDs[pendingKey{event.RunID, event.Parent}]
		if !isParentPending {
			parentID = event.chainedParentID
		}
		event.Parent = parentID
		node := t.extendChain(event.Event)
		if !isAuthentic {
			node.Hash = keys.Sum{}
		}
		t.bufferEvent(node.EventID, event.Event, node.Hash)
		t.sequencedIDs[pendingKey{event.RunID, toPendingReference(event.Seq)}] = node.EventID
	}
}

// containsRunEvent reports whether event was committed. One statement reads both tables, so that
// concurrent sequencing cannot hide the event.
func (t *tx) containsRunEvent(event audit.Event) (bool, error) {
	at := event.At.UnixMicro()
	return scanColumn[bool](t.queryRow(`SELECT EXISTS (SELECT 1 FROM pending_events WHERE `+isPendingSQL+` AND run_id = ? AND seq = ? AND at = ?)
		OR EXISTS (SELECT 1 FROM events WHERE at = ? AND id = `+selectEventIDSQL(`?`, `?`)+`)`,
		event.RunID, event.Seq, at, at, event.Seq, event.RunID, event.Seq))
}
