package server

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/sentinel/sentinel/internal/mcp"
)

// Sessions stores legacy sessions for all replicas. A session expires 15 minutes after it was last
// touched. For an expired, closed or unknown session, each method returns [mcp.ErrNoSession].
type Sessions interface {
	// OpenSession stores a new session, or returns [mcp.ErrSessionLimit] if its account has reached the
	// limit. The count and the insert are atomic.
	OpenSession(ctx context.Context, session mcp.Session) error
	FindSession(ctx context.Context, id string) (mcp.Session, error)
	// UpdateSession atomically reads a session, applies change and stores the result, so that concurrent
	// updates from replicas are not lost. An error from change is returned unwrapped.
	UpdateSession(ctx context.Context, id string, change func(*mcp.Session) error) (mcp.Session, error)
	TouchSession(ctx context.Context, id string) error
	CloseSession(ctx context.Context, id string) error
}

const (
	// sessionCacheTTL is how long a cached session is used without reading the store.
	sessionCacheTTL = time.Second
	touchInterval   = time.Minute
	// maxIdleBytes limits the total size of cached sessions that no request references.
	maxIdleBytes = 16 << 20
	storeTimeout = 10 * time.Second
)

var errStore = errors.New("the session store is not available; try again shortly")

// storedSession is this process's cached copy of a stored session.
type storedSession struct {
	session

	syncMu              sync.Mutex // held across a call to the store
	loadedAt, touchedAt time.Time

	// sessionCache.mu guards the following fields.
	refCount     int
	weight       int  // counted in idleBytes while refCount is zero
	recentlyUsed bool // used since the last sweep
}

// sessionCache caches stored sessions in this process, so that most requests do not query the store.
type sessionCache struct {
	store  Sessions
	logger *slog.Logger
	// inputRequestIDPrefix is constant for the process, so it is unchanged when a session is evicted.
	inputRequestIDPrefix string

	mu             sync.Mutex
	entries        map[string]*storedSession
	idleBytes      int
	sweepScheduled bool
}

func (c *sessionCache) openSession(ctx context.Context, state mcp.Session) error {
	if err := c.store.OpenSession(ctx, state); err != nil {
		return c.sanitizeError(ctx, err)
	}
	c.releaseSession(c.insertSession(state, time.Now()))
	return nil
}

// acquireSession returns the session with the given id, if caller owns that session. The session stays
// cached until releaseSession is called.
func (c *sessionCache) acquireSession(ctx context.Context, id string, caller *Caller) (*storedSession, error) {
	c.mu.Lock()
	s := c.retainLocked(id)
	c.mu.Unlock()
	if s == nil {
		if !isSessionID(id) {
			return nil, mcp.ErrNoSession
		}
		state, err := c.store.FindSession(ctx, id)
		if err != nil {
			return nil, c.sanitizeError(ctx, err)
		}
		s = c.insertSession(state, time.Time{})
	}
	err := mcp.ErrNoSession
	if state := s.state.Load(); state.Tenant == caller.Tenant && state.User == caller.User && state.Owner == caller.Owner {
		err = c.refreshSession(ctx, s)
	}
	if err != nil {
		c.releaseSession(s)
		return nil, err
	}
	return s, nil
}

// isSessionID reports whether id has the format of crypto/rand.Text, so that no other input reaches
// the store.
func isSessionID(id string) bool {
	return len(id) <= 64 && strings.Trim(id, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == ""
}

// retainLocked adds a reference to the cached session with the given id and returns that session, or
// nil if it is not cached. The caller must hold c.mu.
func (c *sessionCache) retainLocked(id string) *storedSession {
	s := c.entries[id]
	if s != nil {
		c.idleBytes -= s.weight
		s.refCount, s.weight, s.recentlyUsed = s.refCount+1, 0, true
	}
	return s
}

func (c *sessionCache) insertSession(state mcp.Session, touched time.Time) *storedSession {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[state.ID] == nil {
		s := &storedSession{loadedAt: time.Now(), touchedAt: touched}
		s.state.Store(&state)
		s.inputRequests.prefix = c.inputRequestIDPrefix
		s.update = func(ctx context.Context, change func(*mcp.Session) error) error {
			return c.updateSession(ctx, s, change)
		}
		s.retain = func() func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.retainLocked(s.state.Load().ID) // the caller's request has a reference, so s is cached
			return func() { c.releaseSession(s) }
		}
		c.entries[state.ID] = s
	}
	if !c.sweepScheduled {
		c.sweepScheduled = true
		time.AfterFunc(touchInterval, c.sweepSessions)
	}
	return c.retainLocked(state.ID)
}

