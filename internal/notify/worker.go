package notify

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/sentinel/sentinel/internal/backoff"
	"github.com/sentinel/sentinel/internal/store"
)

const (
	pollInterval = 250 * time.Millisecond
	// leaseRenewalInterval leaves enough of the lease for a request that starts just before a renewal.
	leaseRenewalInterval = (store.CursorLeaseDuration - requestTimeout) / 2
	// shutdownGracePeriod lets a request in flight finish, so that the next process does not repeat it.
	shutdownGracePeriod = 2 * time.Second
	// maxNotificationAge is the age at which an undelivered notification is dropped.
	maxNotificationAge = 72 * time.Hour
	// maxRejections is the number of rejections of a notification's body after which it is dropped.
	maxRejections = 3
)

var (
	retrySchedule = backoff.Exponential{Initial: 500 * time.Millisecond, Max: 30 * time.Second, Jitter: 0.2}
	// rejectionStatuses mean that the receiver rejects one body, and may accept the next.
	rejectionStatuses = []int{http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity}

	errReceiverGone = errors.New("the receiver responded with 410 Gone")
)

// worker delivers one receiver's notifications in order, while it holds the lease on the receiver's cursor.
type worker struct {
	store      *store.Store
	cursor     store.NotificationCursor
	sender     sender
	consoleURL string
	logger     *slog.Logger
	metrics    receiverMetrics
	failureLog rate.Sometimes

	position  int64     // the id of the last event that needs no further delivery
	renewedAt time.Time // zero unless the worker has acquired the lease
}

// runDeliveryLoop delivers notifications until ctx ends or the receiver is gone.
func (w *worker) runDeliveryLoop(ctx context.Context) {
	defer w.sender.client.CloseIdleConnections()
	defer w.releaseLease(ctx)
	for {
		hasMore, err := w.deliverPage(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, errReceiverGone):
			w.logger.Error("notifications to this receiver are disabled until a restart", "cause", err)
			return
		case errors.Is(err, store.ErrCursorLeased):
			w.renewedAt = time.Time{}
			w.metrics.delay.Set(0)
		case err != nil:
			w.failureLog.Do(func() { w.logger.Warn("notifications are delayed by a store failure", "error", err) })
		}
		if !hasMore {
			backoff.Sleep(ctx, pollInterval)
		}
	}
}

// deliverPage delivers the notifications of the next page of the audit log.
func (w *worker) deliverPage(ctx context.Context) (hasMore bool, err error) {
	if err := w.maintainLease(ctx); err != nil {
		return false, err
	}
	page, err := w.store.ListEvents(ctx, store.EventQuery{Since: w.position, Limit: store.MaxPageSize, PayloadField: "approval_id"})
	if cursorErr, isOutOfRange := errors.AsType[*store.CursorError](err); isOutOfRange {
		w.logger.Warn("the notification cursor is outside the audit log, and moves to the nearest event", "error", err)
		w.position = min(max(w.position, cursorErr.Oldest-1), cursorErr.Newest)
		return false, nil
	} else if err != nil {
		return false, err
	}
	for _, event := range page.Events {
		n, isNotified := newNotification(event, w.consoleURL)
		if !isNotified {
			continue
		}
		if err := w.deliverNotification(ctx, n); err != nil {
			return false, err
		}
		w.position = event.ID
		w.metrics.delay.Set(0)
		if err := w.saveCursor(ctx); err != nil {
			return false, err
		}
	}
	w.position = page.NextSince
	return page.Truncated, nil
}

// deliverNotification retries n until it is delivered or dropped, which both return nil.
func (w *worker) deliverNotification(ctx context.Context, n notification) error {
	for failureCount, rejectionCount := 1, 0; rejectionCount < maxRejections && time.Since(n.Timestamp) < maxNotificationAge; failureCount++ {
		if err := w.maintainLease(ctx); err != nil {
			return err
		}
		failure := w.attemptDelivery(ctx, n)
		if failure == nil {
			w.metrics.delivered.Inc()
			return nil
		}
		w.metrics.failed.Inc()
		w.metrics.delay.Set(time.Since(n.Timestamp).Seconds())
		if failure.status == http.StatusGone {
			return errReceiverGone
		}
		if slices.Contains(rejectionStatuses, failure.status) {
			rejectionCount++
		}
		w.failureLog.Do(func() {
			w.logger.Warn("a notification was not delivered", "webhook_id", n.formatID(), "cause", failure.cause)
		})
		if err := w.sleepWithLease(ctx, max(retrySchedule.Delay(failureCount), failure.retryAfter)); err != nil {
			return err
		}
	}
	w.metrics.dropped.Inc()
	w.logger.Error("a notification was dropped, because the receiver rejects its body or it has expired", "webhook_id", n.formatID())
	return nil
}

// attemptDelivery posts n once. The request is cancelled shutdownGracePeriod after ctx ends.
func (w *worker) attemptDelivery(ctx context.Context, n notification) *deliveryFailure {
	requestContext, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		backoff.Sleep(requestContext, shutdownGracePeriod)
		cancel()
	})()
	return w.sender.postNotification(requestContext, n)
}

func (w *worker) sleepWithLease(ctx context.Context, delay time.Duration) error {
	for ; delay > 0; delay -= leaseRenewalInterval {
		backoff.Sleep(ctx, min(delay, leaseRenewalInterval))
		if err := w.maintainLease(ctx); err != nil {
			return err
		}
	}
	return nil
}

// maintainLease acquires or renews the lease. After it returns nil, the lease outlasts one request.
func (w *worker) maintainLease(ctx context.Context) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case w.renewedAt.IsZero():
		return w.acquireLease(ctx)
	case time.Since(w.renewedAt) >= leaseRenewalInterval:
		return w.saveCursor(ctx)
	}
	return nil
}

func (w *worker) acquireLease(ctx context.Context) error {
	startedAt := time.Now()
	position, err := w.cursor.Acquire(ctx)
	if err == nil {
		w.position, w.renewedAt = position, startedAt
	}
	return err
}

func (w *worker) saveCursor(ctx context.Context) error {
	startedAt := time.Now()
	err := w.cursor.Save(ctx, w.position)
	if err == nil {
		w.renewedAt = startedAt
	}
	return err
}

func (w *worker) releaseLease(ctx context.Context) {
	if !w.renewedAt.IsZero() {
		_ = w.cursor.Release(ctx, w.position) // after a failure the lease expires
	}
}
