package envoy

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	servicev3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"

	"github.com/sentinel/sentinel/internal/config/envoyservice"
)

const (
	// maxRequestBytes is well above Envoy's default limit on request headers, so that a client of Envoy cannot
	// cause an error, which Envoy allows by default, with a long header.
	maxRequestBytes  = 1 << 20
	maxMetadataBytes = 64 << 10
	// maxStreamsPerConnection limits the calls in flight on one connection.
	maxStreamsPerConnection = 1024
	// streamWorkerCount is the number of goroutines that are reused for calls, which avoids growing a new
	// stack for each call. Further concurrent calls get their own goroutines.
	streamWorkerCount = 128
	// flowControlWindowBytes is static, because a dynamic window adds a PING frame to small requests.
	flowControlWindowBytes = 1 << 20

	handshakeTimeout = 10 * time.Second
	minPingInterval  = time.Second
	// shutdownTimeout limits the wait for streams, such as a health Watch, that have no end.
	shutdownTimeout = 5 * time.Second
)

// Server serves a [Service] and gRPC health checks.
type Server struct {
	grpc   *grpc.Server
	health *health.Server
}

// NewServer returns a server of service. tlsConfig is nil for cleartext.
func NewServer(service *Service, tlsConfig *tls.Config) *Server {
	options := []grpc.ServerOption{
		grpc.MaxRecvMsgSize(maxRequestBytes), grpc.MaxHeaderListSize(maxMetadataBytes), grpc.MaxConcurrentStreams(maxStreamsPerConnection),
		grpc.NumStreamWorkers(streamWorkerCount), grpc.ConnectionTimeout(handshakeTimeout),
		grpc.StaticStreamWindowSize(flowControlWindowBytes), grpc.StaticConnWindowSize(flowControlWindowBytes),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: minPingInterval, PermitWithoutStream: true}),
	}
	if tlsConfig != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(tlsConfig)))
	}
	s := &Server{grpc: grpc.NewServer(options...), health: health.NewServer()}
	servicev3.RegisterRateLimitServiceServer(s.grpc, service)
	healthv1.RegisterHealthServer(s.grpc, s.health)
	// Probes that were written for envoyproxy/ratelimit name the service "ratelimit".
	for _, name := range []string{servicev3.RateLimitService_ServiceDesc.ServiceName, "ratelimit"} {
		s.health.SetServingStatus(name, healthv1.HealthCheckResponse_SERVING)
	}
	return s
}

// Serve accepts connections on listener until [Server.Shutdown] is called.
func (s *Server) Serve(listener net.Listener) error {
	if err := s.grpc.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// FailHealthChecks makes health checks report NOT_SERVING. Other calls are still served.
func (s *Server) FailHealthChecks() { s.health.Shutdown() }

// Shutdown stops accepting calls, and waits up to shutdownTimeout for the calls in flight.
func (s *Server) Shutdown() {
	timer := time.AfterFunc(shutdownTimeout, s.grpc.Stop)
	defer timer.Stop()
	s.grpc.GracefulStop()
}

// LoadTLS reads the certificates that cfg names. It returns nil if cfg does not enable TLS.
func LoadTLS(cfg *envoyservice.Config) (*tls.Config, error) {
	if cfg.TLSCert == "" {
		return nil, nil
	}
	certificate, err := tls.LoadX509KeyPair(cfg.TLSCert, cfg.TLSKey)
	if err != nil {
		return nil, fmt.Errorf("envoy.tls_cert and envoy.tls_key: %w", err)
	}
	tlsConfig := &tls.Config{Certificates: []tls.Certificate{certificate}}
	if cfg.ClientCA == "" {
		return tlsConfig, nil
	}
	authorities, err := os.ReadFile(cfg.ClientCA)
	if err != nil {
		return nil, fmt.Errorf("envoy.client_ca: %w", err)
	}
	tlsConfig.ClientAuth, tlsConfig.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	if !tlsConfig.ClientCAs.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("envoy.client_ca: %s contains no PEM certificate", cfg.ClientCA)
	}
	if cfg.ClientSAN != "" {
		tlsConfig.VerifyConnection = func(state tls.ConnectionState) error { return verifySAN(state.PeerCertificates[0], cfg.ClientSAN) }
	}
	return tlsConfig, nil
}

// verifySAN returns an error unless certificate is valid for name: a DNS name, an IP address or a URI.
func verifySAN(certificate *x509.Certificate, name string) error {
	for _, uri := range certificate.URIs {
		if uri.String() == name {
			return nil
		}
	}
	return certificate.VerifyHostname(name)
}
