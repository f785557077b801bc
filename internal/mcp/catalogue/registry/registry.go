// Package registry maintains the live catalogue: it lists each tool server, compares the definitions
// with the stored pins, and publishes the result as a [Snapshot].
package registry

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/backoff"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/mcp/catalogue"
	"github.com/sentinel/sentinel/internal/pin"
	"github.com/sentinel/sentinel/internal/store"
)

const (
	// RelistAfter is the minimum age of a listing at which a client's list request refreshes it.
	RelistAfter = 5 * time.Second
	// relistTimeout is how long a list request waits for a listing to be refreshed.
	relistTimeout = 2 * time.Second
	// initialSyncTimeout is how long after startup requests may wait for a server's first listing. It is
	// long because npx may be downloading the server, and many clients list only once.
	initialSyncTimeout = 25 * time.Second
	// slowServerTimeout is how long a starting server may delay one request that other servers can serve.
	// With relistTimeout added, it is below the 10 s that some clients allow for a startup request.
	slowServerTimeout = 7 * time.Second
	// firstSecondaryTimeout is how long prompts and templates may delay a server's first listing.
	firstSecondaryTimeout = 3 * time.Second
	// minRelistInterval limits the refresh rate of a server that sends list_changed continuously.
	minRelistInterval = 100 * time.Millisecond
)

// Server is a tool server.
type Server struct {
	Name, Prefix  string
	DirectoryArgs []string // directories among a stdio server's arguments
	// AmbiguousBase reports that relative paths may not resolve in DirectoryArgs[0].
	AmbiguousBase bool
	IsRemote      bool // reached over HTTP, not a child process
	// CountRestarts returns a number that increases each time that the server's process or session is
	// replaced. It may be nil.
	CountRestarts func() int
	// Roots reports whether the server may have received directories other than DirectoryArgs as roots
	// from the given client.
	Roots func(mcp.Client) bool
	For   func(owner account.ID) mcp.Service
	// WaitForSignIn blocks until owner has a grant other than previousGrantID, and reports false if ctx
	// ends first. It is nil unless accounts can sign in to the server.
	WaitForSignIn func(ctx context.Context, owner account.ID, previousGrantID string) bool

	calls callCounter
}

// Options configure a [Registry].
type Options struct {
	Store   *store.Store
	Servers []*Server // the initial servers; see [Registry.StageServers]
	// Lenient logs unapproved definitions instead of withholding them.
	Lenient bool
	// Accepted maps names to fingerprints that need no approval.
	Accepted        map[string]string
	RefreshInterval time.Duration // zero disables periodic refresh
	// Command is the command line that runs Sentinel on this store, for log messages.
	Command string
	Logger  *slog.Logger
}

// Registry is safe for concurrent use.
type Registry struct {
	Options
	states atomic.Pointer[[]*serverState]
	// startRefreshLoop runs runRefreshLoop in a goroutine, and sets serverState.stop.
	startRefreshLoop func(*serverState)

	mu       sync.Mutex // guards the mutable fields of each serverState, and serializes publishSnapshot
	snapshot atomic.Pointer[Snapshot]
}

// serverState is the mutable state of one server.
type serverState struct {
	*Server
	startedAt        time.Time
	stop             context.CancelFunc // ends the refresh loop
	refreshRequested chan struct{}
	firstAttemptDone chan struct{} // closed after the first listing attempt

	listing         *Listing
	pins            map[pin.Key]pin.Pin
	err             error
	attemptedAt     time.Time
	nextAttemptDone chan struct{} // closed after the next listing attempt
}

// Start lists every server immediately and after each change notification, until ctx ends. Its
// goroutines are added to group.
func Start(ctx context.Context, group *sync.WaitGroup, options Options) *Registry {
	r := &Registry{Options: options}
	r.startRefreshLoop = func(s *serverState) {
		serverCtx, stop := context.WithCancel(ctx)
		s.stop = stop
		group.Go(func() { r.runRefreshLoop(serverCtx, s) })
	}
	r.states.Store(new([]*serverState))
	r.publishSnapshot()
	r.StageServers(options.Servers).Commit()
	return r
}

