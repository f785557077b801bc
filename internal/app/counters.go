package app

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/sentinel/sentinel/internal/limiter/journal"
	"github.com/sentinel/sentinel/internal/limiter/memstore"
)

// countersFile is the name in the data directory of the embedded rate-limit store's file.
const countersFile = "counters.bin"

// startCounterJournal loads the embedded rate-limit store from the data directory, and saves it there until
// a is closed. It must be called before the limiter's first decision.
func (a *App) startCounterJournal() error {
	store, isEmbedded := a.Limiter.Store().(*memstore.Store)
	if !isEmbedded {
		return nil
	}
	path := filepath.Join(a.Config.DataDir, countersFile)
	counters, err := journal.Open(path, store)
	if err == nil {
		a.background.Go(func() { counters.SavePeriodically(a.open, a.Logger) })
		return nil
	}
	// A replica on PostgreSQL needs no writable data directory.
	if _, statErr := os.Lstat(path); !errors.Is(statErr, os.ErrNotExist) {
		return err
	}
	if len(a.Config.Policies) > 0 {
		a.Logger.Warn("a restart will reset the rate-limit counters; set app.redis_url, or provide a writable data directory", "error", err)
	}
	return nil
}
