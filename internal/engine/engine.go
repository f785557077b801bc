// Package engine authorizes agents' calls and tracks the labels and trusted destinations that their
// results add to a run. It is independent of any protocol. Every front end uses it in the same order:
//
//  1. [Engine.Authorize] evaluates a call and commits the decision to the audit log.
//  2. If the decision is ASK, [Engine.WaitForApproval] blocks until the approval is
//     resolved. After an approval, the front end calls Authorize again.
//  3. If the decision is ALLOW, the front end runs the call, passes its result to
//     [Engine.Report] before the agent sees it, and calls [Decision.Release].
//
// A front end that receives the result in another request or process sets [Call.Detached], and calls
// [Engine.ReportDetached] in step 3.
package engine

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/keys"
	"github.com/sentinel/sentinel/internal/store"
)

// Options configure an [Engine].
type Options struct {
	Store      *store.Store
	Keys       *keys.Ring
	Logger     *slog.Logger
	Registerer prometheus.Registerer // may be nil

	DefaultPolicy  *policy.Policy // applies to tenants that are not in TenantPolicies
	TenantPolicies map[string]*policy.Policy
	PolicyFlags    policy.StarterFlags // applied to each policy from the store
	Disk           *policy.Disk
	Limiter        Limiter
	// PathLockFile serializes path writes across the processes that share it. It may be empty.
	PathLockFile string

	// IsShortLived disables the background loops, for a process that handles one event.
	IsShortLived bool

	// IdentifiesUsers reports that app.user_claim or app.groups_claim is set.
	IdentifiesUsers bool

	RunScope        run.Scope
	RunIdleTimeout  time.Duration
	Approvers       []run.Approver
	ApprovalTimeout time.Duration // how long WaitForApproval blocks
	Retention       time.Duration // zero keeps every event
}

// Limiter charges the per-tool limits that a policy's rate_limit keys name.
type Limiter interface {
	// Check returns an error if endpointID is not usable as a tool's rate limit.
	Check(endpointID string) error
	// Charge consumes one request from principal's quota for endpointID. The returned error is shown to
	// the agent.
	Charge(ctx context.Context, endpointID string, principal authn.Principal) error
}

// Engine is safe for concurrent use.
type Engine struct {
	options   Options
	store     *store.Store
	logger    *slog.Logger
	redactor  audit.Redactor
	metrics   metrics
	policies  *policyRegistry
	runs      *runCache
	approvals *approvalPoller
	pathLocks *pathLocks
	openPages sync.Map // server name to *pageTracker

	draining context.Context
	drain    context.CancelFunc
	stop     context.CancelFunc
	group    sync.WaitGroup

	settingsChanged chan struct{}
}

// New loads the stored policies and starts the background loops, which run until [Engine.Close].
func New(ctx context.Context, options Options) (*Engine, error) {
	versions, err := options.Store.GetVersions(ctx)
	if err != nil {
		return nil, err
	}
	policies, err := loadPolicies(ctx, options)
	if err != nil {
		return nil, err
	}
	e := &Engine{
		options: options, store: options.Store, logger: options.Logger,
		redactor:        audit.Redactor{Key: options.Keys.Fingerprint},
		metrics:         newMetrics(options.Registerer),
		policies:        policies,
		runs:            newRunCache(options.Store),
		approvals:       newApprovalPoller(options.Store, slices.Contains(options.Approvers, run.Requester)),
		pathLocks:       newPathLocks(options.PathLockFile),
		settingsChanged: make(chan struct{}, 1),
	}
	e.registerObserveGauge(options.Registerer)
	ctx, stop := context.WithCancel(context.Background())
	e.stop = stop
	e.draining, e.drain = context.WithCancel(ctx)
	if options.IsShortLived {
		return e, nil
	}
	e.group.Go(func() { e.pollChanges(ctx, versions) })
	e.group.Go(func() { e.runCleanupLoop(ctx) })
	e.group.Go(func() { e.runSummaryLoop(ctx) })
	if options.Retention > 0 {
		e.group.Go(func() { e.runRetentionLoop(ctx) })
	}
	return e, nil
}

// Drain makes every current and future [Engine.WaitForApproval] return immediately, so
// that a shutdown does not wait for an approver.
func (e *Engine) Drain() { e.drain() }

// Close stops the background loops. It does not close the store.
func (e *Engine) Close() {
	e.stop()
	e.group.Wait()
}

// ErrStoreUnavailable replaces a store error in any text that a caller can read.
var ErrStoreUnavailable = errors.New("the store is failing; the cause is in Sentinel's log")

// ReportStoreFailure counts and logs the store error err, and returns [ErrStoreUnavailable].
func (e *Engine) ReportStoreFailure(err error) error {
	if errors.Is(err, context.Canceled) { // the caller has disconnected, and the store is healthy
		return context.Canceled
	}
	e.metrics.storeFailures.Inc()
	e.metrics.failureLog.Do(func() { e.logger.Error("the store is failing, so calls are denied", "error", err) })
	return ErrStoreUnavailable
}
