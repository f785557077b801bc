package store

import (
	"context"
	"database/sql"
	"sync"
	"time"
)

// sqliteStatements runs queries on the pool or on one connection, and caches a prepared statement for
// each query.
type sqliteStatements struct {
	source interface {
		PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
	}
	prepared sync.Map // query → *sql.Stmt
}

func (s *sqliteStatements) prepareStatement(query string) (*sql.Stmt, error) {
	if statement, ok := s.prepared.Load(query); ok {
		return statement.(*sql.Stmt), nil
	}
	statement, err := s.source.PrepareContext(context.Background(), query)
	if err != nil {
		return nil, err
	}
	if first, raced := s.prepared.LoadOrStore(query, statement); raced {
		return first.(*sql.Stmt), statement.Close()
	}
	return statement, nil
}

func (s *sqliteStatements) queryRow(query string, args ...any) scanner {
	statement, err := s.prepareStatement(query)
	if err != nil {
		return scanFunc(func(...any) error { return err })
	}
	return statement.QueryRow(args...)
}

func (s *sqliteStatements) forEachRow(visit func(scanner) error, query string, args ...any) error {
	statement, err := s.prepareStatement(query)
	if err != nil {
		return err
	}
	rows, err := statement.Query(args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := visit(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// checkpointInterval is the number of commits between background checkpoints, about a third of the
// wal_autocheckpoint interval.
const checkpointInterval = 600

// sqliteConnection stays open for the store's lifetime. On a full disk, opening a new connection may
// fail, since the first connection rebuilds the write-ahead log's index.
type sqliteConnection struct {
	sqliteStatements
	conn          *sql.Conn
	inspector     *lockInspector
	durability    durability
	commits       int
	checkpointDue chan struct{} // signalled every checkpointInterval commits
	checkpointer  sync.WaitGroup
}

func connectSQLite(ctx context.Context, db *sql.DB, inspector *lockInspector) (*sqliteConnection, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	c := &sqliteConnection{sqliteStatements: sqliteStatements{source: conn}, conn: conn, inspector: inspector, durability: synced, checkpointDue: make(chan struct{}, 1)}
	// Background checkpoints shorten the writer's automatic checkpoint, which blocks every call.
	c.checkpointer.Go(func() {
		for range c.checkpointDue {
			_, _ = db.Exec(`PRAGMA wal_checkpoint(PASSIVE)`) // the writer reports any persistent error
		}
	})
	return c, nil
}

func (c *sqliteConnection) begin(durability durability, _ lockRequest) error {
	if durability != c.durability {
		// The pragma cannot be a cached prepared statement, since SQLite applies it at prepare time.
		pragma := `PRAGMA synchronous = NORMAL`
		if durability == synced {
			pragma = `PRAGMA synchronous = FULL`
		}
		if err := c.execScript(pragma); err != nil {
			return err
		}
		c.durability = durability
	}
	return c.inspector.describeBusy(c.exec(`BEGIN IMMEDIATE`))
}

func (c *sqliteConnection) readStartTime() (time.Time, error) {
	return time.Now().UTC().Truncate(time.Microsecond), nil
}

func (c *sqliteConnection) deferQuery(read func(scanner) error, query string, args ...any) error {
	return read(c.queryRow(query, args...))
}

func (c *sqliteConnection) deferTimelinesQuery(*timelines) error { return nil }

func (c *sqliteConnection) exec(query string, args ...any) error {
	_, err := c.execAndCount(query, args...)
	return err
}

func (c *sqliteConnection) execAndCount(query string, args ...any) (int64, error) {
	statement, err := c.prepareStatement(query)
	if err != nil {
		return 0, err
	}
	result, err := statement.Exec(args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (c *sqliteConnection) listMigrationPaths() []string { return sqliteMigrations }

func (c *sqliteConnection) execScript(text string) error {
	_, err := c.conn.ExecContext(context.Background(), text)
	return err
}

func (c *sqliteConnection) commit() error {
	c.commits++
	if c.commits%checkpointInterval == 0 {
		trySignal(c.checkpointDue)
	}
	return c.exec(`COMMIT`)
}

func (c *sqliteConnection) rollback() {
	_ = c.exec(`ROLLBACK`) // after some errors SQLite has already rolled back
}

func (c *sqliteConnection) waitForRetry(time.Time, error) bool { return false }

func (c *sqliteConnection) close() error {
	close(c.checkpointDue)
	c.checkpointer.Wait()
	for _, statement := range c.prepared.Range {
		statement.(*sql.Stmt).Close() // SQLite keeps a connection and its locks while any statement is open
	}
	return c.conn.Close()
}

func (c *sqliteConnection) deferRows(visit func(scanner) error, query string, args ...any) error {
	return c.forEachRow(visit, query, args...)
}
