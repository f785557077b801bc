package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/netutil"

	"github.com/sentinel/sentinel/internal/publicip"
)

const (
	dialTimeout         = 30 * time.Second
	maxProxyConnections = 256
	maxBlockedHosts     = 20
)

var errInternalAddress = errors.New("the host resolves to a loopback, private or link-local address that is not allowed")

// proxy is an HTTP proxy that connects only to the hosts of its rules.
type proxy struct {
	rules []hostRule

	mu      sync.Mutex
	blocked []string
}

// serve handles proxy requests on listener until ctx ends.
func (p *proxy) serve(ctx context.Context, listener net.Listener) {
	discardLog := slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	transport := &http.Transport{
		DisableCompression: true, MaxIdleConns: maxProxyConnections,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) { return p.dial(ctx, address) },
	}
	defer transport.CloseIdleConnections()
	forwarder := &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: discardLog, ErrorHandler: writeProxyError,
		Rewrite: func(request *httputil.ProxyRequest) { request.Out.URL.RawQuery = request.In.URL.RawQuery },
	}
	server := &http.Server{
		ReadHeaderTimeout: dialTimeout, ErrorLog: discardLog,
		Handler: http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
			switch {
			case request.Method == http.MethodConnect:
				p.serveTunnel(ctx, response, request)
			case request.URL.Scheme == "http":
				forwarder.ServeHTTP(response, request)
			default:
				http.Error(response, "sentinel: the sandbox's proxy accepts only CONNECT and absolute http URLs", http.StatusBadRequest)
			}
		}),
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	_ = server.Serve(netutil.LimitListener(listener, maxProxyConnections)) // fails when ctx ends
}

func (p *proxy) serveTunnel(ctx context.Context, response http.ResponseWriter, request *http.Request) {
	upstream, err := p.dial(ctx, request.Host)
	if err != nil {
		writeProxyError(response, request, err)
		return
	}
	defer upstream.Close()
	client, buffered, err := http.NewResponseController(response).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	if _, err := io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n"); err == nil {
		relayConnections(ctx, client, buffered.Reader, upstream)
	}
}

// forward connects each client of listener, on the sandbox's loopback, to target until ctx ends.
func (p *proxy) forward(ctx context.Context, listener net.Listener, target hostRule) {
	listener = netutil.LimitListener(listener, maxProxyConnections)
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer client.Close()
			if upstream, err := p.dial(ctx, target.String()); err == nil {
				defer upstream.Close()
				relayConnections(ctx, client, client, upstream)
			}
		}()
	}
}

// relayConnections copies in both directions until upstream has no more to send.
func relayConnections(ctx context.Context, client io.Writer, clientReader io.Reader, upstream net.Conn) {
	defer context.AfterFunc(ctx, func() { _ = upstream.Close() })()
	go func() {
		_, _ = io.Copy(upstream, clientReader) // each peer sees an error as the end of the stream
		_ = upstream.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(client, upstream)
}

// blockedError is a connection that no rule allows.
type blockedError struct {
	host  string
	cause error
}

func (e blockedError) Error() string {
	return fmt.Sprintf("the sandbox blocked %s: %v. To ask for it, run: sentinel sandbox --allow-host %[1]s -- COMMAND", e.host, e.cause)
}

func writeProxyError(response http.ResponseWriter, _ *http.Request, err error) {
	if blocked, isBlocked := errors.AsType[blockedError](err); isBlocked {
		http.Error(response, "sentinel: "+blocked.Error(), http.StatusForbidden)
		return
	}
	http.Error(response, "sentinel: the sandbox's proxy cannot connect: "+err.Error(), http.StatusBadGateway)
}

// dial connects to address if a rule allows it. A name that no rule allows is not even resolved.
func (p *proxy) dial(ctx context.Context, address string) (net.Conn, error) {
	target, err := parseHostRule(address)
	if err != nil {
		return nil, err
	}
	if !p.isAllowed(target) {
		return nil, p.recordBlocked(target, errors.New("the host is not allowed"))
	}
	dialer := net.Dialer{Timeout: dialTimeout, Control: func(_, resolved string, _ syscall.RawConn) error {
		return p.checkAddress(target, resolved)
	}}
	connection, err := dialer.DialContext(ctx, "tcp", target.String())
	if blocked, isBlocked := errors.AsType[blockedError](err); isBlocked {
		resolved, _ := parseHostRule(blocked.host) // checkAddress has formatted it
		return nil, p.recordBlocked(resolved, blocked.cause)
	}
	return connection, err
}

// checkAddress checks the address that target has resolved to, just before the connection.
func (p *proxy) checkAddress(target hostRule, resolved string) error {
	address, err := netip.ParseAddrPort(resolved)
	if err != nil {
		return err
	}
	ip := address.Addr().Unmap().WithZone("")
	literal := hostRule{ip.String(), address.Port()}
	if publicip.IsPublic(ip) || p.isAllowed(literal) || (target.isLoopback() && ip.IsLoopback()) {
		return nil
	}
	return blockedError{literal.String(), errInternalAddress}
}

func (p *proxy) isAllowed(target hostRule) bool {
	return slices.ContainsFunc(p.rules, func(rule hostRule) bool { return rule.allows(target) })
}

func (p *proxy) recordBlocked(target hostRule, cause error) error {
	if target.hasDefaultPort() && !target.isLoopback() {
		target.port = 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if host := target.String(); len(p.blocked) < maxBlockedHosts && !slices.Contains(p.blocked, host) {
		p.blocked = append(p.blocked, host)
	}
	return blockedError{target.String(), cause}
}

func (p *proxy) listBlocked() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.blocked)
}

// listForwardedRules returns the loopback rules. Programs bypass a proxy for loopback, so the sandbox
// listens on their addresses, which needs a port that is not privileged.
func listForwardedRules(rules []hostRule) (forwarded []hostRule, addresses []string) {
	for _, rule := range rules {
		ip, _ := netip.ParseAddr(rule.host) // zero for localhost
		address := netip.AddrPortFrom(cmp.Or(ip, netip.AddrFrom4([4]byte{127, 0, 0, 1})), rule.port).String()
		if rule.isLoopback() && rule.port >= 1024 && !slices.Contains(addresses, address) {
			forwarded, addresses = append(forwarded, rule), append(addresses, address)
		}
	}
	return forwarded, addresses
}
