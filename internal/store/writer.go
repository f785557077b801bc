package store

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/keys"
)

// maxBatchSize limits the changes per transaction, which bounds how long the write lock is held.
const maxBatchSize = 256

var errClosed = errors.New("the store is closed")

// durability is the kind of failure that a commit must survive.
type durability bool

const (
	unsynced durability = false // survives a process crash
	synced   durability = true  // also survives a power failure
)

// change is one caller's part of a transaction. apply may run more than once.
type change struct {
	apply      func(*tx) error
	durability durability
	runID      string // the run to prefetch, or empty
	scope      lockScope
	err        error
	done       sync.WaitGroup
}

// operationError wraps an error that rejects one change but leaves the transaction
// valid, so that the other changes in the batch can commit.
type operationError struct{ error }

// writer implements group commit on one connection.
type writer struct {
	keys         *keys.Ring
	cacheEnabled bool
	// hasPendingTable is false on SQLite, where every transaction has [lockStore].
	hasPendingTable bool
	// isSingleCore disables inline commits: with GOMAXPROCS=1 callers never observe contention, so no batch would form.
	isSingleCore bool

	mu            sync.Mutex
	queue         []*change
	wakeThreshold int // the queue length at which runCommitLoop is woken
	closed        bool
	wake          chan struct{}
	stopped       chan struct{}

	lastCommit       atomic.Pointer[time.Time] // nil if the last attempt failed
	skew             atomic.Int64              // how far the store's clock is ahead of this machine's
	eventsCommitted  chan struct{}             // signalled after a commit with events
	pendingCommitted chan struct{}             // signalled after a commit with pending events

	// contention is inlineResumeCount after a batch with several changes, and each batch of one change decrements
	// it. Inline commits require 0.
	contention atomic.Int32

	connMu          sync.Mutex // guards the fields below
	conn            connection
	committedBounds audit.ChainBounds // the chain bounds that this writer last committed
	cache           *writerCache      // nil if disabled or invalid
	pendingCount    int               // pending events committed since this writer last had lockStore
}

func newWriter(db backend, ring *keys.Ring) *writer {
	return &writer{
		conn: db.conn, keys: ring, cacheEnabled: db.cacheEnabled, isSingleCore: runtime.GOMAXPROCS(0) == 1,
		hasPendingTable: db.sequencerConn != nil, pendingCommitted: make(chan struct{}, 1),
		wake: make(chan struct{}, 1), eventsCommitted: make(chan struct{}, 1), stopped: make(chan struct{}),
	}
}

// submit runs apply in a transaction, and returns nil once the transaction is committed. If ctx has
// ended, submit returns its error without queueing the change; after queueing, ctx is ignored. After
// any error other than that of ctx or an [operationError], the change may or may not have been
// committed.
func (w *writer) submit(ctx context.Context, durability durability, apply func(*tx) error) error {
	return w.submitForRun(ctx, "", durability, apply)
}

// submitForRun is submit with the run runID prefetched at the start of the transaction.
func (w *writer) submitForRun(ctx context.Context, runID string, durability durability, apply func(*tx) error) error {
	return w.submitChange(ctx, &change{apply: apply, durability: durability, runID: runID})
}

// submitChange is submit for a change that may need fewer locks than [lockStore].
func (w *writer) submitChange(ctx context.Context, c *change) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.done.Add(1)
	if w.tryCommitInline(c) {
		return c.err
	}
	w.mu.Lock()
	if w.closed {
		w.mu.Unlock()
		return errClosed
	}
	w.queue = append(w.queue, c)
	if len(w.queue) >= w.wakeThreshold {
		trySignal(w.wake)
	}
	w.mu.Unlock()
	c.done.Wait()
	return c.err
}

// tryCommitInline commits c on the caller's goroutine if the writer is idle, which saves two goroutine
// switches. It returns false if the caller must queue c instead.
func (w *writer) tryCommitInline(c *change) bool {
	if w.isSingleCore || w.contention.Load() > 0 || !w.connMu.TryLock() {
		return false
	}
	defer w.connMu.Unlock()
	w.mu.Lock()
	isUncontended := len(w.queue) == 0 && !w.closed
	w.mu.Unlock()
	if isUncontended {
		_ = w.commitAndNotify([]*change{c}) // c.err has the error
		if w.countStagedEvents() >= maxStagedEvents {
			trySignal(w.wake)
		}
	}
	return isUncontended
}

func trySignal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (w *writer) stop() {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	trySignal(w.wake)
	<-w.stopped
}

