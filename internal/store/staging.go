package store

import "github.com/sentinel/sentinel/internal/engine/audit"

// SQLite logs entire pages, and inserting an event dirties one page in each index and the page of its
// run's row. New events are therefore inserted into the unindexed staging table recent_events, and
// flushed to events in bulk. The view all_events is the union of both tables. PostgreSQL logs rows, so
// events are not staged there.
const (
	// maxStagedEvents limits the rows that a reader scans, and the duration of a flush.
	maxStagedEvents = 512
	// maxCachedRuns limits the runs in a [writerCache].
	maxCachedRuns = 20_000
)

// flushStagedSQL moves staged events to events, and updates seq and used_at of their runs. It also runs
// on stores of earlier formats, so it does not name the columns of events.
var flushStagedSQL = []string{
	`UPDATE runs SET seq = last.seq + 1, used_at = max(used_at, last.at)
		FROM (SELECT run_id, max(seq) AS seq, max(at) AS at FROM recent_events GROUP BY run_id) AS last WHERE id = last.run_id`,
	`INSERT INTO events SELECT * FROM recent_events`,
	`DELETE FROM recent_events`,
}

// writerCache is the state after the writer's last commit. It must contain every active
// run that has staged events, since the run's row has an outdated seq.
type writerCache struct {
	dataVersion int64 // SQLite changes it when any other connection commits
	bounds      audit.ChainBounds
	runs        map[string]*runRow
	stagedCount int // rows in recent_events
}

// loadCache sets t.cache to last and returns true if no other connection has committed since last was
// saved and last has at most maxCachedRuns runs. Otherwise it creates an empty cache and flushes
// staged events.
func (t *tx) loadCache(last *writerCache) (isValid bool, err error) {
	version, err := scanColumn[int64](t.queryRow(`PRAGMA data_version`))
	if err != nil {
		return false, err
	}
	if last != nil && last.dataVersion == version && len(last.runs) <= maxCachedRuns {
		t.cache, t.runs, t.initialBounds = last, last.runs, last.bounds
		return true, nil
	}
	t.cache = &writerCache{dataVersion: version, runs: t.runs}
	if t.cache.stagedCount, err = scanColumn[int](t.queryRow(`SELECT count(*) FROM recent_events`)); err != nil {
		return false, err
	}
	return false, t.flushStagedEvents()
}

// flushStagedEvents moves the rows of recent_events to events.
func (t *tx) flushStagedEvents() error {
	if t.cache == nil || t.cache.stagedCount == 0 {
		return nil
	}
	t.cache.stagedCount = 0
	for _, statement := range flushStagedSQL {
		if err := t.exec(statement); err != nil {
			return err
		}
	}
	return nil
}

// countStagedEvents returns the cached number of staged events. The caller must hold w.connMu.
func (w *writer) countStagedEvents() int {
	if w.cache == nil {
		return 0
	}
	return w.cache.stagedCount
}

// commitStagedEvents flushes staged events in a separate transaction. If that
// fails, the next transaction flushes them. The caller must hold w.connMu.
func (w *writer) commitStagedEvents() { _ = w.commitBatch([]*change{{apply: (*tx).flushStagedEvents}}) }
