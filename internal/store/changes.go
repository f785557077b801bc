package store

import "context"

// Changes are the rows of API keys or overrides that changed after a version.
type Changes[T any] struct {
	// Version is the afterVersion argument of the next read.
	Version int64
	// IsComplete means that Rows replaces all earlier results: the read is the first, or the store was
	// restored to an earlier version.
	IsComplete bool
	Rows       []T
}

// readChanges returns the rows of query, a SELECT without a WHERE clause, that changed after
// afterVersion. A row that changes during the call may be returned by the next call too.
func readChanges[T any](ctx context.Context, s *Store, afterVersion int64, scan func(scanner) (T, error), query string) (changes Changes[T], err error) {
	changes.Version, err = scanColumn[int64](s.newReader(ctx).queryRow(`SELECT limiter_version FROM ` + stateRow))
	if err != nil || changes.Version == afterVersion {
		return changes, err
	}
	if changes.Version < afterVersion {
		afterVersion = 0
	}
	changes.IsComplete = afterVersion == 0
	changes.Rows, err = queryAll(s.newReader(ctx), scan, query+` WHERE version > ?`, afterVersion)
	return changes, err
}

func (t *tx) incrementLimiterVersion() (int64, error) { return t.incrementCounter("limiter_version") }
