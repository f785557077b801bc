// Package notify posts to webhook receivers when an approval is opened or resolved. It reads those
// events from the audit log, so a call never waits for a receiver, and any process on the store may
// have written them. Each receiver has its own stored cursor, which one process at a time leases.
package notify

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/sentinel/sentinel/internal/config/receiver"
	"github.com/sentinel/sentinel/internal/store"
)

const failureLogInterval = time.Minute

// Notifier runs one worker for each receiver. Its methods must not be called concurrently.
type Notifier struct {
	store      *store.Store
	logger     *slog.Logger
	metrics    metrics
	consoleURL string
	receivers  []receiver.Config
	cancel     context.CancelFunc
	workers    sync.WaitGroup
}

// New returns a notifier without receivers. consoleURL is the base of the links to approvals, or "".
func New(eventStore *store.Store, consoleURL string, logger *slog.Logger, registerer prometheus.Registerer) *Notifier {
	return &Notifier{store: eventStore, consoleURL: consoleURL, logger: logger, metrics: newMetrics(registerer), cancel: func() {}}
}

// SetReceivers replaces the receivers, unless it returns an error. A receiver that the store does not
// know gets the events after this call.
func (n *Notifier) SetReceivers(ctx context.Context, receivers []receiver.Config) error {
	if slices.Equal(receivers, n.receivers) {
		return nil
	}
	var workers []*worker
	for index, config := range receivers {
		sender, err := newSender(config)
		if err != nil {
			return err
		}
		cursor, err := n.store.OpenNotificationCursor(ctx, string(config.Format)+" "+string(config.URL))
		if err != nil {
			return err
		}
		workers = append(workers, &worker{
			store: n.store, cursor: cursor, sender: sender, consoleURL: n.consoleURL, logger: n.logger.With("receiver", index),
			failureLog: rate.Sometimes{Interval: failureLogInterval},
		})
	}
	n.Close()
	n.receivers = receivers
	n.metrics.delays.Reset()
	ctx, n.cancel = context.WithCancel(context.WithoutCancel(ctx))
	for index, w := range workers {
		w.metrics = n.metrics.selectReceiver(strconv.Itoa(index))
		n.workers.Go(func() { w.runDeliveryLoop(ctx) })
	}
	return nil
}

// Close stops the workers and releases their leases.
func (n *Notifier) Close() {
	n.cancel()
	n.workers.Wait()
}
