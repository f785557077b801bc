package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/store"
)

// Limits on the resources that a slow or idle client can use.
const (
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	readTimeout    = route.TransferTimeout
	idleTimeout    = 2 * time.Minute
)

// Listeners are the open sockets. All but Main may be nil.
type Listeners struct {
	Main, Proxy, Metrics, Envoy net.Listener
	tls                         *tls.Config
}

// ListenOptions are the addresses to listen on. An empty address opens no socket.
type ListenOptions struct {
	MainAddress, ProxyAddress, MetricsAddress, EnvoyAddress string
	// TLS applies to the main and proxy listeners. It is nil for plain HTTP.
	TLS *tls.Config
}

// Listen opens the sockets in options. Call it before starting other components, so that startup fails
// early if an address is in use.
func Listen(options ListenOptions) (*Listeners, error) {
	var err error
	l := &Listeners{tls: options.TLS}
	openListener := func(setting, address string) (listener net.Listener) {
		if err == nil && address != "" {
			if listener, err = net.Listen("tcp", address); err != nil {
				err = fmt.Errorf("%w; choose another with %s", err, setting)
			}
		}
		return listener
	}
	l.Main = openListener("--port", options.MainAddress)
	l.Metrics = openListener("metrics_listen", options.MetricsAddress)
	l.Proxy = openListener("proxy.listen", options.ProxyAddress)
	l.Envoy = openListener("envoy.listen", options.EnvoyAddress)
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// URL returns the base URL of one of the listeners.
func (l *Listeners) URL(listener net.Listener) string {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	if l.tls != nil && listener != l.Metrics {
		return "https://" + address.String()
	}
	return "http://" + address.String()
}

// Close closes the sockets.
func (l *Listeners) Close() {
	for _, listener := range []net.Listener{l.Main, l.Proxy, l.Metrics, l.Envoy} {
		if listener != nil {
			listener.Close()
		}
	}
}

// countClientListeners returns the number of open sockets, excluding Metrics.
func (l *Listeners) countClientListeners() (count int) {
	for _, listener := range []net.Listener{l.Main, l.Proxy, l.Envoy} {
		if listener != nil {
			count++
		}
	}
	return count
}

// Run serves until ctx is cancelled, and then waits for the requests in flight.
func (s *Server) Run(ctx context.Context, l *Listeners) error {
	defer s.drain()
	limitListener := func(listener net.Listener, limit int) net.Listener {
		return newLimitedListener(listener.(*net.TCPListener), limit, func() { s.OnLimitExceeded(limitConnections) })
	}
	connectionLimit := max(getMaxConnections()/l.countClientListeners(), 1) // so that the clients of one listener cannot exhaust another's connections
	servers := map[net.Listener]*http.Server{limitListener(l.Main, connectionLimit): s.newHTTPServer(s.Handler(), l.tls, readTimeout)}
	if l.Metrics != nil {
		mux := http.NewServeMux()
		mux.Handle("GET /metrics", s.MetricsHandler)
		server := s.newHTTPServer(mux, nil, readTimeout)
		server.WriteTimeout = readTimeout
		servers[limitListener(l.Metrics, maxMetricsConnections)] = server
	}
	if l.Proxy != nil {
		server := s.newHTTPServer(prioritizeProxied(s.reverseProxy), l.tls, 0) // no read timeout, to allow long uploads
		server.Protocols = new(http.Protocols)
		server.Protocols.SetHTTP1(true)
		server.Protocols.SetHTTP2(true)
		server.Protocols.SetUnencryptedHTTP2(true) // for gRPC without TLS
		servers[limitListener(l.Proxy, connectionLimit)] = server
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		<-ctx.Done()
		s.beginShutdown()
		return nil
	})
	if l.Envoy != nil {
		group.Go(func() error { return s.Envoy.Serve(limitListener(l.Envoy, connectionLimit)) })
		group.Go(func() error {
			<-ctx.Done()
			s.Envoy.FailHealthChecks()
			<-s.draining.Done()
			s.Envoy.Shutdown()
			return nil
		})
	}
	for listener, server := range servers {
		group.Go(func() error { return serveListener(listener, server) })
		group.Go(func() error {
			<-s.draining.Done()
			// A call may take MaxCallTimeout to connect to its tool server, MaxCallTimeout to run, and
			// store.MaxOperationTimeout for each of two commits. Only streams remain after this timeout.
			shutdownCtx, cancel := context.WithTimeout(context.Background(), 2*(s.settings.Load().MaxCallTimeout+store.MaxOperationTimeout))
			defer cancel()
			if server.Shutdown(shutdownCtx) != nil {
				return server.Close()
			}
			return nil
		})
	}
	return group.Wait()
}

// prioritizeProxied raises the connection of each request on the reverse proxy's listener to
// priorityAnonymous. The proxy raises the priority further for a request with a tenant's JWT.
func prioritizeProxied(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		raisePriority(r, priorityAnonymous)
		next.ServeHTTP(w, r)
	})
}

// beginShutdown makes /readyz fail and keeps serving for ShutdownDelay, since a load balancer sends
// requests until it has seen the failure. It then ends the streams and approval waits, which have no
// timeout.
func (s *Server) beginShutdown() {
	s.isShuttingDown.Store(true)
	s.Logger.Info("shutting down", "delay", s.ShutdownDelay)
	time.Sleep(s.ShutdownDelay)
	s.drain()
	s.OnDrain()
	s.mcpHandler.Drain()
}

// withCloseOnShutdown asks clients to close their connections after each response during shutdown.
// Closing an idle connection on the server side could race with a request in transit.
func (s *Server) withCloseOnShutdown(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.isShuttingDown.Load() && r.Header.Get("Upgrade") == "" {
			w.Header().Set("Connection", "close") // on HTTP/2 this becomes a GOAWAY
		}
		handler.ServeHTTP(w, r)
	})
}

func (s *Server) newHTTPServer(handler http.Handler, tlsConfig *tls.Config, readTimeout time.Duration) *http.Server {
	return &http.Server{
		Handler: s.withCloseOnShutdown(handler), TLSConfig: tlsConfig.Clone(), MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: readTimeout, IdleTimeout: idleTimeout,
		ConnState: trackState, ConnContext: attachConnection,
		// A stream's write deadline cannot end the stream while the entire HTTP/2 connection is stalled.
		HTTP2:    &http.HTTP2Config{WriteByteTimeout: route.StallTimeout},
		ErrorLog: log.New(httpLogWriter{s.Logger}, "", 0),
	}
}

// httpLogWriter receives net/http's log lines. Most contain a client's address and can be triggered by
// an anonymous client, so they are logged at debug level.
type httpLogWriter struct{ *slog.Logger }

func (l httpLogWriter) Write(line []byte) (int, error) {
	level, text := slog.LevelDebug, strings.TrimSpace(string(line))
	for _, prefix := range []string{"http: panic serving", "http2: panic serving", "http: Accept error"} {
		if strings.HasPrefix(text, prefix) {
			level = slog.LevelError
		}
	}
	l.Log(context.Background(), level, text)
	return len(line), nil
}

func serveListener(listener net.Listener, server *http.Server) (err error) {
	if server.TLSConfig != nil {
		err = server.ServeTLS(listener, "", "")
	} else {
		err = server.Serve(listener)
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}
