package engine

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/store"
)

// Errors returned when a principal has no run for a call.
var (
	ErrRunEnded         = errors.New("its run has ended")
	ErrRunTokenRequired = errors.New("run_scope is task, so this credential only opens runs; use the token that POST /runs returns")
	ErrSessionRequired  = errors.New("run_scope is session, and this request has no MCP session; use the token that POST /runs returns")
)

// FindRun returns the run that principal's calls belong to, and starts a default or session run if
// none exists. The error text is safe to show to the agent.
func (e *Engine) FindRun(ctx context.Context, principal authn.Principal, session string) (*ActiveRun, error) {
	key := runKey{kind: run.KindDefault, owner: principal.Account()}
	switch {
	case principal.RunID != "":
		key = runKey{kind: run.KindTask, id: principal.RunID}
	case e.options.RunScope == run.ScopeTask:
		return nil, ErrRunTokenRequired
	case e.options.RunScope == run.ScopeSession && session == "":
		return nil, ErrSessionRequired
	case e.options.RunScope == run.ScopeSession:
		key.kind, key.id = run.KindSession, session
	}
	activeRun, err := e.runs.get(ctx, key)
	if isNotRunning(err) {
		return nil, ErrRunEnded
	} else if err != nil {
		return nil, e.ReportStoreFailure(err)
	}
	return activeRun, nil
}

func isNotRunning(err error) bool {
	return errors.Is(err, run.ErrEnded) || errors.Is(err, run.ErrNotFound)
}

// FindTask returns the principal that opened the task run runID, and a context that is cancelled when
// that run ends. The principal is the zero value if the run is not running.
func (e *Engine) FindTask(ctx context.Context, runID string) (opener authn.Principal, runContext context.Context, err error) {
	activeRun, err := e.runs.get(ctx, runKey{kind: run.KindTask, id: runID})
	var attributes account.Attributes
	if err == nil {
		attributes, err = e.runs.getOpenerAttributes(ctx, activeRun)
	}
	if isNotRunning(err) {
		return authn.Principal{}, nil, nil
	} else if err != nil {
		return authn.Principal{}, nil, err
	}
	snapshot := activeRun.Snapshot()
	return authn.Principal{Tenant: snapshot.Tenant, User: snapshot.User, Attributes: attributes}, activeRun.ctx, nil
}

// CancelRun cancels the calls of runID, which this process has just ended, without waiting
// for the next poll of the store.
func (e *Engine) CancelRun(runID string) { e.runs.cancelRuns(runID) }

// ActiveRun is this process's cached copy of a running run. The copy may be stale; the transaction
// that commits a decision detects stale state.
type ActiveRun struct {
	state            atomic.Pointer[run.Run]
	openerAttributes atomic.Pointer[account.Attributes] // nil until the run's token is used
	ctx              context.Context                    // cancelled when the run ends
	cancel           context.CancelFunc

	callCount   atomic.Int64 // calls in flight or waiting for approval
	wasUsed     atomic.Bool  // whether the run was used since collectedAt
	collectedAt time.Time    // guarded by runCache.mu
}

// Snapshot returns the run's cached state.
func (r *ActiveRun) Snapshot() run.Run { return *r.state.Load() }

// runKey identifies a run as a principal selects it: a task or conversation run by its id (with the kind
// of a task), a session run by its owner and session id, and a default run by its owner.
type runKey struct {
	kind  run.Kind
	owner account.ID
	id    string
}

func newRunKey(r run.Run) runKey {
	if r.Kind == run.KindTask || r.Kind == run.KindConversation {
		return runKey{kind: run.KindTask, id: r.ID}
	}
	return runKey{r.Kind, r.Account(), r.Key}
}

// runCache contains the running runs that this process has served.
type runCache struct {
	store *store.Store
	mu    sync.RWMutex
	byKey map[runKey]*ActiveRun
	byID  map[string]*ActiveRun
}

func newRunCache(store *store.Store) *runCache {
	return &runCache{store: store, byKey: map[runKey]*ActiveRun{}, byID: map[string]*ActiveRun{}}
}

