package store

import (
	"context"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/observe/summary"
)

// ObservationQuery selects observations.
type ObservationQuery struct {
	Tenant string    // empty selects all tenants
	Since  time.Time // the zero value selects all retained observations
}

// sealObservation returns the encrypted observation of a, or nil if a has none.
func (s *Store) sealObservation(a *Admission) []byte {
	if a.Observation == nil || !a.Decided.IsObserved {
		return nil
	}
	return s.sealValue(a.Observation, a.Run.ID)
}

// insertObservation stores sealed, unless it is nil, for the last event of row.
func (t *tx) insertObservation(row *runRow, sealed []byte) error {
	if sealed == nil {
		return nil
	}
	return t.exec(`INSERT INTO observations (at, run_id, seq, tenant, user_name, sealed) VALUES (?, ?, ?, ?, ?, ?)`,
		t.now.UnixMicro(), row.ID, row.seq-1, row.Tenant, row.User, sealed)
}

// addObservations adds each observation in bounds to builder. It keeps one page in memory.
func (s *Store) addObservations(ctx context.Context, builder *summary.Builder, bounds observationRange, onProgress ProgressFunc) error {
	type observationRow struct {
		at, seq int64
		runID   string
		owner   account.ID
		sealed  []byte
	}
	for last := (observationRow{at: bounds.startAt}); ; {
		var where conditions
		where.addFilter(`tenant = ?`, bounds.tenant)
		where.addCondition(`(at, run_id, seq) > (?, ?, ?) AND at < ?`, last.at, last.runID, last.seq, bounds.endAt)
		rows, err := queryAll(s.newReader(ctx), func(row scanner) (r observationRow, err error) {
			err = row.Scan(&r.at, &r.runID, &r.seq, &r.owner.Tenant, &r.owner.User, &r.sealed)
			return r, err
		}, `SELECT at, run_id, seq, tenant, user_name, sealed FROM observations WHERE TRUE`+where.text+` ORDER BY at, run_id, seq LIMIT ?`, append(where.args, MaxPageSize)...)
		if err != nil {
			return err
		}
		for _, row := range rows {
			var observation run.Observation
			if err := s.unsealValue(row.sealed, row.runID, &observation); err != nil {
				return err
			}
			builder.AddObservation(row.owner, observation)
		}
		onProgress.Report(builder.CountCalls(), -1)
		if len(rows) < MaxPageSize {
			return nil
		}
		last = rows[len(rows)-1]
	}
}

// pruneObservations deletes the observations that are older than before, and the summaries that count them.
func (s *Store) pruneObservations(ctx context.Context, before time.Time) error {
	for {
		newestAt, err := scanColumn[int64](s.newReader(ctx).queryRow(
			`SELECT COALESCE(max(at), 0) FROM (SELECT at FROM observations WHERE at < ? ORDER BY at LIMIT ?) AS batch`, before.UnixMicro(), pruneBatchSize))
		if err != nil {
			return err
		} else if newestAt == 0 {
			return s.deleteSummaries(ctx, `start_at < ?`, before.UnixMicro())
		}
		err = s.writer.submit(ctx, unsynced, func(tx *tx) error { return tx.exec(`DELETE FROM observations WHERE at <= ?`, newestAt) })
		if err != nil {
			return err
		}
	}
}
