package store

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sentinel/sentinel/internal/config/database"
	"github.com/sentinel/sentinel/internal/keys"
)

// retryWindow is how long operations are retried during an outage before they fail.
const retryWindow = 5 * time.Second

// queryTimeout limits each round trip to PostgreSQL.
const queryTimeout = 5 * time.Second

// MaxOperationTimeout is the longer of PostgreSQL's query timeout and retry window.
const MaxOperationTimeout = max(queryTimeout, retryWindow)

// Postgres is a PostgreSQL database. Its String method omits the password.
type Postgres struct {
	settings *database.Postgres
	config   *pgxpool.Config
}

// NewPostgres applies the store's connection defaults to settings. It opens no connection.
func NewPostgres(settings *database.Postgres) *Postgres {
	config := settings.PoolConfig()
	if !settings.HasOption("pool_max_conns") {
		config.MaxConns = maxConnections - 2 // the writer and the sequencer have their own
	}
	// A failed query is retried and resets the whole pool. A failed ping would discard only one connection.
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	conn := config.ConnConfig
	if conn.ValidateConnect == nil && !settings.HasOption("target_session_attrs") {
		conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite // a standby would show stale labels
	}
	if conn.ConnectTimeout == 0 {
		conn.ConnectTimeout = queryTimeout * 2 / 5 // per host, so that an unresponsive host leaves time for the next
	}
	if conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = "sentinel"
	}
	conn.RuntimeParams["client_encoding"] = "UTF8"
	return &Postgres{settings, config}
}

func (p *Postgres) String() string { return p.settings.String() }

// Create opens the store in the database, and creates or migrates it if necessary.
func (p *Postgres) Create(ctx context.Context, ring *keys.Ring) (*Store, error) {
	return p.openStore(ctx, ring, upgradeAndMark)
}

// Open opens the store in the database without modifying it. It may fail with [ErrNoStore].
func (p *Postgres) Open(ctx context.Context, ring *keys.Ring) (*Store, error) {
	return p.openStore(ctx, ring, requireCurrentFormat)
}

func (p *Postgres) openStore(ctx context.Context, ring *keys.Ring, prepare prepareFunc) (*Store, error) {
	config := p.config.Copy()
	// Unnamed statements are planned for their parameter values on each execution. A generic plan can scan
	// the entire audit log to find the few events of one run.
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, err
	}
	conn := &postgresConnection{config: p.config.ConnConfig, timeout: queryTimeout}
	store, err := openStore(ctx, backend{
		newReader: newPostgresReaderFactory(pool), conn: conn, listTables: listPostgresTables,
		sequencerConn: &postgresConnection{config: p.config.ConnConfig, timeout: queryTimeout},
		closeReader:   func() error { pool.Close(); return nil },
	}, ring, rejectDropped(prepare))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p, err)
	}
	return store, nil
}

// listPostgresTables lists the current schema's tables, except those of extensions.
func listPostgresTables(from statements) ([]string, error) {
	encoding, err := scanColumn[string](from.queryRow(`SELECT current_setting('server_encoding')`))
	if err != nil {
		return nil, err
	} else if encoding != "UTF8" && encoding != "SQL_ASCII" {
		return nil, fmt.Errorf("the database's encoding is %s; create one with ENCODING 'UTF8'", encoding)
	}
	return queryAll(from, scanColumn[string], `SELECT relname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
		WHERE nspname = current_schema() AND relkind IN ('r', 'p')
		AND NOT EXISTS (SELECT 1 FROM pg_depend WHERE objid = pg_class.oid AND deptype = 'e')`)
}