// get returns the run that key selects. It fails with [run.ErrEnded] or [run.ErrNotFound] if key
// selects no running run.
func (c *runCache) get(ctx context.Context, key runKey) (*ActiveRun, error) {
	c.mu.RLock()
	activeRun := c.byKey[key]
	c.mu.RUnlock()
	if activeRun != nil {
		activeRun.wasUsed.Store(true)
		return activeRun, nil
	}
	var stored run.Run
	var err error
	if key.kind == run.KindTask {
		stored, err = c.store.GetRun(ctx, key.id)
	} else {
		stored, err = c.store.EnsureRun(ctx, key.owner, key.kind, key.id)
	}
	if err != nil {
		return nil, err
	} else if stored.Status != run.Running {
		return nil, run.ErrEnded
	}
	// Refresh, because the poll for ended runs misses a run that ended just before it was cached.
	if err := c.refresh(context.WithoutCancel(ctx), c.add(stored)); err != nil {
		return nil, err
	}
	return c.get(ctx, key)
}

// getOpenerAttributes returns the attributes of the caller that opened activeRun, which never change.
func (c *runCache) getOpenerAttributes(ctx context.Context, activeRun *ActiveRun) (account.Attributes, error) {
	if cached := activeRun.openerAttributes.Load(); cached != nil {
		return *cached, nil
	}
	attributes, err := c.store.GetOpenerAttributes(ctx, activeRun.Snapshot().ID)
	if err == nil {
		activeRun.openerAttributes.Store(&attributes)
	}
	return attributes, err
}

func (c *runCache) add(stored run.Run) *ActiveRun {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := newRunKey(stored)
	activeRun := c.byKey[key]
	if activeRun == nil {
		activeRun = &ActiveRun{collectedAt: stored.StartedAt}
		activeRun.state.Store(&stored)
		activeRun.ctx, activeRun.cancel = context.WithCancel(context.Background())
		c.byKey[key], c.byID[stored.ID] = activeRun, activeRun
	}
	return activeRun
}

// refresh reads activeRun from the store again.
func (c *runCache) refresh(ctx context.Context, activeRun *ActiveRun) error {
	stored, err := c.store.GetRun(ctx, activeRun.Snapshot().ID)
	switch {
	case errors.Is(err, run.ErrNotFound): // retention has deleted the run
		c.cancelRun(activeRun)
	case err != nil:
		return err
	default:
		c.update(activeRun, stored)
	}
	return nil
}

// update merges stored into activeRun. stored may be older than the cached state.
func (c *runCache) update(activeRun *ActiveRun, stored run.Run) {
	if stored.Status != run.Running {
		c.cancelRun(activeRun)
		return
	}
	for cached := activeRun.state.Load(); !cached.Labels.Has(stored.Labels); cached = activeRun.state.Load() {
		newer := stored
		activeRun.state.CompareAndSwap(cached, &newer)
	}
}

func (c *runCache) cancelRun(activeRun *ActiveRun) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.evictLocked(activeRun)
	activeRun.cancel()
}

// cancelRuns evicts the runs in ids and cancels their calls.
func (c *runCache) cancelRuns(ids ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range ids {
		if activeRun := c.byID[id]; activeRun != nil {
			c.evictLocked(activeRun)
			activeRun.cancel()
		}
	}
}

// evictLocked removes activeRun from the cache. The caller must hold c.mu.
func (c *runCache) evictLocked(activeRun *ActiveRun) {
	if snapshot := activeRun.Snapshot(); c.byID[snapshot.ID] == activeRun {
		delete(c.byID, snapshot.ID)
		delete(c.byKey, newRunKey(snapshot))
	}
}

// collectActiveRuns returns the ids of the task runs that are in use and were last collected at least
// interval ago. It evicts default runs that were unused for at least interval, since nothing else
// bounds their number.
func (c *runCache) collectActiveRuns(interval time.Duration) (taskRunIDs []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, activeRun := range c.byKey {
		if time.Since(activeRun.collectedAt) < interval {
			continue
		}
		isInUse := activeRun.wasUsed.Swap(false) || activeRun.callCount.Load() > 0
		if isInUse {
			activeRun.collectedAt = time.Now()
		}
		if isInUse && key.kind == run.KindTask {
			taskRunIDs = append(taskRunIDs, key.id)
		} else if !isInUse && key.kind == run.KindDefault {
			c.evictLocked(activeRun)
		}
	}
	return taskRunIDs
}
