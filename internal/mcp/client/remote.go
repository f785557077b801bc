package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"strings"
	"sync/atomic"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/httpconn"
	"github.com/sentinel/sentinel/internal/oauth"
)

const maxRedirects = 5

// remote contains the connections and credentials that all sessions with one HTTP tool server share.
type remote struct {
	server  *Server
	client  *http.Client
	address *url.URL
	header  http.Header // sent with every request, unless a configured header replaces it

	clientCredentials *clientCredentials // nil unless the server uses that grant

	supportsSignIn bool
	signIn         SignInOptions
	// isProtected is set once the server is known to take accounts' tokens, after which each account needs
	// its own connection.
	isProtected     atomic.Bool
	awaitsSignIn    atomic.Bool // catalogueAccount has no token that the server accepts
	latestChallenge atomic.Pointer[oauth.Challenge]
}

func newRemote(server *Server) *remote {
	config := server.config
	address, ok := toolserver.ParseURL(string(config.URL))
	if !ok {
		panic("client: New requires a Config that passed Resolve")
	}
	version, _ := server.clientInfo.Get("version").Text()
	header := http.Header{"User-Agent": {"sentinel/" + url.PathEscape(version)}, "Accept-Encoding": {"identity"}}
	if address.User != nil {
		password, _ := address.User.Password()
		(&http.Request{Header: header}).SetBasicAuth(address.User.Username(), password)
	}
	r := &remote{server: server, address: address, header: header, client: &http.Client{
		Transport:     httpconn.NewTransport(address, httpconn.Options{Proxy: http.ProxyFromEnvironment}),
		CheckRedirect: checkRedirect,
	}}
	r.supportsSignIn = config.SupportsSignIn()
	if r.supportsSignIn {
		r.isProtected.Store(config.OAuth != nil)
	} else if config.OAuth != nil {
		r.clientCredentials = newClientCredentials(*config.OAuth, address)
	}
	return r
}

// buildHeader returns the headers of every request of owner, except Cookie, and the name=value pairs of
// the configured Cookie header.
func (r *remote) buildHeader(owner account.ID) (header http.Header, cookiePairs []string) {
	header = r.header.Clone()
	for name, value := range r.server.config.ForAccount(owner).Headers {
		header.Set(name, string(value))
	}
	cookiePairs = strings.FieldsFunc(strings.ReplaceAll(header.Get("Cookie"), "; ", ";"), func(c rune) bool { return c == ';' })
	header.Del("Cookie")
	return header, cookiePairs
}

func (r *remote) close() { r.client.CloseIdleConnections() }

var (
	errCrossOriginRedirect = newUnavailableError("a redirect to another origin is not allowed; set the server entry's url to the new location")
	errUnsupportedRedirect = newUnavailableError("a redirect with a status other than 307 or 308 would drop the request body; set the server entry's url to the new location")
	errRedirectLoop        = newUnavailableError("more than %d redirects, probably a redirect loop", maxRedirects)
)

// checkRedirect allows only a 307 or 308 within the origin, so that no credential reaches another origin.
func checkRedirect(next *http.Request, via []*http.Request) error {
	switch status := next.Response.StatusCode; {
	case !oauth.IsSameOrigin(next.URL, via[0].URL):
		return errCrossOriginRedirect
	case status != http.StatusTemporaryRedirect && status != http.StatusPermanentRedirect:
		return errUnsupportedRedirect
	case len(via) > maxRedirects:
		return errRedirectLoop
	}
	next.Header = via[0].Header // http.Client would add the URL, which may contain a secret, as Referer
	return nil
}

// sendOnce makes one attempt at a request. It returns errConnectionClosed if the attempt failed
// after the server may have received the request.
func (r *remote) sendOnce(ctx context.Context, method string, header http.Header, body []byte) (*httpResponse, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	// The request has its own context, so that DrainAndClose can outlive ctx.
	var connected atomic.Pointer[httptrace.GotConnInfo]
	requestCtx, cancel := context.WithCancel(httptrace.WithClientTrace(context.Background(), &httptrace.ClientTrace{
		GetConn: func(string) { connected.Store(nil) },
		GotConn: func(info httptrace.GotConnInfo) { connected.Store(&info) },
	}))
	detach := context.AfterFunc(ctx, cancel)
	request := (&http.Request{Method: method, URL: r.address, Header: header}).WithContext(requestCtx)
	if len(body) > 0 {
		request.ContentLength = int64(len(body))
		request.Body = io.NopCloser(bytes.NewReader(body))
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	}
	response, err := r.client.Do(request) //nolint:bodyclose // httpResponse closes the body
	if err == nil {
		return newHTTPResponse(response, connected.Load().Conn.RemoteAddr(), cancel, detach), nil
	}
	detach()
	cancel()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	err = classifyHTTPError(err, connected.Load() != nil)
	r.server.reportDown(err)
	return nil, err
}

// classifyHTTPError converts an error of [http.Client.Do] to one whose text contains
// nothing from the URL or the response.
func classifyHTTPError(err error, wasConnected bool) error {
	if errors.Is(err, ErrUnavailable) {
		return errors.Unwrap(err) // checkRedirect's error, without the URL
	}
	if wasConnected {
		return errConnectionClosed
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return newUnavailableError("the host name could not be resolved")
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return newUnavailableError("the TLS certificate is expired, for another host name, or from an untrusted authority")
	}
	if syscallErr, ok := errors.AsType[*os.SyscallError](err); ok {
		return newUnavailableError("no connection could be made (%v)", syscallErr.Err)
	}
	return newUnavailableError("no connection could be made; check the server entry's url, the TLS settings and any proxy")
}
