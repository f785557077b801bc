package app

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/sentinel/sentinel/internal/apikey"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
)

// startLimiterPolling starts each poll of the store that the rate limit policies of cfg need, unless it
// is running. It must return before the limiter has those policies, and calls must not be concurrent.
func (a *App) startLimiterPolling(ctx context.Context, cfg *config.Config) error {
	return errors.Join(a.startAPIKeyVerifier(ctx, cfg), a.startOverrideLoader(ctx, cfg))
}

// startAPIKeyVerifier reads the stored API keys and follows their changes, if a policy accepts them.
// Requests are still authenticated during shutdown, so the verifier runs until [App.Close].
func (a *App) startAPIKeyVerifier(ctx context.Context, cfg *config.Config) error {
	for _, policy := range cfg.Policies {
		if policy.Identity == ratelimits.APIKey && a.HTTPLimiter.APIKeys == nil {
			verifier, err := apikey.NewVerifier(ctx, a.Store, a.Logger)
			if err != nil {
				return fmt.Errorf("reading the API keys: %w", err)
			}
			a.HTTPLimiter.APIKeys = verifier
			a.background.Go(func() { verifier.Run(a.open) })
			break
		}
	}
	return nil
}

// overridePollInterval bounds the delay until an override that another process set applies.
const overridePollInterval = 250 * time.Millisecond

// startOverrideLoader applies the stored overrides, and follows their changes until [App.Close]. During
// a store failure, the overrides that were last read stay in effect.
func (a *App) startOverrideLoader(ctx context.Context, cfg *config.Config) error {
	if len(cfg.Policies) == 0 || a.isPollingOverrides {
		return nil
	}
	if err := a.overrides.LoadChanges(ctx); err != nil {
		return fmt.Errorf("reading the rate limit overrides: %w", err)
	}
	a.isPollingOverrides = true
	a.background.Go(func() {
		failureLog := rate.Sometimes{Interval: 10 * time.Second}
		for {
			select {
			case <-a.open.Done():
				return
			case <-time.After(overridePollInterval):
			}
			if err := a.overrides.LoadChanges(a.open); err != nil && a.open.Err() == nil {
				failureLog.Do(func() { a.Logger.Error("cannot read the rate limit overrides from the store", "error", err) })
			}
		}
	})
	return nil
}
