package app

import (
	"crypto/tls"
	"errors"
	"sync/atomic"

	"github.com/sentinel/sentinel/internal/config"
)

// listenerFiles is the content of the files that only `serve` reads.
type listenerFiles struct {
	tls   *tls.Config // nil for cleartext
	envoy *EnvoyFiles // nil without an envoy section
}

// loadListenerFiles checks that `serve` can use cfg, and reads its certificates and Envoy rules.
func loadListenerFiles(cfg *config.Config) (*listenerFiles, error) {
	tlsConfig, tlsErr := LoadTLS(cfg)
	envoyFiles, envoyErr := LoadEnvoyFiles(cfg)
	return &listenerFiles{tlsConfig, envoyFiles}, errors.Join(cfg.ValidateFrontends(), envoyErr, tlsErr)
}

// listenerFileSource provides each TLS handshake with the latest certificates. A later value must enable
// TLS for the same listeners as the first.
type listenerFileSource struct{ atomic.Pointer[listenerFiles] }

// newMainTLS returns the configuration of the main and proxy listeners, or nil for cleartext.
func (s *listenerFileSource) newMainTLS() *tls.Config {
	if s.Load().tls == nil {
		return nil
	}
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &s.Load().tls.Certificates[0], nil }}
}

// newEnvoyTLS returns the configuration of the Envoy listener, or nil for cleartext.
func (s *listenerFileSource) newEnvoyTLS() *tls.Config {
	if s.Load().envoy.TLS == nil {
		return nil
	}
	return &tls.Config{
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			current := s.Load().envoy.TLS.Clone()
			current.SessionTicketsDisabled = true // so that each connection is verified against the current client_ca
			return current, nil
		},
	}
}
