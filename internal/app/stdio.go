package app

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/engine/run"
	mcpserver "github.com/sentinel/sentinel/internal/mcp/server"
)

// ServeStdio runs the gateway for one client, which writes to in and reads from out, until in is
// closed or ctx is cancelled.
func ServeStdio(ctx context.Context, cfg *config.Config, logger *slog.Logger, reload ReloadOptions, in io.Reader, out io.Writer) error {
	if cfg.RunScope != run.ScopeCredential {
		logger.Warn("run_scope applies to `serve`; on stdio every call belongs to the default run")
	}
	client := mcpserver.NewStdio(in, out, mcpserver.Options{Logger: logger, Version: Version, MaxLineBytes: int(cfg.MaxBodyBytes)})
	a, err := Start(ctx, cfg, Options{
		Logger: logger, Approvers: []run.Approver{run.Operator, run.Client},
		Roots: client.Roots, Workspace: &stdioWorkspace{client: client, logger: logger}, RunScope: run.ScopeCredential,
	})
	if err != nil {
		return err
	}
	defer a.Close()
	if err := registerConfiguredAdminToken(ctx, a.Store, cfg); err != nil {
		return err
	}

	a.StartReloading(reload)

	var group sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	group.Go(func() { a.maintainStdioSession(ctx, client.WaitForHandshake(ctx)) })
	group.Go(func() { a.offerDefinitionReview(ctx, client, client.WaitForHandshake(ctx)) })
	var collision error
	group.Go(func() {
		// The client is served concurrently, since a server may request roots before it lists its tools.
		collision = a.WaitForToolServers(ctx)
		if collision != nil {
			cancel()
		}
		for {
			select {
			case <-ctx.Done():
				a.Drain()
				return
			case <-client.RootsChanged():
				for _, server := range a.GetServers() {
					server.RootsChanged()
				}
			}
		}
	})
	service := a.Gateway.For(authn.Principal{Role: authn.Tenant, Tenant: authn.DefaultTenant})
	err = client.Serve(ctx, noticeService{service, a.Gateway.Registry()})
	cancel()
	group.Wait()
	if errors.Is(err, context.Canceled) {
		err = nil
	}
	return cmp.Or(collision, err)
}
