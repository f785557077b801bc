package app

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"unicode"

	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/datadir"
	"github.com/sentinel/sentinel/internal/keys"
	"github.com/sentinel/sentinel/internal/store"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// ErrNoStore means that no store has been created in the data directory or the database.
var ErrNoStore = store.ErrNoStore

// OpenStore opens the configured store, and never creates one.
func OpenStore(ctx context.Context, cfg *config.Config) (*store.Store, error) {
	if cfg.Postgres != nil {
		opened, err := store.NewPostgres(cfg.Postgres).Open(ctx, keys.Derive(cfg.SecretKey))
		if errors.Is(err, ErrNoStore) {
			err = fmt.Errorf("%w in %s; `sentinel serve` creates one, and `sentinel store copy` copies one from SQLite", ErrNoStore, cfg.Postgres)
		}
		return opened, explainPostgresError(err)
	}
	if err := requireSQLite(cfg); err != nil {
		return nil, err
	}
	opened, _, err := createStore(ctx, cfg)
	return opened, err
}

func requireSQLite(cfg *config.Config) error {
	switch dir := datadir.Dir(cfg.DataDir); {
	case dir.WasStoreCreated():
		return checkStoreFile(dir)
	case !dir.HasStore():
		return fmt.Errorf("%w in %s; use the same -c FILE or SENTINEL_DATA_DIR as the server", ErrNoStore, cfg.DataDir)
	}
	return nil
}

// checkStoreFile fails if the store that was created in dir is missing or empty. It must run
// before SQLite opens the file, which would delete the write-ahead log of an empty database.
func checkStoreFile(dir datadir.Dir) error {
	if dir.HasStore() {
		return nil
	}
	return explainSQLiteError(fmt.Errorf("%w: %s is missing or empty", store.ErrEmptied, dir.StorePath()), dir)
}

// CopyStore copies the SQLite store in the data directory to the configured PostgreSQL database.
func CopyStore(ctx context.Context, cfg *config.Config, onProgress store.ProgressFunc) (store.CopyResult, error) {
	if cfg.Postgres == nil {
		return store.CopyResult{}, config.Invalid(errors.New("set SENTINEL_DATABASE_URL, or database_url, to the empty PostgreSQL database to copy to"))
	} else if err := requireSQLite(cfg); err != nil {
		return store.CopyResult{}, err
	}
	copied, err := store.NewPostgres(cfg.Postgres).CopyFrom(ctx, datadir.Dir(cfg.DataDir).StorePath(), keys.Derive(cfg.SecretKey), onProgress)
	return copied, explainKeyError(err, "set SENTINEL_SECRET_KEY to its previous value, or to the contents of secret.key in the data directory")
}

func explainKeyError(err error, hint string) error {
	if errors.Is(err, store.ErrWrongKey) {
		return config.Invalid(fmt.Errorf("%w; %s", err, hint))
	}
	return err
}

// explainEmptiedError adds the recovery options to [store.ErrEmptied].
func explainEmptiedError(err error, resetSteps string) error {
	if errors.Is(err, store.ErrEmptied) {
		return fmt.Errorf("%w; restore it from a backup. To start with an empty store, which loses every run's labels and the audit log, %s", err, resetSteps)
	}
	return err
}

func explainPostgresError(err error) error {
	err = explainEmptiedError(err, "use a new database, or drop Sentinel's tables and run COMMENT ON DATABASE name IS NULL")
	return explainKeyError(err, "set SENTINEL_SECRET_KEY to the value that the other replicas use")
}

func explainSQLiteError(err error, dir datadir.Dir) error {
	err = explainEmptiedError(err, fmt.Sprintf("delete store.* and secret.key in %s", dir))
	return explainKeyError(err, "set SENTINEL_SECRET_KEY to its previous value, or unset it if the key is in the data directory")
}

func createStore(ctx context.Context, cfg *config.Config) (*store.Store, *keys.Ring, error) {
	if cfg.Postgres != nil {
		ring := keys.Derive(cfg.SecretKey)
		opened, err := store.NewPostgres(cfg.Postgres).Create(ctx, ring)
		return opened, ring, explainPostgresError(err)
	}
	dir := datadir.Dir(cfg.DataDir)
	if err := dir.Create(); err != nil {
		return nil, nil, err
	}
	if !dir.WasStoreCreated() {
		unlock, err := dir.LockStoreCreation()
		if err != nil {
			return nil, nil, err
		}
		defer func() { _ = unlock() }()
	}
	openSQLite := store.OpenSQLite
	if dir.WasStoreCreated() { // possibly by the process that held the lock
		if err := checkStoreFile(dir); err != nil {
			return nil, nil, err
		}
		openSQLite = store.OpenExistingSQLite
	}
	secret, err := loadSecretKey(cfg, dir)
	if err != nil {
		return nil, nil, err
	}
	ring := keys.Derive(secret)
	opened, err := openSQLite(ctx, dir.StorePath(), ring)
	if err != nil {
		return nil, nil, explainSQLiteError(err, dir)
	}
	if err := dir.MarkStoreCreated(); err != nil {
		return nil, nil, errors.Join(err, opened.Close())
	}
	return opened, ring, nil
}

// loadSecretKey returns cfg.SecretKey if it is set, and otherwise the key stored in dir. It generates
// a key only if dir has no store.
func loadSecretKey(cfg *config.Config, dir datadir.Dir) (strictdecode.Secret, error) {
	if cfg.SecretKey != "" {
		return cfg.SecretKey, nil
	} else if !dir.HasStore() {
		return dir.EnsureSecret(datadir.PendingSecretKey)
	}
	for _, file := range []datadir.SecretFile{datadir.SecretKey, datadir.PendingSecretKey} {
		if secret, err := dir.ReadSecret(file); !errors.Is(err, fs.ErrNotExist) {
			return secret, err
		}
	}
	return "", config.Invalid(fmt.Errorf("the data directory %s has a store but no secret.key; restore that file, or set SENTINEL_SECRET_KEY to its previous value", dir))
}

// FormatCommandPrefix returns the shell command prefix that runs Sentinel on the store of cfg.
func FormatCommandPrefix(cfg *config.Config) string {
	if cfg.Postgres != nil && cfg.File != "" {
		return "sentinel -c " + quoteShellWord(cfg.File)
	} else if cfg.Postgres != nil || cfg.DataDir == config.DefaultDataDir() {
		return "sentinel"
	}
	return "sentinel --data-dir " + quoteShellWord(cfg.DataDir)
}

func quoteShellWord(word string) string {
	if strings.ContainsFunc(word, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(`/\:._-`, r)
	}) {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return word
}
