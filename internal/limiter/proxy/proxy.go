package proxy

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config/reverseproxy"
	"github.com/sentinel/sentinel/internal/httpconn"
	"github.com/sentinel/sentinel/internal/limiter/httplimit"
)

// maxPathBytes limits the work of matching a path's variants.
const maxPathBytes = 8 << 10

type proxy struct {
	frontend
	routes   *router
	upstream *upstream
	entry    http.Handler // calls ServeHTTP, after resolving the client address
}

func newProxy(cfg reverseproxy.Config, limits *httplimit.Limiter, options Options) (*proxy, error) {
	options.stallTimeout = cmp.Or(options.stallTimeout, defaultStallTimeout)
	options.revalidationInterval = cmp.Or(options.revalidationInterval, defaultRevalidationInterval)
	p := &proxy{frontend: newFrontend(limits, options), routes: newRouter()}
	for _, route := range cfg.Routes {
		if err := p.addRoute(route); err != nil {
			return nil, fmt.Errorf("proxy route %q: %w", route.Match, err)
		}
	}
	target, err := url.Parse(cfg.Upstream)
	if err != nil {
		return nil, fmt.Errorf("proxy.upstream: %w", err)
	}
	p.upstream = p.newUpstream(target)

	resolved := p.Trusted.Middleware(p.Log)(withGRPCErrors(p))
	p.entry = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if len(r.Header["X-Forwarded-Proto"]) > 0 && !p.Trusted.Trusts(r.RemoteAddr) {
			delete(r.Header, "X-Forwarded-Proto") // before the middleware replaces RemoteAddr
		}
		resolved.ServeHTTP(w, r)
	})
	return p, nil
}

func (p *proxy) addRoute(route reverseproxy.Route) (err error) {
	charge := routeCharge{cost: cmp.Or(route.Cost, 1)}
	if len(route.AllowAddresses)+len(route.DenyAddresses) > 0 {
		charge.addressFilters = []*authn.AddressFilter{new(authn.NewAddressFilter(route.AllowAddresses, route.DenyAddresses))}
	}
	if !route.Unlimited {
		if charge.endpoints, err = p.limiter.Endpoints(route.EndpointIDs...); err != nil {
			return err
		}
		if rules := httplimit.NewChargeRules(charge.endpoints, route.RouteCosts); rules != nil {
			charge.metering = &metering{rules, route.CostFrom}
		}
	}
	return p.routes.addRoute(route.Match, charge)
}

// requestState is the proxy's state for one request.
type requestState struct {
	path        string        // the escaped path that is sent to the upstream
	requestBody *deadlineBody // nil if there is no body
	verdict     httplimit.Verdict
	settler     *responseSettler // nil if the request has no reservation

	clientHeader http.Header             // contains the credentials
	cancelCall   context.CancelCauseFunc // nil unless the request is a gRPC call
}

type requestStateKey struct{}

func getRequestState(r *http.Request) *requestState {
	return r.Context().Value(requestStateKey{}).(*requestState)
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path := getForwardedPath(r.URL)
	if charge, status := p.routeRequest(r, path); status != http.StatusOK {
		p.AllowOrigin(w, r)
		writeStatus(w, status)
	} else if verdict, settler := p.admitRequest(r, charge); verdict.Status != http.StatusOK {
		p.AllowOrigin(w, r)
		verdict.WriteRejection(w)
	} else {
		p.forwardRequest(w, r, &requestState{path: path, clientHeader: r.Header, verdict: verdict, settler: settler})
		return
	}
	// The server writes a rejection after the handler returns and it has drained part of the body.
	control, now := http.NewResponseController(w), time.Now()
	_ = control.SetWriteDeadline(now.Add(2 * p.stallTimeout))
	if r.ContentLength != 0 {
		_ = control.SetReadDeadline(now.Add(p.stallTimeout))
	}
}

// admitRequest charges r. If settler is not nil, the caller must settle with it.
func (p *proxy) admitRequest(r *http.Request, charge routeCharge) (verdict httplimit.Verdict, settler *responseSettler) {
	verdict = p.checkRequest(r, charge, func() httplimit.Verdict {
		metering := charge.getMetering()
		verdict, reservation := p.limiter.AdmitRequest(r, charge.cost, charge.endpoints, metering.rules)
		if reservation != nil {
			settler = &responseSettler{reservation: reservation, costFrom: metering.costFrom}
		}
		return verdict
	})
	return verdict, settler
}

func (p *proxy) forwardRequest(writer http.ResponseWriter, r *http.Request, state *requestState) {
	if state.settler != nil {
		defer state.settler.settleResponse(false) // after a tunnel, a disconnect or a panic
	}
	ctx := context.WithValue(r.Context(), requestStateKey{}, state)
	if isGRPC(r) {
		ctx, state.cancelCall = context.WithCancelCause(ctx)
		defer state.cancelCall(nil)
	}
	r = r.WithContext(ctx)
	w := newDeadlineWriter(writer, r, p.stallTimeout)
	defer w.setFinalDeadlines()
	state.requestBody = w.requestBody
	// A flush would separate the headers of a gRPC Trailers-Only response from the end of its stream.
	if httpconn.IsBuffered(r) || isWebSocket(r.Header) || isGRPC(r) {
		p.upstream.ServeHTTP(w, r)
		return
	}
	// Without full duplex, the server discards the rest of the request body once the response starts. With
	// full duplex, the handler must close the body, which may block on the client.
	_ = w.control.EnableFullDuplex() // HTTP/2 is always full duplex
	p.upstream.ServeHTTP(w, r)
	_ = w.FlushError()
	_ = r.Body.Close()
}

func (p *proxy) routeRequest(r *http.Request, path string) (routeCharge, int) {
	switch {
	case len(path) > maxPathBytes:
		return routeCharge{}, http.StatusRequestURITooLong
	case !httpguts.ValidHeaderFieldName(r.Method) || strings.Contains(r.URL.RawQuery, " "):
		// HTTP/2 accepts such a method or query, which could inject another path into an HTTP/1.1 request line.
		return routeCharge{}, http.StatusBadRequest
	case path[0] != '/' || r.URL.Opaque != "" || r.Method == http.MethodConnect:
		return routeCharge{}, http.StatusNotFound
	case isPreflight(r):
		// A preflight uses the route of the method in Access-Control-Request-Method.
		if charge, status := p.routes.matchRequest(r.Header.Get(requestMethodHeader), r.Host, path); status == http.StatusOK {
			return charge, status
		}
	}
	charge, status := p.routes.matchRequest(r.Method, r.Host, path)
	for _, name := range overrideHeaders {
		switch methods := r.Header[name]; {
		case len(methods) == 0 || status != http.StatusOK:
		case len(methods) > 1 || strings.Contains(methods[0], ","):
			status = http.StatusBadRequest
		default:
			var other routeCharge
			other, status = p.routes.matchRequest(strings.ToUpper(methods[0]), r.Host, path)
			charge.mergeCharge(other)
		}
	}
	if status == http.StatusOK && !setPathValues(r, charge.pathValues) {
		status = http.StatusBadRequest
	}
	return charge, status
}
