package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/keys"
)

// copyApplicationName is the PostgreSQL application_name of the connection that copies a store. That
// connection may hold the write lock for a long time.
const copyApplicationName = "sentinel store copy"

// CopyResult describes a store that has been copied.
type CopyResult struct {
	Rows   map[string]int64 // row count by table name
	Bounds audit.ChainBounds
}

// CopyFrom copies the SQLite store at path into the database, which must be empty. It commits only
// after every row has been read back and the copied hash chain is verified. The source must not be in
// use, since later writes would not be copied. onProgress receives the number of copied rows, and then the
// progress of the verification.
func (p *Postgres) CopyFrom(ctx context.Context, path string, ring *keys.Ring, onProgress ProgressFunc) (copied CopyResult, err error) {
	source, err := openExclusive(ctx, path, ring)
	if err != nil {
		return copied, err
	}
	defer source.Close()
	target := &postgresConnection{config: p.config.ConnConfig.Copy(), timeout: migrationTimeout}
	target.config.RuntimeParams["application_name"] = copyApplicationName
	defer target.close()
	if err := prepareCopy(target); err != nil {
		return copied, fmt.Errorf("%s: %w", p, err)
	}

	tables, err := listSQLiteTables(&sqliteStatements{source: source})
	if err != nil {
		return copied, err
	}
	copied.Rows = map[string]int64{}
	var rowCount int64
	countRow := func() {
		rowCount++
		if rowCount%MaxPageSize == 1 {
			onProgress.Report(rowCount, -1)
		}
	}
	for _, table := range tables {
		if table == formatTable {
			continue
		}
		if copied.Rows[table], err = copyTable(ctx, source, target.conn, table, countRow); err != nil {
			return copied, fmt.Errorf("copying %s: %w", table, err)
		}
	}
	if copied.Bounds, err = (&Store{keys: ring, newReader: newReaderFactory(target)}).VerifyAuditLog(ctx, nil, onProgress); err != nil {
		return copied, fmt.Errorf("audit log verification failed, so nothing was copied: %w", err)
	}
	return copied, target.commit()
}

// openExclusive opens the SQLite store at path with an exclusive lock. It fails if another process has
// the store open.
func openExclusive(ctx context.Context, path string, ring *keys.Ring) (*sql.DB, error) {
	checked, err := OpenExistingSQLite(ctx, path, ring)
	if err != nil {
		return nil, err
	}
	if err := checked.Close(); err != nil {
		return nil, err
	}
	db, err := sql.Open("sqlite", buildSQLiteURL(path, "locking_mode(EXCLUSIVE)"))
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	if _, err = db.ExecContext(ctx, `BEGIN EXCLUSIVE; `+strings.Join(flushStagedSQL, `; `)+`; COMMIT`); err == nil {
		return db, nil
	}
	if isSQLiteBusy(err) {
		err = errors.New("another process has it open; stop every `sentinel serve` and `sentinel stdio` on this data directory first")
	}
	return nil, errors.Join(fmt.Errorf("%s: %w", path, err), db.Close())
}

func prepareCopy(target *postgresConnection) error {
	if err := target.begin(synced, lockRequest{}); err != nil {
		return err
	}
	if err := target.execScript(`SET LOCAL idle_in_transaction_session_timeout = '10min'; SET LOCAL statement_timeout = 0`); err != nil {
		return err
	}
	if format, err := readFormat(target, listPostgresTables); err != nil {
		return err
	} else if format > 0 {
		return errors.New("the database already contains a store; copy into an empty database, before any replica starts on it")
	}
	return applyMigrations(target, 0, getNewestFormat())
}

func copyTable(ctx context.Context, source *sql.DB, target *pgx.Conn, table string, onRow func()) (int64, error) {
	rows, err := source.QueryContext(ctx, `SELECT * FROM `+table)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return 0, err
	}
	values, pointers := make([]any, len(columns)), make([]any, len(columns))
	for i := range values {
		pointers[i] = &values[i]
	}
	var sent, stored rowChecksum
	_, err = target.CopyFrom(ctx, pgx.Identifier{table}, columns, pgx.CopyFromFunc(func() ([]any, error) {
		if !rows.Next() {
			return nil, rows.Err()
		}
		err := rows.Scan(pointers...)
		row := encodeArguments(values)
		for i, value := range row {
			if blob, ok := value.([]byte); ok && blob == nil { // an empty blob, not NULL
				row[i] = []byte{}
			}
		}
		sent.add(row)
		onRow()
		return row, err
	}))
	if err != nil {
		return 0, err
	}

	storedRows, _ := target.Query(ctx, `SELECT `+strings.Join(columns, ", ")+` FROM `+table) // ForEachRow returns the error
	if _, err = pgx.ForEachRow(storedRows, pointers, func() error { stored.add(values); return nil }); err != nil {
		return 0, err
	} else if stored != sent {
		return 0, fmt.Errorf("the %d rows that were read back differ from the %d that were sent", stored.rows, sent.rows)
	}
	_, err = target.Exec(ctx, `ANALYZE `+table)
	return sent.rows, err
}

// rowChecksum is an order-independent checksum of rows.
type rowChecksum struct {
	rows int64
	sum  uint64
}

func (t *rowChecksum) add(row []any) {
	hash := sha256.Sum256(fmt.Appendf(nil, "%x", row))
	t.rows, t.sum = t.rows+1, t.sum+binary.BigEndian.Uint64(hash[:])
}