func (r *Registry) getStates() []*serverState { return *r.states.Load() }

// Current returns the latest snapshot.
func (r *Registry) Current() *Snapshot { return r.snapshot.Load() }

// RefreshAndWait refreshes each listing that is older than [RelistAfter], and returns the latest snapshot.
// It first waits for servers that are still starting.
func (r *Registry) RefreshAndWait(ctx context.Context) *Snapshot {
	r.waitForStartingServers(ctx)
	var attempts []chan struct{}
	r.mu.Lock()
	for _, s := range r.getStates() {
		if s.listing != nil && time.Since(s.attemptedAt) > RelistAfter {
			s.attemptedAt = time.Now()
			if s.err == nil {
				attempts = append(attempts, s.nextAttemptDone)
			}
			s.requestRefresh()
		}
	}
	r.mu.Unlock()
	deadline := time.Now().Add(relistTimeout)
	for _, attempt := range attempts {
		waitForClose(ctx, attempt, deadline)
	}
	return r.Current()
}

// Relist refreshes the listing of server in the background, if it is older than [RelistAfter].
func (r *Registry) Relist(server *Server) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.getStates() {
		if s.Server == server && time.Since(s.attemptedAt) > RelistAfter {
			s.attemptedAt = time.Now()
			s.requestRefresh()
		}
	}
}

func (s *serverState) requestRefresh() {
	select {
	case s.refreshRequested <- struct{}{}:
	default:
	}
}

// runRefreshLoop refreshes the listing of s until ctx ends. Every tenant receives the definitions from
// the default tenant's connection, because those definitions are pinned, but a change notification on
// any connection triggers a refresh.
func (r *Registry) runRefreshLoop(ctx context.Context, s *serverState) {
	service := s.For(account.ID{Tenant: authn.DefaultTenant})
	changes := mcp.Filter{ToolsChanged: true, PromptsChanged: true, ResourcesChanged: true, AnyTenant: true}
	listening := false
	retryBackoff := backoff.Exponential{Initial: time.Second, Max: 30 * time.Second}
	for failureCount := 0; ctx.Err() == nil; {
		if !listening {
			_, err := service.Listen(ctx, changes, func(mcp.Notification) { s.requestRefresh() })
			listening = err == nil
		}
		var next <-chan time.Time
		startedAt := time.Now()
		if err := r.refreshServer(ctx, s, service); err != nil {
			failureCount++
			next = time.After(retryBackoff.Delay(failureCount))
		} else {
			failureCount = 0
			if r.RefreshInterval > 0 {
				next = time.After(r.RefreshInterval)
			}
		}
		select {
		case <-ctx.Done():
		case <-next:
		case <-s.refreshRequested:
			time.Sleep(minRelistInterval - time.Since(startedAt))
		}
	}
}

// refreshServer lists a server once. After a failure, the previous listing remains in use.
func (r *Registry) refreshServer(ctx context.Context, s *serverState, service mcp.Service) error {
	r.mu.Lock()
	previous := s.listing
	r.mu.Unlock()
	var secondaryTimeout time.Duration
	if previous == nil {
		secondaryTimeout = firstSecondaryTimeout
	}
	listing, err := fetchListing(ctx, service, previous, secondaryTimeout)
	r.mu.Lock()
	defer r.mu.Unlock()
	if listing != nil && ctx.Err() == nil { // a stopped server must not change the pins of its replacement
		err = cmp.Or(r.reviewListing(context.WithoutCancel(ctx), s, listing), err)
	}
	if err != nil && s.err == nil && ctx.Err() == nil {
		r.Logger.Warn("cannot list a tool server; trying again", "server", s.Name, "error", err)
	}
	s.err, s.attemptedAt = err, time.Now()
	r.publishSnapshot()
	close(s.nextAttemptDone)
	s.nextAttemptDone = make(chan struct{})
	return err
}

