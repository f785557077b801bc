// Package client connects to one tool server, over stdio or Streamable HTTP, and exposes it as an
// [mcp.Service] in either protocol era. It applies no policy.
//
// Start with [New] and [Server.For]. A Server has a connection for each account. A connection maintains
// one session, which is a process or an HTTP session, and a session multiplexes calls.
package client

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// Options are the settings that all tool servers share. A zero field selects the default.
type Options struct {
	// Timeout bounds one operation: connecting, or one request.
	Timeout time.Duration
	// MaxResultBytes bounds one message from the server. Listings may be larger.
	MaxResultBytes int
	// ProgressExtendsTimeout restarts a call's Timeout at each progress notification.
	ProgressExtendsTimeout bool
	// ProbeInterval is the pause between two health checks, and ProbeTimeout bounds one of them. A zero
	// ProbeInterval disables them.
	ProbeInterval, ProbeTimeout time.Duration
	// SingleTenant is set if no replica of this gateway can have a second account.
	SingleTenant bool
	Logger       *slog.Logger
	// Version is the Sentinel version that clientInfo reports.
	Version string
	// Roots, if set, returns the roots/list result of Sentinel's only client. It implies AllowRoots, and
	// lets a server request roots outside any call.
	Roots func(context.Context) (rawjson.Value, error)
}

// limits contains internal limits and timeouts, which only tests override.
type limits struct {
	maxConnections    int           // concurrent processes or sessions
	idleTimeout       time.Duration // time after which an unused connection closes
	probeTimeout      time.Duration // server/discover timeout, after which the server is treated as legacy
	listingBytes      int
	maxSuspendedCalls int // per account
	suspensionTimeout time.Duration
	maxSubscribedURIs int // subscribed URIs per account
	// startupTimeout bounds the handshake, a child's health check and a background send. For a child
	// process, startupTimeout exceeds Options.Timeout, since the first start under npx downloads the
	// server, and killing the process would restart the download.
	startupTimeout time.Duration
}

// Server is one configured tool server.
type Server struct {
	config         toolserver.Config
	options        Options
	limits         limits
	log            *slog.Logger
	clientInfo     rawjson.Value // the clientInfo that Sentinel sends
	remote         *remote       // nil for stdio
	suspendedCalls suspendedCalls
	// hasAccountVariables is set if accounts have different headers, so that they cannot share a connection.
	hasAccountVariables bool

	ctx        context.Context
	cancel     context.CancelCauseFunc
	goroutines sync.WaitGroup

	handshake atomic.Pointer[handshakeResult] // result of the latest handshake on a primary connection
	isUp      atomic.Bool
	eraState  eraState
	// setsCookies is set once a response has set a cookie, after which each account needs its own
	// connection.
	setsCookies atomic.Bool

	subscriptionLimitLog rate.Sometimes

	mu               sync.Mutex
	connections      map[connectionKey]*connection
	passiveListeners map[account.ID]map[*listener]bool // by account
	watchers         map[*listener]*connection         // listeners with AnyTenant, and their own connections
	isSessionless    bool                              // as of the latest handshake on a primary connection; see tenants.go
	idleSignal       chan struct{}                     // nil unless a call has reached maxConnections; see capacity.go
	// listenedConnectionCount is the number of connections that listeners keep open.
	listenedConnectionCount int
	lastError               string
	restartCount            int
	hasProbeFailed          bool
	checkedAt               time.Time // see [Status.CheckedAt]
	observedAt              time.Time // the last call to ObserveStatus
}

// New returns a Server that starts on first use. config must have been validated by
// [toolserver.Config.Resolve], unless config contains only a command and its arguments.
func New(config toolserver.Config, options Options) *Server {
	options.Timeout = cmp.Or(options.Timeout, 30*time.Second)
	options.MaxResultBytes = cmp.Or(options.MaxResultBytes, 1<<20)
	config.AllowRoots = config.AllowRoots || options.Roots != nil
	s := &Server{
		config:              config,
		options:             options,
		hasAccountVariables: config.HasAccountVariables(),
		limits: limits{
			maxConnections:    int(cmp.Or(config.MaxProcesses, 64)),
			idleTimeout:       15 * time.Minute,
			probeTimeout:      min(2*time.Second, options.Timeout/4),
			listingBytes:      max(16<<20, options.MaxResultBytes),
			maxSuspendedCalls: 100,
			suspensionTimeout: SuspensionTimeout,
			maxSubscribedURIs: 256,
			startupTimeout:    4 * options.Timeout,
		},
		log:         cmp.Or(options.Logger, slog.New(slog.DiscardHandler)).With("server", config.Name),
		clientInfo:  rawjson.From(map[string]string{"name": "sentinel", "version": cmp.Or(options.Version, "devel")}),
		connections: map[connectionKey]*connection{},

		subscriptionLimitLog: rate.Sometimes{Interval: time.Minute},

		passiveListeners: map[account.ID]map[*listener]bool{},
		watchers:         map[*listener]*connection{},
	}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	if config.Command == "" {
		s.remote, s.limits.maxConnections, s.limits.startupTimeout = newRemote(s), 1024, options.Timeout
	}
	if options.ProbeInterval > 0 {
		s.goroutines.Go(s.runProbeLoop)
	}
	return s
}

// For returns the service through which owner uses the server.
func (s *Server) For(owner account.ID) mcp.Service { return accountView{server: s, owner: owner} }

// Close fails the calls in flight, and returns once all processes and sessions have ended.
func (s *Server) Close() {
	s.mu.Lock()
	s.cancel(errStopped)
	s.mu.Unlock()
	s.goroutines.Wait()
	if s.remote != nil {
		s.remote.close()
	}
}

// RootsChanged sends notifications/roots/list_changed on each legacy session. A modern server requests
// the roots within each call.
func (s *Server) RootsChanged() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.connections {
		if session := conn.state.Load().session; session != nil && !session.isModern() && s.options.Roots != nil {
			session.sendAsync(mcp.Message{Method: mcp.RootsChanged})
		}
	}
}
