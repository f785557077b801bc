package proxy

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/config/reverseproxy"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/limiter/httplimit"
)

// ForwardAuthPath is the prefix of every forward-auth path.
const ForwardAuthPath = "/v1/auth/"

// denyStatusParameter is the only query parameter. No parameter may lower a request's cost, because some
// proxies forward the client's query.
const denyStatusParameter = "deny_status"

type forwardAuth struct {
	frontend
	hasJWT   bool
	paths    pathMatcher
	errorLog rate.Sometimes
}

// NewForwardAuth returns the handler for all paths under [ForwardAuthPath]. A client's raw path may
// follow the endpoint ID, so the handler must not be mounted on an [http.ServeMux], which redirects
// unclean paths.
func NewForwardAuth(limits *httplimit.Limiter, hasJWT bool, options Options) http.Handler {
	f := &forwardAuth{frontend: newFrontend(limits, options), hasJWT: hasJWT, errorLog: rate.Sometimes{Interval: time.Second}}
	resolved := f.Trusted.Middleware(f.Log)(f)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if f.isOptionsSubrequest(r) {
			r = r.Clone(r.Context())
			r.Method = http.MethodOptions
		}
		resolved.ServeHTTP(w, r)
	})
}

// isOptionsSubrequest reports whether r is the GET subrequest that Caddy or Traefik sends for an OPTIONS
// request. Both always overwrite X-Forwarded-Method. nginx, identified by deny_status, forwards the
// client's value, which would let any request pass as a preflight.
func (f *forwardAuth) isOptionsSubrequest(r *http.Request) bool {
	return r.Method == http.MethodGet && slices.Equal(r.Header["X-Forwarded-Method"], []string{http.MethodOptions}) &&
		f.Trusted.Trusts(r.RemoteAddr) && !r.URL.Query().Has(denyStatusParameter)
}

func (f *forwardAuth) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	if r.ContentLength != 0 {
		// A proxy may forward the client's Content-Length without the body. Reading the body would block, and
		// would then consume the next request.
		header.Set("Connection", "close")
	}
	usesDenyStatus, charge, status := f.parseURL(r)
	if status != http.StatusOK {
		f.AllowOrigin(w, r)
		writeStatus(w, status)
		return
	}
	verdict := f.checkRequest(r, charge, func() httplimit.Verdict { return f.chargeClient(r, charge.endpoints) })
	if verdict.Status == http.StatusOK {
		verdict.SetHeaders(header)
		// tenantHeader is always set, so that a proxy that copies it overwrites the client's value.
		header.Set(tenantHeader, cmp.Or(verdict.Tenant, authn.NoTenant))
		return
	}
	f.AllowOrigin(w, r)
	if usesDenyStatus {
		header.Set("X-Sentinel-Status", strconv.Itoa(verdict.Status))
	}
	if !usesDenyStatus || verdict.Status == http.StatusUnauthorized {
		verdict.WriteRejection(w)
		return
	}
	verdict.SetHeaders(header)
	w.WriteHeader(http.StatusForbidden) // no body, since nginx would discard it and close the connection
}

// chargeClient charges r under endpoints. Forward auth sees no response, so a policy that counts reported
// costs is charged its max_cost, and any other policy 1.
func (f *forwardAuth) chargeClient(r *http.Request, endpoints []*limiter.Endpoint) httplimit.Verdict {
	if slices.ContainsFunc(endpoints, hasPathKey) {
		if status := f.paths.applyPathValues(r, endpoints); status != http.StatusOK {
			return httplimit.NewRejection(status, "the request path is too long, malformed or ambiguous")
		}
	}
	if !slices.ContainsFunc(endpoints, func(e *limiter.Endpoint) bool { return e.ForwardAuth.MaxCost > 0 }) {
		return f.limiter.CheckRequest(r, 1, endpoints...)
	}
	rules := make(httplimit.ChargeRules, len(endpoints))
	for _, e := range endpoints {
		rules[e.ID] = httplimit.ChargeRule{Cost: 1, MaxCost: e.ForwardAuth.MaxCost, InFlightCost: e.ForwardAuth.MaxCost}
	}
	verdict, reservation := f.limiter.AdmitRequest(r, 1, endpoints, rules)
	if reservation != nil {
		reservation.StopRenewal()
	}
	return verdict
}

// parseURL parses r's URL. An invalid URL is a proxy misconfiguration, and the response may reach a
// client, so the cause is only logged.
func (f *forwardAuth) parseURL(r *http.Request) (usesDenyStatus bool, charge routeCharge, status int) {
	rejectURL := func(status int, problem string) (bool, routeCharge, int) {
		f.errorLog.Do(func() { f.Log.Warn("a forward-auth request was rejected", "error", problem) })
		return false, routeCharge{}, status
	}
	if r.URL.RawQuery != "" {
		values := r.URL.Query()[denyStatusParameter]
		usesDenyStatus = len(values) > 0
		if usesDenyStatus && values[0] != "403" {
			return rejectURL(http.StatusBadRequest, denyStatusParameter+" can only be 403")
		}
	}
	ids, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, ForwardAuthPath), "/")
	if len(ids) > maxNameBytes {
		return rejectURL(http.StatusNotFound, "the endpoint ID is longer than "+strconv.Itoa(maxNameBytes)+" bytes")
	}
	endpoints, err := f.limiter.Endpoints(strings.Split(ids, ",")...)
	if err != nil {
		return rejectURL(http.StatusNotFound, err.Error())
	}
	for _, endpoint := range endpoints {
		if endpoint.Identity == ratelimits.TenantJWT && !f.hasJWT {
			return rejectURL(http.StatusInternalServerError, "policy "+endpoint.ID+" "+reverseproxy.NeedsJWT)
		}
		if hasPathKey(endpoint) && len(endpoint.ForwardAuth.Paths) == 0 {
			return rejectURL(http.StatusInternalServerError, "the key of policy "+endpoint.ID+" has path:NAME; list its patterns in forward_auth.paths")
		}
		if hasPathKey(endpoint) && len(listOriginalURIs(r)) == 0 {
			return rejectURL(http.StatusInternalServerError, "the key of policy "+endpoint.ID+" has path:NAME; make your proxy send the client's URI in X-Forwarded-Uri")
		}
	}
	return usesDenyStatus, routeCharge{endpoints: endpoints}, http.StatusOK
}