// reviewListing compares listing with the server's stored pins, updates the pins, and saves listing
// and the pins in s.
func (r *Registry) reviewListing(ctx context.Context, s *serverState, listing *Listing) error {
	review := func(pins []pin.Pin) []pin.Change {
		changes := catalogue.Review(s.Name, pins, listing.Definitions, s.Accepts(r.Accepted))
		return slices.DeleteFunc(changes, func(change pin.Change) bool { return isForeignWithdrawal(change, pins, s.listing) })
	}
	pins, err := r.Store.ListPins(ctx, s.Name)
	if err != nil {
		return err
	}
	if len(pins) == 0 || len(review(pins)) > 0 {
		if _, err := r.Store.UpdatePins(ctx, s.Name, review); err != nil {
			return err
		}
		if pins, err = r.Store.ListPins(ctx, s.Name); err != nil {
			return err
		}
	}
	r.updateState(s, listing, pins)
	return nil
}

// Accepts returns a predicate that reports whether accepted maps a definition's name to its
// fingerprint.
func (s *Server) Accepts(accepted map[string]string) func(catalogue.Definition) bool {
	return func(d catalogue.Definition) bool {
		name := cmp.Or(d.Name, string(d.Kind)) // instructions have no name
		if accepted[s.Prefix+name] == "" && accepted[name] == "" {
			return false
		}
		return d.HasFingerprint(accepted[s.Prefix+name]) || d.HasFingerprint(accepted[name])
	}
}

func (r *Registry) updateState(s *serverState, listing *Listing, pins []pin.Pin) {
	previous := s.pins
	s.listing, s.pins = listing, make(map[pin.Key]pin.Pin, len(pins))
	for _, storedPin := range pins {
		s.pins[storedPin.Key] = storedPin
		if storedPin.Offered != "" && previous[storedPin.Key] != storedPin {
			pending := storedPin.Pending()
			r.Logger.Warn("a definition awaits approval; run `"+r.Command+" catalogue diff`",
				"server", s.Name, "kind", storedPin.Kind, "name", audit.Truncate(storedPin.Name, 200), "reason", pending.Reason,
				"withheld", !r.Lenient, "fingerprint", pending.Fingerprint)
		}
	}
}

// ReloadPins reads the pins from the store, to apply approvals from other processes.
func (r *Registry) ReloadPins(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var errs []error
	for _, s := range r.getStates() {
		if s.listing == nil {
			continue
		}
		pins, err := r.Store.ListPins(ctx, s.Name)
		errs = append(errs, err)
		if err == nil {
			r.updateState(s, s.listing, pins)
			if needsRelisting(s.listing, s.pins) {
				s.requestRefresh()
			}
		}
	}
	r.publishSnapshot()
	return errors.Join(errs...)
}

// captureStates copies states. The caller must hold Registry.mu.
func captureStates(states []*serverState) []ServerSnapshot {
	servers := make([]ServerSnapshot, len(states))
	for i, s := range states {
		servers[i] = ServerSnapshot{Server: s.Server, Listing: s.listing, Pins: s.pins, Err: s.err}
	}
	return servers
}

func (r *Registry) publishSnapshot() {
	servers := captureStates(r.getStates())
	previous := r.Current()
	if previous != nil && previous.hasSameServers(servers) {
		return
	}
	current := Assemble(servers, r.Lenient, previous)
	for _, item := range current.Items {
		if item.conflictsWith != nil && !previous.isShadowed(item) {
			r.Logger.Warn("a definition is withheld, because "+item.BlockReason, "server", item.Server.Name, "name", audit.Truncate(item.Name, 200))
		}
	}
	r.logInvalidDefinitions(previous, current)
	r.snapshot.Store(current)
	if previous != nil {
		close(previous.replaced)
	}
}

// logInvalidDefinitions logs each definition that is invalid in current, unless it had the same
// validationProblem in previous.
func (r *Registry) logInvalidDefinitions(previous, current *Snapshot) {
	for _, item := range current.Items {
		previousItem := previous.Find(item.Kind, item.Name)
		if item.validationProblem != "" && item.conflictsWith == nil && (previousItem == nil || previousItem.validationProblem != item.validationProblem) {
			r.Logger.Warn("a definition is not valid for MCP clients", "server", item.Server.Name, "kind", item.Kind,
				"name", audit.Truncate(item.Name, 200), "detail", item.validationProblem)
		}
	}
}
