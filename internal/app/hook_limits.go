package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/sentinel/sentinel/internal/admin"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/limiter/journal"
	"github.com/sentinel/sentinel/internal/limiter/memstore"
	"github.com/sentinel/sentinel/internal/store"
)

// hookLimits starts a limiter only for a call that has a rate limit. Without Redis, the hook processes
// of a data directory share their counters through a file.
type hookLimits struct {
	toolLimits
	store *store.Store
}

func (h hookLimits) Charge(ctx context.Context, endpointID string, caller authn.Principal) (err error) {
	h.limiter, err = limiter.New(ctx, h.cfg.Config, limiter.Options{Log: slog.New(slog.DiscardHandler), Registerer: prometheus.NewRegistry()})
	if err != nil {
		return formatLimitFailure(endpointID, err)
	}
	defer h.limiter.Close()
	overrides := admin.OverrideLoader{Store: h.store, Limiter: h.limiter}
	if err := overrides.LoadChanges(ctx); err != nil {
		return formatLimitFailure(endpointID, err)
	}
	counters, isInMemory := h.limiter.Store().(*memstore.Store)
	if !isInMemory {
		return h.toolLimits.Charge(ctx, endpointID, caller)
	}
	lock := flock.New(filepath.Join(h.cfg.DataDir, "hook-counters.lock"))
	if err := lock.Lock(); err != nil {
		return formatLimitFailure(endpointID, err)
	}
	defer lock.Close()
	file, err := journal.Open(filepath.Join(h.cfg.DataDir, "hook-counters.bin"), counters)
	if err != nil {
		return formatLimitFailure(endpointID, err)
	}
	chargeErr := h.toolLimits.Charge(ctx, endpointID, caller)
	if err := file.SaveChanges(0); err != nil {
		return errors.Join(chargeErr, formatLimitFailure(endpointID, err))
	}
	return chargeErr
}

func formatLimitFailure(endpointID string, err error) error {
	return fmt.Errorf("its rate limit '%s' cannot be checked: %w", endpointID, err)
}