func (w *writer) runCommitLoop() {
	defer close(w.stopped)
	var batch []*change
	var peakBatchSize int // the largest batch size since waitForBatch last timed out
	timer := time.NewTimer(maxLinger)
	defer timer.Stop()
	for closed := false; !closed; {
		<-w.wake
		if !w.waitForBatch(min(peakBatchSize/2, maxBatchTarget), timer) {
			peakBatchSize = 0
		}
		w.yieldForBatch()
		w.connMu.Lock()
		w.mu.Lock()
		batch, w.queue, closed = w.queue, batch[:0], w.closed
		w.mu.Unlock()
		if len(batch) > 0 {
			peakBatchSize = max(peakBatchSize, len(batch))
			w.recordContention(len(batch))
			_ = w.commitAndNotify(batch) // each change's err has the error
		}
		if w.countStagedEvents() >= maxStagedEvents || (closed && w.countStagedEvents() > 0) { // overlaps with request handling
			w.commitStagedEvents()
		}
		w.connMu.Unlock()
		clear(batch)
	}
}

// inlineResumeCount is the number of consecutive batches of one change after which inline commits resume. Such
// a batch also occurs under load, where the inline commits that followed it would prevent batching.
const inlineResumeCount = 8

func (w *writer) recordContention(batchSize int) {
	if batchSize > 1 {
		w.contention.Store(inlineResumeCount)
	} else if w.contention.Load() > 0 {
		w.contention.Add(-1)
	}
}

// A commit costs about as much as ten events, so under load waiting for a larger batch increases
// throughput.
const (
	maxBatchTarget = 32
	maxLinger      = time.Millisecond
)

// waitForBatch blocks until count changes are queued or maxLinger elapses, and reports whether count was
// reached. The caller passes half the peak batch size, so that request handling overlaps the commit.
func (w *writer) waitForBatch(count int, timer *time.Timer) (reached bool) {
	timer.Reset(maxLinger)
	defer timer.Stop()
	defer w.setWakeThreshold(0)
	for !w.setWakeThreshold(count) {
		select {
		case <-w.wake:
		case <-timer.C:
			return false
		}
	}
	return true
}

// setWakeThreshold sets the queue length that wakes runCommitLoop to count. It reports whether no wait
// is needed: the queue has count changes or is empty, or the writer is closed.
func (w *writer) setWakeThreshold(count int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wakeThreshold = count
	return len(w.queue) >= count || len(w.queue) == 0 || w.closed
}

// yieldForBatch yields the processor while the queue grows, so that runnable callers join the next commit.
func (w *writer) yieldForBatch() {
	const maxYields = 6
	for last, yields := -1, 0; yields < maxYields; yields++ {
		runtime.Gosched()
		w.mu.Lock()
		queueLength := len(w.queue)
		w.mu.Unlock()
		if queueLength == last {
			return
		}
		last = queueLength
	}
}

// commitAndNotify commits or fails each change of batch, and unblocks its caller. It returns
// only errors that are independent of the changes, so that later batches can fail immediately.
func (w *writer) commitAndNotify(batch []*change) error {
	if len(batch) > maxBatchSize {
		return w.commitSequentially(batch[:maxBatchSize], batch[maxBatchSize:])
	}
	err := w.commitBatch(batch)
	if batchErr, ok := errors.AsType[batchError](err); ok {
		if half := len(batch) / 2; half > 0 {
			// Bisection isolates the failing change, and commits the others.
			return w.commitSequentially(batch[:half], batch[half:])
		}
		batch[0].err, err = batchErr.error, nil
	}
	notifyCallers(batch, err)
	return err
}

func (w *writer) commitSequentially(first, second []*change) error {
	if err := w.commitAndNotify(first); err != nil {
		notifyCallers(second, err)
		return err
	}
	return w.commitAndNotify(second)
}

func notifyCallers(batch []*change, err error) {
	for _, c := range batch {
		if err != nil {
			c.err = err
		}
		c.done.Done()
	}
}

// readClock waits for the write lock, returns the store's time and updates skew.
// A difference within the round-trip time does not count as skew.
func (w *writer) readClock() (time.Time, error) {
	requestedAt := time.Now().Truncate(time.Microsecond)
	now, err := w.conn.readStartTime()
	if err == nil {
		w.skew.Store(int64(min(now.Sub(requestedAt), 0) + max(time.Until(now), 0)))
	}
	return now, err
}

// toStoreTime converts local from this machine's clock to the store's.
func (w *writer) toStoreTime(local time.Time) time.Time {
	return local.Add(time.Duration(w.skew.Load()))
}
