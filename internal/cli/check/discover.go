package check

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/app"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/policy/lint"
	"github.com/sentinel/sentinel/internal/mcp/catalogue"
	"github.com/sentinel/sentinel/internal/mcp/catalogue/registry"
	mcpclient "github.com/sentinel/sentinel/internal/mcp/client"
	"github.com/sentinel/sentinel/internal/pin"
	"github.com/sentinel/sentinel/internal/store"
)

// discoverCatalogue lists each server once, and returns the catalogue that startup would build. It
// writes no pins to the store. stored supplies the pins and tokenStore the OAuth tokens; each may be nil.
func discoverCatalogue(ctx context.Context, cfg *config.Config, logger *slog.Logger, stored, tokenStore *store.Store) (*registry.Snapshot, error) {
	servers := app.NewServers(cfg, logger, nil)
	defer servers.Close()
	if stored != nil {
		servers.SetIssuerVerifier(stored.IsIssuerAllowed)
	}
	servers.EnableSignIn(cfg, tokenStore, logger)
	serverSnapshots := make([]registry.ServerSnapshot, len(servers))
	var group sync.WaitGroup
	for i, server := range servers.ListRegistryEntries() {
		group.Go(func() {
			listing, err := registry.Fetch(ctx, server.For(account.ID{Tenant: authn.DefaultTenant}))
			serverSnapshots[i] = registry.ServerSnapshot{Server: server, Listing: listing, Pins: map[pin.Key]pin.Pin{}, Err: err}
		})
	}
	group.Wait()
	for _, serverSnapshot := range serverSnapshots {
		if serverSnapshot.Listing == nil {
			continue
		}
		var pins []pin.Pin
		if stored != nil {
			var err error
			if pins, err = stored.ListPins(ctx, serverSnapshot.Name); err != nil {
				return nil, err
			}
		}
		for _, storedPin := range pins {
			serverSnapshot.Pins[storedPin.Key] = storedPin
		}
		for _, change := range catalogue.Review(serverSnapshot.Name, pins, serverSnapshot.Listing.Definitions, serverSnapshot.Accepts(cfg.CatalogueApprovals)) {
			serverSnapshot.Pins[change.Key] = change.Pin
		}
	}
	snapshot := registry.Assemble(serverSnapshots, !cfg.CatalogueStrict, nil)
	return snapshot, errors.Join(ctx.Err(), config.Invalid(snapshot.CheckNameConflicts()))
}

func wrapListError(serverSnapshot registry.ServerSnapshot) error {
	if serverSnapshot.Err == nil {
		return nil
	}
	return fmt.Errorf("cannot list the server %q: %w", serverSnapshot.Name, serverSnapshot.Err)
}

// ListServers returns the configured servers with their tools, and fails if any server cannot be
// listed. It omits, with a warning, a server that awaits sign-in, unless that is every server. It does not
// open the policy file, and opens the store only if a server requires a token.
func ListServers(ctx context.Context, cfg *config.Config, logger *slog.Logger) ([]policy.Server, error) {
	if len(cfg.Servers) == 0 {
		return nil, config.ErrNoServer
	}
	snapshot, err := discoverCatalogue(ctx, cfg, logger, nil, nil)
	if err == nil && slices.ContainsFunc(snapshot.Servers, awaitsSignIn) {
		err = app.WithOptionalStore(ctx, cfg, func(tokenStore *store.Store) (err error) {
			if tokenStore != nil {
				snapshot, err = discoverCatalogue(ctx, cfg, logger, nil, tokenStore)
			}
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	var listed []policy.Server
	var listErr, signInErr error
	for i, server := range snapshot.PolicyServers() {
		if awaitsSignIn(snapshot.Servers[i]) {
			signInErr = errors.Join(signInErr, wrapListError(snapshot.Servers[i]))
		} else {
			listed, listErr = append(listed, server), errors.Join(listErr, wrapListError(snapshot.Servers[i]))
		}
	}
	if listErr != nil || len(listed) == 0 {
		return nil, errors.Join(listErr, signInErr)
	}
	if signInErr != nil {
		logger.Error("omitting the servers that await sign-in", "error", signInErr)
	}
	return listed, nil
}

func awaitsSignIn(server registry.ServerSnapshot) bool { return mcpclient.IsSignInRequired(server.Err) }

// Scaffold generates a draft policy for the configured servers. It does not read the policy file,
// because redirecting the output to that file may have truncated the file.
func Scaffold(ctx context.Context, cfg *config.Config, logger *slog.Logger, starter bool) ([]byte, error) {
	servers, err := ListServers(ctx, cfg, logger)
	if err != nil {
		return nil, err
	}
	draft, err := lint.Scaffold(servers, cfg.Starter, starter)
	return draft, config.Invalid(err)
}
