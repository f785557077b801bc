package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"

	"github.com/gofrs/flock"
)

const applicationID = 0x53454e54 // "SENT"

// ensureInitialized creates the file at path, and initializes db if it is new or restored. Switching to
// WAL is not safe from two concurrent processes, so it takes an exclusive file lock. Processes that open
// an initialized database share that lock, and do not wait for each other.
func ensureInitialized(ctx context.Context, db *sql.DB, path string) error {
	lock := flock.New(path + ".lock")
	defer lock.Close()
	if err := lock.RLock(); err != nil {
		return err
	}
	// SQLite would create the file world-readable, and copies its mode to the write-ahead log. O_EXCL
	// avoids opening an existing file, since closing it would release this process's locks on it.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		file.Close()
	}
	isInitialized, err := scanColumn[bool](db.QueryRowContext(ctx,
		`SELECT application_id = ? AND journal_mode = 'wal' FROM pragma_application_id, pragma_journal_mode`, applicationID))
	if err != nil || isInitialized {
		return err
	}
	if err := lock.Unlock(); err != nil {
		return err
	}
	if err := lock.Lock(); err != nil {
		return err
	}
	return initializeDatabase(ctx, db)
}

// initializeDatabase sets the application id and WAL mode of a new or restored database. It does not
// modify a database that belongs to another program. VACUUM INTO loses the journal mode, and an SQL
// dump loses both settings.
func initializeDatabase(ctx context.Context, db *sql.DB) error {
	var id int
	var isEmpty, hasFormatTable bool
	err := db.QueryRowContext(ctx, `SELECT application_id, NOT EXISTS (SELECT 1 FROM sqlite_schema),
		EXISTS (SELECT 1 FROM sqlite_schema WHERE name = ?) FROM pragma_application_id`, formatTable).Scan(&id, &isEmpty, &hasFormatTable)
	if err != nil {
		return err
	}
	pragmas := `PRAGMA journal_mode = WAL`
	if id != applicationID {
		if !isEmpty && !hasFormatTable {
			return errors.New("this database belongs to another program; move it, or choose another data directory")
		}
		// A commit changes a few bytes in each of several pages, and the log stores entire pages.
		pragmas = fmt.Sprintf(`PRAGMA page_size = 2048; %s; PRAGMA application_id = %d`, pragmas, applicationID)
	}
	_, err = db.ExecContext(ctx, pragmas)
	return err
}
