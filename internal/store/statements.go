package store

import (
	"database/sql"
	"errors"
	"time"
)

// statements runs queries, which are written in SQLite's dialect.
//
// Its methods take no context. [readerFactory] binds a reader to a context, and a transaction must not
// be aborted because one caller in its batch was cancelled.
type statements interface {
	queryRow(query string, args ...any) scanner
	forEachRow(visit func(scanner) error, query string, args ...any) error
}

// connection is a process's write connection. To save round trips it may defer begin, exec
// and deferQuery until another method needs a response. That method then returns their errors.
type connection interface {
	statements
	// begin starts a transaction and acquires its locks.
	begin(durability, lockRequest) error
	// readStartTime returns the store's time once the write lock is held.
	readStartTime() (time.Time, error)
	// deferQuery calls read with the single row that query returns. The call may be deferred until the
	// next round trip.
	deferQuery(read func(scanner) error, query string, args ...any) error
	// deferRows is deferQuery for any number of rows.
	deferRows(visit func(scanner) error, query string, args ...any) error
	// deferTimelinesQuery reads the timeline ids into target, and may be deferred like deferQuery. SQLite
	// has no timelines.
	deferTimelinesQuery(target *timelines) error
	exec(query string, args ...any) error
	// execAndCount returns how many rows the statement changed.
	execAndCount(query string, args ...any) (int64, error)
	// listMigrationPaths lists the migrations of the connection's dialect, in order.
	listMigrationPaths() []string
	// execScript runs SQL text that may contain several statements, without preparing it.
	execScript(text string) error
	commit() error
	rollback()
	// waitForRetry reports whether the transaction that began at started and failed
	// with err should be retried. If so, it sleeps for the backoff delay first.
	waitForRetry(started time.Time, err error) bool
	close() error
}

type scanner interface {
	Scan(targets ...any) error
}

// scanFunc adapts a function to [scanner].
type scanFunc func(targets ...any) error

func (f scanFunc) Scan(targets ...any) error { return f(targets...) }

// queryAll returns every row of a query, each read by scan.
func queryAll[T any](from statements, scan func(scanner) (T, error), query string, args ...any) (items []T, err error) {
	err = from.forEachRow(func(row scanner) error {
		item, err := scan(row)
		items = append(items, item)
		return err
	}, query, args...)
	if err != nil {
		return nil, err
	}
	return items, nil
}

// scanColumn scans a row that has a single column.
func scanColumn[T any](row scanner) (value T, err error) {
	err = row.Scan(&value)
	return value, err
}

// mapNoRows returns replacement if err is [sql.ErrNoRows], and otherwise err.
func mapNoRows(err, replacement error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return replacement
	}
	return err
}

// unixMicros scans a time in Unix microseconds. 0 and NULL scan as the zero time.
type unixMicros time.Time

func (m *unixMicros) Scan(source any) error {
	var stored sql.NullInt64
	err := stored.Scan(source)
	if stored.Int64 != 0 {
		*m = unixMicros(time.UnixMicro(stored.Int64).UTC())
	}
	return err
}
