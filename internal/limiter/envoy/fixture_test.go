package envoy

import (
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	servicev3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/sentinel/sentinel/internal/config/envoyservice"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/strictdecode"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

// newConfig returns cfg with its defaults, and a new config_directory that contains files.
func newConfig(t *testing.T, cfg envoyservice.Config, files map[string]string) *envoyservice.Config {
	cfg.ConfigDirectory = t.TempDir()
	for name, content := range files {
		path := filepath.Join(cfg.ConfigDirectory, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	}
	root := strictdecode.NewEmptyDocument()
	cfg.Resolve(root)
	require.NoError(t, root.Err())
	return &cfg
}

func openStore(t *testing.T, url string) limiter.Store {
	var cfg ratelimits.Config
	cfg.App.RedisURL, cfg.App.RedisTimeoutMS = strictdecode.Secret(url), 10_000
	limits, err := limiter.New(t.Context(), cfg, limiter.Options{Log: slog.New(slog.DiscardHandler), Registerer: prometheus.NewRegistry()})
	require.NoError(t, err)
	t.Cleanup(func() { limits.Close() })
	return limits.Store()
}

// fixture is a running server with a client.
type fixture struct {
	service *Service
	client  servicev3.RateLimitServiceClient
}

func startServer(t *testing.T, cfg *envoyservice.Config, store limiter.Store) fixture {
	rules, err := LoadRules(cfg)
	require.NoError(t, err)
	service := NewService(rules, Options{Config: cfg, Store: store, Log: slog.New(slog.DiscardHandler), Registerer: prometheus.NewRegistry()})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := NewServer(service, nil)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Shutdown)
	return fixture{service, openClient(t, listener.Addr().String())}
}

func openClient(t *testing.T, address string) servicev3.RateLimitServiceClient {
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return servicev3.NewRateLimitServiceClient(conn)
}

// newRequest returns a request with one descriptor for each text of the form "key=value,key=value".
func newRequest(domain string, descriptorTexts ...string) *rateLimitRequest {
	request := &rateLimitRequest{Domain: domain}
	for _, text := range descriptorTexts {
		d := &descriptor{}
		for pair := range strings.SplitSeq(text, ",") {
			key, value, _ := strings.Cut(pair, "=")
			d.Entries = append(d.Entries, &descriptorEntry{Key: key, Value: value})
		}
		request.Descriptors = append(request.Descriptors, d)
	}
	return request
}
