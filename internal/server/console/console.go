// Package console serves the web console: its assets, its browser sessions, and the routes that only
// its pages use.
package console

import (
	"context"
	"log/slog"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/singleflight"

	"github.com/sentinel/sentinel/internal/admin"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/authn/openid"
	"github.com/sentinel/sentinel/internal/cache"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/config/reverseproxy"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/keys"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/mcp/catalogue/registry"
	"github.com/sentinel/sentinel/internal/oauth/signin"
	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/store"
)

// The sets of roles that can have a session. An anonymous caller cannot.
const (
	userRoles  = authn.Tenant | route.OperatorRoles | authn.ConsoleUser
	readers    = route.Readers & userRoles
	runReaders = route.RunReaders & userRoles
)

// API is the part of the REST API's handler that the console's routes reuse.
type API interface {
	FindRun(*route.Request) (run.Run, error)
	ListKnownTenants() []string
	StreamNewEvents(http.ResponseWriter, *route.Request) error
}

// Options are the dependencies and settings of a [Handler].
type Options struct {
	Logger        *slog.Logger
	API           API
	Store         *store.Store
	Limiter       *limiter.Limiter
	Admin         admin.Service
	Authenticator *authn.Authenticator
	OpenID        *openid.Client // nil if no provider is configured
	Keys          *keys.Ring
	Catalogue     *registry.Registry
	Metrics       prometheus.Gatherer
	// GetPolicy returns a tenant's active policy, bound to the current catalogue.
	GetPolicy func(tenant string) *policy.Policy
	GetLimits func(tenant string) config.Limits
	// GetLimitPolicies returns the rate-limit policies, by endpoint id.
	GetLimitPolicies func() map[string]ratelimits.Policy
	// PublicURL is the console's address, or empty if it is not configured.
	PublicURL string
	// ListSignInServices returns the services of the tool servers that support OAuth sign-in.
	ListSignInServices func() []*signin.Service
	// GetProxyConfig returns nil if there is no reverse proxy.
	GetProxyConfig func() *reverseproxy.Config
}

// Handler serves the console. It is safe for concurrent use.
type Handler struct {
	Options
	history *History
	// checkedSessions has, by session ID, the time of the last check at the identity provider.
	checkedSessions cache.Cache[string, time.Time]
	providerChecks  singleflight.Group
}

// New returns a handler. It samples the metrics in a goroutine of group until ctx is cancelled.
func New(ctx context.Context, group *sync.WaitGroup, options Options) *Handler {
	h := &Handler{Options: options}
	h.checkedSessions = otter.Must(&otter.Options[string, time.Time]{MaximumSize: maxCheckedSessions})
	h.history = NewHistory(h.gatherDecisionTotals)
	group.Go(func() { h.history.Run(ctx) })
	return h
}

// Routes returns the routes of the page, its assets, and the data that only the console uses.
func (h *Handler) Routes() route.Table {
	routes := route.Table{
		sessionPath: {
			http.MethodPost:   {Roles: userRoles, Handle: h.signIn},
			http.MethodDelete: {Roles: userRoles, Handle: h.signOut, CanEndRunOrSession: true},
		},
		"/console/sign-in":        route.Get(route.Public, h.listSignInMethods),
		"/console/sign-in/start":  {http.MethodPost: {Roles: route.Public, IsSignIn: true, Handle: h.startOpenIDSignIn}},
		"/console/sign-in/finish": {http.MethodPost: {Roles: route.Public, IsSignIn: true, Handle: h.finishOpenIDSignIn}},

		"/console/feed":              route.Get(runReaders, h.API.StreamNewEvents),
		"/console/runs":              route.GetPages(runReaders, h.searchRuns),
		"/console/users":             route.Get(route.Auditors, h.searchUsers),
		"/console/runs/{id}":         route.GetPages(runReaders, h.getTimeline),
		"/console/runs/{id}/clients": route.Get(route.Auditors, h.listConnectedClients),
		"/console/policy":            route.Get(route.Auditors, h.getPolicy),
		"/console/usage":             route.Get(readers, h.getUsage),
		"/console/limits":            route.Get(route.Auditors, h.getLimits),
		"/console/limits/look":       route.Post(route.Auditors, h.lookUpCaller),
		"/console/limits/counters":   route.Get(route.Auditors, h.getCounterStatus),
		"/console/reviews":           route.Get(route.Auditors, h.listReviews),
		"/console/reviews/approve":   route.Post(authn.Operator, h.approveReviews),
		"/console/reviews/dismiss":   route.Post(authn.Operator, h.dismissReviews),
		"/console/limits/reset":      route.Post(authn.Operator, h.resetQuota),
	}
	maps.Copy(routes, h.buildConnectionRoutes())
	for pattern, assetHandler := range loadAssets() {
		routes[pattern] = route.Get(route.Public, func(w http.ResponseWriter, r *route.Request) error {
			route.SetWriteTimeout(w, route.TransferTimeout)
			assetHandler.ServeHTTP(w, r.Request)
			return nil
		})
	}
	return routes
}
