package proxy

import (
	"cmp"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config/reverseproxy"
	"github.com/sentinel/sentinel/internal/limiter/httplimit"
)

// upstream forwards requests to target.
type upstream struct {
	*httputil.ReverseProxy
	target string
}

func (u *upstream) closeIdleConnections() {
	(&http.Client{Transport: u.Transport}).CloseIdleConnections()
}

func (p *proxy) newUpstream(target *url.URL) *upstream {
	failureLog, pool := &rate.Sometimes{Interval: time.Second}, new(bufferPool)
	forwarder := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { rewriteRequest(r, target) },
		// The verdict's headers are set on the final response. Headers set earlier would be sent with a 100
		// Continue or 103 Early Hints instead.
		ModifyResponse: func(response *http.Response) error {
			state := getRequestState(response.Request)
			if state.verdict.Tenant != "" && isSubscription(response) {
				go p.revalidateCredentials(response.Request, response.Body)
			}
			if state.settler != nil {
				state.settler.observeResponse(response)
			}
			state.verdict.SetHeaders(response.Header)
			p.exposeLimitHeaders(response.Header)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			state := getRequestState(r)
			if state.settler != nil {
				state.settler.observeFailure(r, err)
			}
			state.verdict.SetHeaders(w.Header())
			p.AllowOrigin(w, r)
			if state.requestBody != nil && state.requestBody.hasFailed() {
				w.Header().Set("Connection", "close")
				httplimit.WriteDetail(w, http.StatusBadRequest, "the request body timed out, was truncated or is malformed")
				return
			}
			if r.Context().Err() == nil {
				if network, ok := errors.AsType[*net.OpError](err); ok {
					err = network.Err // the outer error may contain the client's address
				}
				failureLog.Do(func() { p.Log.Warn("the upstream request failed", "upstream", target.Host, "error", err) })
			}
			httplimit.WriteDetail(w, http.StatusBadGateway, "upstream unavailable")
		},
		Transport:  newTransport(target, pool),
		BufferPool: pool,
		ErrorLog:   slog.NewLogLogger(p.Log.Handler(), slog.LevelDebug),
	}
	return &upstream{forwarder, target.String()}
}

func rewriteRequest(r *httputil.ProxyRequest, target *url.URL) {
	out, state := r.Out, getRequestState(r.In)
	out.URL.Scheme, out.URL.Host = target.Scheme, target.Host
	out.URL.RawPath = state.path
	out.URL.RawQuery = r.In.URL.RawQuery // ReverseProxy drops parameters that it cannot parse, but no decision uses the query

	if out.Body != nil && isGRPC(out) {
		// The transport ends a call by closing its body, which must interrupt a blocked read. ReverseProxy's
		// wrapper of the body ignores Close.
		out.Body = r.In.Body
	}

	dropReservedHeaders(out.Header)
	dropReservedHeaders(out.Trailer)
	if state.verdict.Tenant != "" {
		out.Header.Set(tenantHeader, state.verdict.Tenant)
	}
	if state.verdict.Credentials.APIKey {
		authn.DeleteAPIKeys(out.Header)
	}
	if state.settler != nil && state.settler.costFrom == reverseproxy.LLMUsage {
		out.Header.Set("Accept-Encoding", "identity") // the usage must be readable
	}
	setForwardedHeaders(out.Header, r.In)

	// Another protocol, such as h2c, would tunnel requests past the limiter.
	if !isWebSocket(out.Header) {
		delete(out.Header, "Upgrade")
		delete(out.Header, "Connection")
	}
}

// setForwardedHeaders sets the client address, host and scheme of inbound in header.
func setForwardedHeaders(header http.Header, inbound *http.Request) {
	client, scheme := authn.UnknownAddress, "http"
	if address, ok := authn.ParseAddress(inbound.RemoteAddr); ok {
		client = address.String()
	}
	if inbound.TLS != nil {
		scheme = "https"
	}
	scheme = cmp.Or(inbound.Header.Get("X-Forwarded-Proto"), scheme) // present only if the peer is trusted
	values := []string{client, client, inbound.Host, scheme}         // one allocation for all four headers
	for i, name := range [...]string{"X-Forwarded-For", "X-Real-Ip", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		header[name] = values[i : i+1 : i+1]
	}
}

func isWebSocket(header http.Header) bool {
	return strings.EqualFold(header.Get("Upgrade"), "websocket")
}
