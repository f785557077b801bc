package engine

import (
	"context"
	"errors"
	"time"

	"github.com/sentinel/sentinel/internal/store"
)

const (
	// changePollInterval bounds the delay before an idle run or listener observes another process's run
	// reset, approved definition or new policy. A call never waits for a poll.
	changePollInterval = 250 * time.Millisecond
	cleanupInterval    = time.Second
	retentionInterval  = time.Hour
)

// SettingsChanged receives a value after any process has changed a pin or a policy. It
// supports one receiver.
func (e *Engine) SettingsChanged() <-chan struct{} { return e.settingsChanged }

func (e *Engine) signalSettingsChanged() {
	select {
	case e.settingsChanged <- struct{}{}:
	default:
	}
}

// pollChanges polls the store and applies the changes that are newer than the versions in applied,
// until ctx ends.
func (e *Engine) pollChanges(ctx context.Context, applied store.Versions) {
	runPeriodically(ctx, changePollInterval, func() {
		if err := e.applyChanges(ctx, &applied); err != nil {
			_ = e.ReportStoreFailure(err)
		}
	})
}

// applyChanges cancels ended runs and reloads changed policies. It advances each counter in applied
// once the corresponding step has succeeded.
func (e *Engine) applyChanges(ctx context.Context, applied *store.Versions) error {
	current, err := e.store.GetVersions(ctx)
	if err != nil {
		return err
	}
	if current.RunsEnded != applied.RunsEnded {
		ids, err := e.store.ListEndedRunIDs(ctx, applied.RunsEnded, current.RunsEnded)
		if err != nil {
			return err
		}
		e.runs.cancelRuns(ids...)
		applied.RunsEnded = current.RunsEnded
	}
	if current.Settings == applied.Settings {
		return nil
	}
	err = e.policies.reloadAll(ctx)
	e.signalSettingsChanged()
	if err == nil {
		applied.Settings = current.Settings
	}
	return err
}

// runCleanupLoop ends idle runs and deletes expired rows, until ctx ends.
func (e *Engine) runCleanupLoop(ctx context.Context) {
	touchInterval := e.options.RunIdleTimeout / 4
	runPeriodically(ctx, min(cleanupInterval, touchInterval), func() {
		var err error
		if ids := e.runs.collectActiveRuns(touchInterval); len(ids) > 0 {
			err = e.store.TouchRuns(ctx, ids)
		}
		if err == nil {
			err = errors.Join(e.store.ExpireRuns(ctx, e.options.RunIdleTimeout), e.store.DeleteExpiredRows(ctx))
		}
		if err != nil {
			_ = e.ReportStoreFailure(err)
		}
	})
}

// runRetentionLoop deletes the events that are older than the retention period, until ctx ends.
func (e *Engine) runRetentionLoop(ctx context.Context) {
	runPeriodically(ctx, retentionInterval, func() {
		if err := e.store.PruneAuditLog(ctx, time.Now().Add(-e.options.Retention)); err != nil && ctx.Err() == nil {
			e.logger.Error("audit log retention failed", "error", err)
		}
	})
}

// runSummaryLoop stores the summaries that the report of observe mode reads, until ctx ends.
func (e *Engine) runSummaryLoop(ctx context.Context) {
	const interval = 5 * time.Second
	const maxTransactionDuration = 15 * time.Second
	runPeriodically(ctx, interval, func() {
		if err := e.store.SummarizeObservations(ctx, time.Now().Add(-maxTransactionDuration)); err != nil {
			_ = e.ReportStoreFailure(err)
		}
	})
}

// runPeriodically calls job immediately, and again interval after each call, until ctx ends.
func runPeriodically(ctx context.Context, interval time.Duration, job func()) {
	for {
		job()
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
	}
}
