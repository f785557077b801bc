package store

import (
	"context"
	"fmt"
	"time"

	"github.com/sentinel/sentinel/internal/observe/summary"
)

// A stored summary counts all observations of one scope in one period. A summary of level 0 covers
// about leafObservationCount observations, and one of a higher level covers summaryFanOut summaries of
// the level below, so that any period consists of a logarithmic number of summaries. Summaries are
// immutable and redundant: where one is missing, the observations are read instead.
const (
	leafObservationCount = 256
	summaryFanOut        = 4
)

// observationRange selects the observations of tenant, or of all tenants if that is empty, with times in
// [startAt, endAt).
type observationRange struct {
	tenant         string
	startAt, endAt int64 // Unix microseconds
}

// formatID returns the associated data of the encrypted summary of r.
func (r observationRange) formatID() string {
	return fmt.Sprintf("summary %d %d %s", r.startAt, r.endAt, r.tenant)
}

// CountObservations summarises the observations that query selects. It calls onProgress with the number
// of observations counted and a total of -1.
func (s *Store) CountObservations(ctx context.Context, query ObservationQuery, onProgress ProgressFunc) (summary.Summary, error) {
	newestAt, err := scanColumn[int64](s.newReader(ctx).queryRow(`SELECT COALESCE(max(at), 0) FROM observations`))
	if err != nil {
		return summary.Summary{}, err
	}
	return s.countObservationRange(ctx, observationRange{query.Tenant, query.Since.UnixMicro(), newestAt + 1}, onProgress)
}

// countObservationRange covers remaining with the longest stored summaries, and reads the observations between them.
func (s *Store) countObservationRange(ctx context.Context, remaining observationRange, onProgress ProgressFunc) (summary.Summary, error) {
	var builder summary.Builder
	for remaining.startAt < remaining.endAt {
		covered, stored, err := s.findFirstSummary(ctx, remaining)
		if err != nil {
			return summary.Summary{}, err
		}
		if err := s.addObservations(ctx, &builder, observationRange{remaining.tenant, remaining.startAt, covered.startAt}, onProgress); err != nil {
			return summary.Summary{}, err
		}
		builder.AddSummary(stored)
		remaining.startAt = covered.endAt
	}
	return builder.Build(), nil
}

// findFirstSummary returns the longest of the earliest summaries in bounds. If there is none, it returns an
// empty summary of the empty range at the end of bounds.
func (s *Store) findFirstSummary(ctx context.Context, bounds observationRange) (covered observationRange, stored summary.Summary, err error) {
	covered = observationRange{bounds.tenant, bounds.endAt, bounds.endAt}
	var sealed []byte
	err = s.newReader(ctx).queryRow(`SELECT start_at, end_at, sealed FROM observation_summaries
		WHERE tenant = ? AND start_at >= ? AND start_at < ? AND end_at <= ? ORDER BY start_at, end_at DESC LIMIT 1`,
		bounds.tenant, bounds.startAt, bounds.endAt, bounds.endAt).Scan(&covered.startAt, &covered.endAt, &sealed)
	if err != nil {
		return covered, stored, mapNoRows(err, nil)
	}
	err = s.unsealValue(sealed, covered.formatID(), &stored)
	return covered, stored, err
}

// SummarizeObservations stores the missing summaries of the observations that are older than before. No
// transaction that began earlier than before may be open. Any number of processes may call it concurrently.
func (s *Store) SummarizeObservations(ctx context.Context, before time.Time) error {
	endAt := s.writer.toStoreTime(before).UnixMicro()
	// After the clock is set back, new observations may fall into a summary's period.
	if err := s.deleteSummaries(ctx, `end_at > ?`, endAt+time.Second.Microseconds()); err != nil {
		return err
	}
	for {
		leaf, isComplete, err := s.findNextSummaryRange(ctx, "", 0, endAt)
		if err != nil || !isComplete {
			return err
		}
		tenants, err := queryAll(s.newReader(ctx), scanColumn[string], `SELECT DISTINCT tenant FROM observations WHERE at >= ? AND at < ?`, leaf.startAt, leaf.endAt)
		if err != nil {
			return err
		}
		for _, tenant := range append(tenants, "") {
			if err := s.extendSummaries(ctx, tenant, 0, leaf.endAt); err != nil {
				return err
			}
		}
	}
}

// extendSummaries stores each complete summary of tenant that ends by endAt, at level and above.
func (s *Store) extendSummaries(ctx context.Context, tenant string, level int, endAt int64) error {
	for {
		covered, isComplete, err := s.findNextSummaryRange(ctx, tenant, level, endAt)
		if err != nil || !isComplete {
			return err
		}
		counted, err := s.countObservationRange(ctx, covered, nil)
		if err != nil {
			return err
		}
		sealed := s.sealValue(counted, covered.formatID())
		err = s.writer.submit(ctx, unsynced, func(tx *tx) error {
			return tx.exec(`INSERT INTO observation_summaries (tenant, level, start_at, end_at, sealed) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING`,
				tenant, level, covered.startAt, covered.endAt, sealed)
		})
		if err != nil {
			return err
		}
		if err := s.extendSummaries(ctx, tenant, level+1, endAt); err != nil {
			return err
		}
	}
}

// findNextSummaryRange returns the range of the summary that follows the newest one of tenant at level,
// and whether enough observations or lower summaries end by endAt to fill it.
func (s *Store) findNextSummaryRange(ctx context.Context, tenant string, level int, endAt int64) (next observationRange, isComplete bool, err error) {
	reader := s.newReader(ctx)
	startAt, err := scanColumn[int64](reader.queryRow(`SELECT COALESCE(max(end_at), 0) FROM observation_summaries WHERE tenant = ? AND level = ?`, tenant, level))
	if err != nil {
		return next, false, err
	}
	var where conditions
	var partsSQL string
	var requiredCount int
	if level == 0 {
		where.addFilter(`tenant = ?`, tenant)
		where.addCondition(`at >= ? AND at < ?`, startAt, endAt)
		partsSQL, requiredCount = `SELECT at AS start_at, at + 1 AS end_at FROM observations WHERE TRUE`+where.text+` ORDER BY at`, leafObservationCount
	} else {
		where.addCondition(`tenant = ? AND level = ? AND end_at > ? AND end_at <= ?`, tenant, level-1, startAt, endAt)
		partsSQL, requiredCount = `SELECT start_at, end_at FROM observation_summaries WHERE TRUE`+where.text+` ORDER BY end_at`, summaryFanOut
	}
	next.tenant = tenant
	var partCount int
	err = reader.queryRow(`SELECT count(*), COALESCE(min(start_at), 0), COALESCE(max(end_at), 0) FROM (`+partsSQL+` LIMIT ?) AS parts`,
		append(where.args, requiredCount)...).Scan(&partCount, &next.startAt, &next.endAt)
	return next, partCount == requiredCount, err
}

// deleteSummaries deletes the summaries that match condition, whose only parameter is bound, in batches.
func (s *Store) deleteSummaries(ctx context.Context, condition string, bound int64) error {
	for {
		_, err := scanColumn[int](s.newReader(ctx).queryRow(`SELECT 1 FROM observation_summaries WHERE `+condition+` LIMIT 1`, bound))
		if err != nil {
			return mapNoRows(err, nil)
		}
		err = s.writer.submit(ctx, unsynced, func(tx *tx) error {
			return tx.exec(`DELETE FROM observation_summaries WHERE (tenant, level, end_at) IN
				(SELECT tenant, level, end_at FROM observation_summaries WHERE `+condition+` LIMIT 100)`, bound)
		})
		if err != nil {
			return err
		}
	}
}