func (c *sessionCache) releaseSession(s *storedSession) {
	const overhead = 1024
	state := s.state.Load()
	weight := overhead + state.Size()
	c.mu.Lock()
	defer c.mu.Unlock()
	s.refCount--
	switch {
	case s.refCount > 0:
	case s.ended.Load() || c.idleBytes+weight > maxIdleBytes:
		delete(c.entries, state.ID)
	default:
		s.weight = weight
		c.idleBytes += weight
	}
}

// sweepSessions evicts idle sessions, and refreshes the expiry of sessions that a long-running call
// references.
func (c *sessionCache) sweepSessions() {
	var busy []*storedSession
	c.mu.Lock()
	for id, s := range c.entries {
		switch {
		case s.recentlyUsed:
		case s.refCount > 0:
			busy = append(busy, s)
		default:
			c.idleBytes -= s.weight
			delete(c.entries, id)
		}
		s.recentlyUsed = false
	}
	c.mu.Unlock()

	for _, s := range busy {
		ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
		_ = c.refreshSession(ctx, s) // the error is logged, and the next sweep retries
		cancel()
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.sweepScheduled = len(c.entries) > 0
	if c.sweepScheduled {
		time.AfterFunc(touchInterval, c.sweepSessions)
	}
}

// refreshSession reloads s after sessionCacheTTL, and touches it in the store after touchInterval.
func (c *sessionCache) refreshSession(ctx context.Context, s *storedSession) error {
	s.syncMu.Lock()
	defer s.syncMu.Unlock()
	if s.ended.Load() {
		return mcp.ErrNoSession
	}
	id := s.state.Load().ID
	if time.Since(s.loadedAt) >= sessionCacheTTL {
		state, err := c.store.FindSession(ctx, id)
		if err != nil {
			return c.handleStoreError(ctx, s, err)
		}
		s.state.Store(&state)
		s.loadedAt = time.Now()
	}
	if time.Since(s.touchedAt) >= touchInterval {
		s.touchedAt = time.Now()
		// A session remains valid after many failed TouchSession calls, so only ErrNoSession fails the
		// request.
		if err := c.store.TouchSession(ctx, id); err != nil && errors.Is(c.handleStoreError(ctx, s, err), mcp.ErrNoSession) {
			return mcp.ErrNoSession
		}
	}
	return nil
}

func (c *sessionCache) updateSession(ctx context.Context, s *storedSession, change func(*mcp.Session) error) error {
	s.syncMu.Lock()
	defer s.syncMu.Unlock()
	state, err := c.store.UpdateSession(ctx, s.state.Load().ID, change)
	if err != nil {
		return c.handleStoreError(ctx, s, err)
	}
	s.state.Store(&state)
	return nil
}

func (c *sessionCache) closeSession(ctx context.Context, s *storedSession) error {
	// A client often exits as soon as it has sent its DELETE.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	if err := c.store.CloseSession(ctx, s.state.Load().ID); err != nil {
		return c.handleStoreError(ctx, s, err)
	}
	s.terminateSession()
	return nil
}

func (c *sessionCache) handleStoreError(ctx context.Context, s *storedSession, err error) error {
	if errors.Is(err, mcp.ErrNoSession) {
		s.terminateSession()
	}
	return c.sanitizeError(ctx, err)
}

// sanitizeError returns an error that is safe to send to a client. Other store errors can contain
// hosts and paths, so they are logged and replaced by errStore.
func (c *sessionCache) sanitizeError(ctx context.Context, err error) error {
	if _, isRPCError := errors.AsType[*mcp.Error](err); isRPCError || errors.Is(err, mcp.ErrNoSession) || errors.Is(err, mcp.ErrSessionLimit) {
		return err
	}
	if !errors.Is(ctx.Err(), context.Canceled) {
		c.logger.Error("cannot access the MCP session store", "error", err)
	}
	return errStore
}
