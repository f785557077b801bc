package app

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/notify"
	"github.com/sentinel/sentinel/internal/server"
)

// Instance is a started Sentinel with open sockets, ready for [server.Server.Run].
type Instance struct {
	Server      *server.Server
	App         *App
	Listeners   *server.Listeners
	Credentials authn.Credentials
}

// RunWithInstance starts an [Instance], calls use with it, and then closes the instance. The sockets
// are opened first, so that no tool server starts if an address is in use.
func RunWithInstance(ctx context.Context, cfg *config.Config, logger *slog.Logger, use func(Instance) error) error {
	files, err := loadListenerFiles(cfg)
	if err != nil {
		return err
	}
	var currentFiles listenerFileSource
	currentFiles.Store(files)
	listeners, err := openListeners(cfg, currentFiles.newMainTLS())
	if err != nil {
		return err
	}
	defer listeners.Close()
	a, err := Start(ctx, cfg, Options{Logger: logger, Approvers: []run.Approver{run.Operator}})
	if err != nil {
		return err
	}
	defer a.Close()
	httpServer, credentials, err := a.NewServer(ctx)
	if err != nil {
		return err
	}
	a.frontend.files = &currentFiles
	httpServer.Envoy = a.newEnvoyServer(&currentFiles)
	a.notifier = notify.New(a.Store, findConsoleURL(cfg, listeners), logger, a.Registry)
	if err := a.notifier.SetReceivers(ctx, cfg.Notify); err != nil {
		return err
	}
	if err := a.WaitForToolServers(ctx); err != nil {
		return err
	}
	return use(Instance{httpServer, a, listeners, credentials})
}

func openListeners(cfg *config.Config, tlsConfig *tls.Config) (*server.Listeners, error) {
	options := server.ListenOptions{MainAddress: cfg.Address(), MetricsAddress: cfg.MetricsListen, TLS: tlsConfig}
	if cfg.Proxy != nil {
		options.ProxyAddress = cfg.Proxy.Listen
	}
	if cfg.Envoy != nil {
		options.EnvoyAddress = cfg.Envoy.Listen
	}
	return server.Listen(options)
}

// LoadTLS reads tls_cert and tls_key. It returns nil if they are not set.
func LoadTLS(cfg *config.Config) (*tls.Config, error) {
	if cfg.TLSCert == "" {
		return nil, nil
	}
	certificate, err := tls.LoadX509KeyPair(cfg.TLSCert, cfg.TLSKey)
	if err != nil {
		return nil, config.Invalid(fmt.Errorf("tls_cert and tls_key: %w", err))
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}}, nil
}
