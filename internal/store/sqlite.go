package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	_ "modernc.org/sqlite" // registers the database/sql driver

	"github.com/sentinel/sentinel/internal/keys"
)

// maxConnections is the size of the connection pool, including the write connection.
const maxConnections = 8

// OpenSQLite opens the store in the file at path, and creates the file if necessary.
func OpenSQLite(ctx context.Context, path string, ring *keys.Ring) (*Store, error) {
	return openSQLite(ctx, path, ring, upgradeStore)
}

// OpenExistingSQLite is [OpenSQLite], but fails with [ErrEmptied] instead of creating a store.
func OpenExistingSQLite(ctx context.Context, path string, ring *keys.Ring) (*Store, error) {
	return openSQLite(ctx, path, ring, upgradeExisting)
}

func openSQLite(ctx context.Context, path string, ring *keys.Ring, prepare prepareFunc) (store *Store, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: %w", path, err)
		}
	}()
	db, err := sql.Open("sqlite", buildSQLiteURL(path,
		"busy_timeout(10000)",
		"synchronous(FULL)",
		"fullfsync(1)", // macOS's fsync does not reach the disk
		"wal_autocheckpoint(16000)",
		"journal_size_limit(67108864)",
	))
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	if err := ensureInitialized(ctx, db, path); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	inspector := &lockInspector{databasePath: path}
	conn, err := connectSQLite(ctx, db, inspector)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return openStore(ctx, backend{
		newReader: newReaderFactory(&sqliteStatements{source: db}), conn: conn, listTables: listSQLiteTables, cacheEnabled: true,
		closeReader: func() error { return errors.Join(db.Close(), inspector.close()) },
	}, ring, prepare)
}

func buildSQLiteURL(path string, pragmas ...string) string {
	slashed := "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")
	return (&url.URL{Scheme: "file", Path: slashed, RawQuery: url.Values{"_pragma": pragmas}.Encode()}).String()
}

func listSQLiteTables(from statements) ([]string, error) {
	return queryAll(from, scanColumn[string], `SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'`)
}
