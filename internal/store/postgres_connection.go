package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// writeLockID is the advisory lock ("SENT") that [lockStore] holds exclusively, and [lockRuns] shared.
	// Unlike a row lock it is granted in FIFO order, so no replica starves.
	writeLockID = `1397050964`
	// chainLockID is the advisory lock of [lockStore] and [lockChain].
	chainLockID = `1397050965`
	// idleTransactionTimeout is how long a stalled replica may hold the write lock.
	idleTransactionTimeout = `'3s'`
	// writeLockTimeout must be between idleTransactionTimeout and queryTimeout.
	writeLockTimeout = `'4s'`
	// migrationTimeout bounds a migration or a copy.
	migrationTimeout = 6 * time.Hour
)

// beginSettings are transaction-local, so that they work behind a pooler. JIT compilation
// would take longer than any of these queries. A cached plan that was made for an empty table must not
// scan that table once it has grown.
//
// Every commit waits for the write-ahead log, regardless of its [durability]: with synchronous_commit
// off, an acknowledged commit would not survive a crash of PostgreSQL. A stronger setting is kept.
const beginSettings = `SELECT set_config('idle_in_transaction_session_timeout', ` + idleTransactionTimeout + `, true),
	set_config('lock_timeout', ` + writeLockTimeout + `, true), set_config('jit', 'off', true),
	set_config('enable_seqscan', 'off', true),
	CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`

// postgresConnection pipelines pending statements, so that a batch takes two
// round trips: one to begin and read, and one to write and commit.
type postgresConnection struct {
	config  *pgx.ConnConfig
	timeout time.Duration
	conn    *pgx.Conn // nil until it is needed
	pending pgx.Batch
	outage  outage
	// hasTimeline is false on a server that does not expose its log position.
	hasTimeline bool
}

func (c *postgresConnection) connect() error {
	if c.conn != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), queryTimeout)
	defer cancel()
	conn, err := connectWriter(ctx, c.config)
	if err != nil {
		return classifyError(err, true)
	}
	_, err = conn.Exec(ctx, `SELECT `+currentTimelineSQL)
	c.conn, c.hasTimeline = conn, err == nil
	if conn.IsClosed() {
		return classifyError(err, true)
	}
	return nil
}

// currentTimelineSQL extracts the timeline id from the name of the current log file, which starts with it in hex.
const currentTimelineSQL = `CAST(CAST('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8) AS bit(32)) AS bigint)`

func (c *postgresConnection) deferTimelinesQuery(target *timelines) error {
	if !c.hasTimeline {
		return nil
	}
	return c.deferQuery(func(row scanner) error { return row.Scan(&target.stored, &target.current) },
		`SELECT timeline, `+currentTimelineSQL+` FROM `+stateRow)
}

// connectWriter opens a connection that uses named prepared statements only if it has a dedicated
// backend. A pooler may run each transaction on another backend, where the names are unknown or in
// use. A pooler is detected by the synthetic process id that it reports for cancel requests.
func connectWriter(ctx context.Context, config *pgx.ConnConfig) (*pgx.Conn, error) {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	var backendPID uint32
	err = conn.QueryRow(ctx, `SELECT pg_backend_pid()`, pgx.QueryExecModeExec).Scan(&backendPID)
	if err == nil && backendPID == conn.PgConn().PID() {
		return conn, nil
	}
	_ = conn.Close(ctx) // only the Terminate message can fail
	if err != nil {
		return nil, err
	}
	pooled := config.Copy()
	pooled.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	return pgx.ConnectConfig(ctx, pooled)
}

// runWithTimeout calls exchange with a context that expires after timeout, and passes its error to
// [classifyError].
func (c *postgresConnection) runWithTimeout(timeout time.Duration, exchange func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	err := exchange(ctx)
	return classifyError(err, c.conn.IsClosed())
}

func (c *postgresConnection) sendPending() error {
	batch := c.pending
	c.pending = pgx.Batch{}
	if batch.Len() == 0 {
		return nil
	}
	return c.runWithTimeout(c.timeout, func(ctx context.Context) error { return c.conn.SendBatch(ctx, &batch).Close() })
}

func (c *postgresConnection) enqueueStatement(query string, args []any) *pgx.QueuedQuery {
	return c.pending.Queue(translateQuery(query), encodeArguments(args)...)
}

