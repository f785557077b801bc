package app

import (
	"crypto/tls"
	"errors"

	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/limiter/envoy"
)

// EnvoyFiles is the content of the files that the envoy section names.
type EnvoyFiles struct {
	Rules *envoy.Rules
	TLS   *tls.Config // nil for cleartext
}

// LoadEnvoyFiles reads the rules and certificates of Envoy's rate limit service. It returns nil if the
// service is not configured.
func LoadEnvoyFiles(cfg *config.Config) (*EnvoyFiles, error) {
	if cfg.Envoy == nil {
		return nil, nil
	}
	rules, rulesErr := envoy.LoadRules(cfg.Envoy)
	tlsConfig, tlsErr := envoy.LoadTLS(cfg.Envoy)
	if err := errors.Join(rulesErr, tlsErr); err != nil {
		return nil, config.Invalid(err)
	}
	return &EnvoyFiles{rules, tlsConfig}, nil
}

// newEnvoyServer sets a.Envoy, and returns its gRPC server. It returns nil if the service is not configured.
func (a *App) newEnvoyServer(source *listenerFileSource) *envoy.Server {
	files := source.Load().envoy
	if files == nil {
		return nil
	}
	a.Envoy = envoy.NewService(files.Rules, envoy.Options{Config: a.Config.Envoy, Store: a.Limiter.Store(), Log: a.Logger, Registerer: a.Registry})
	return envoy.NewServer(a.Envoy, source.newEnvoyTLS())
}