func (c *postgresConnection) begin(_ durability, locks lockRequest) error {
	if err := c.connect(); err != nil {
		return err
	}
	// At a stricter isolation level, reads would not see transactions that committed during the wait for
	// the write lock.
	c.enqueueStatement(`BEGIN ISOLATION LEVEL READ COMMITTED`, nil)
	c.enqueueStatement(beginSettings, nil)
	switch locks.scope {
	case lockStore:
		c.enqueueStatement(`SELECT pg_advisory_xact_lock(`+chainLockID+`)`, nil)
		c.enqueueStatement(`SELECT pg_advisory_xact_lock(`+writeLockID+`)`, nil)
	case lockChain:
		c.enqueueStatement(`SELECT pg_advisory_xact_lock(`+chainLockID+`)`, nil)
	case lockRuns:
		c.enqueueStatement(`SELECT pg_advisory_xact_lock_shared(`+writeLockID+`)`, nil)
		c.enqueueStatement(lockRunsSQL, []any{locks.runIDs})
	}
	return nil
}

// lockRunsSQL locks runs by their value sets, which the runs of a conversation share. The order prevents deadlocks.
const lockRunsSQL = `SELECT pg_advisory_xact_lock(` + writeLockID + `, lock_id) FROM (
	SELECT DISTINCT CAST(value_set % 2147483648 AS integer) AS lock_id FROM runs WHERE id = ANY(?) ORDER BY lock_id) AS ordered`

func (c *postgresConnection) readStartTime() (time.Time, error) {
	now, err := scanColumn[time.Time](c.queryRow(`SELECT clock_timestamp()`))
	return now.UTC(), err
}

func (c *postgresConnection) deferQuery(read func(scanner) error, query string, args ...any) error {
	c.enqueueStatement(query, args).QueryRow(func(row pgx.Row) error { return read(postgresRow{row}) })
	return nil
}

func (c *postgresConnection) queryRow(query string, args ...any) scanner {
	return queryFirstRow(c, query, args)
}

func (c *postgresConnection) deferRows(visit func(scanner) error, query string, args ...any) error {
	c.enqueueStatement(query, args).Query(func(rows pgx.Rows) error { return visitRows(rows, visit) })
	return nil
}

func (c *postgresConnection) forEachRow(visit func(scanner) error, query string, args ...any) error {
	if err := c.deferRows(visit, query, args...); err != nil {
		return err
	}
	return c.sendPending()
}

func (c *postgresConnection) exec(query string, args ...any) error {
	c.enqueueStatement(query, args)
	return nil
}

func (c *postgresConnection) execAndCount(query string, args ...any) (changed int64, err error) {
	c.enqueueStatement(query, args).Exec(func(tag pgconn.CommandTag) error {
		changed = tag.RowsAffected()
		return nil
	})
	err = c.sendPending()
	return changed, err
}

func (c *postgresConnection) listMigrationPaths() []string { return postgresMigrations }

func (c *postgresConnection) execScript(text string) error {
	if err := c.sendPending(); err != nil {
		return err
	}
	return c.runWithTimeout(migrationTimeout, func(ctx context.Context) error {
		return c.conn.PgConn().Exec(ctx, text).Close()
	})
}

func (c *postgresConnection) commit() error {
	c.enqueueStatement(`COMMIT`, nil).Exec(func(tag pgconn.CommandTag) error {
		if tag.String() != "COMMIT" {
			return pgx.ErrTxCommitRollback
		}
		return nil
	})
	return c.sendPending()
}

func (c *postgresConnection) rollback() {
	c.pending = pgx.Batch{}
	if c.conn == nil {
		return
	}
	if c.runWithTimeout(queryTimeout, func(ctx context.Context) error { return c.conn.PgConn().Exec(ctx, `ROLLBACK`).Close() }) != nil {
		_ = c.close() // closing also rolls back
	}
}

func (c *postgresConnection) waitForRetry(started time.Time, err error) bool {
	if errors.Is(err, errBusy) && c.conn != nil {
		c.terminateStalledWriter()
	} else if isTransient(err) {
		_ = c.close() // a new connection may reach another host
	}
	return c.outage.waitForRetry(started, err)
}

// terminateStalledWriter ends the backend of a replica that holds the write lock and stalled within
// a pipeline. idle_in_transaction_session_timeout applies only between pipelines.
func (c *postgresConnection) terminateStalledWriter() {
	// If the role may not terminate backends, the caller keeps waiting for the lock.
	_, _ = c.execAndCount(`SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE locktype = 'advisory' AND classid = 0 AND objid IN (` + writeLockID + `, ` + chainLockID + `) AND granted AND datname = current_database()
		AND wait_event_type = 'Client' AND state_change < clock_timestamp() - interval ` + idleTransactionTimeout + `
		AND application_name <> '` + copyApplicationName + `'`)
}

func (c *postgresConnection) close() error {
	if c.conn == nil {
		return nil
	}
	conn := c.conn
	c.conn = nil
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // only the Terminate message can fail
	return nil
}
