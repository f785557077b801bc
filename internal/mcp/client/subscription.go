package client

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/backoff"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// topic is the subject of a subscription: a resource, a log level or, for the zero value, list
// changes.
type topic struct{ resource, logLevel string }

// subscription keeps one topic subscribed on one session, for any number of listeners.
type subscription struct {
	topic      topic
	cancel     context.CancelFunc
	ready      chan struct{} // closed after the server's first response
	markReady  func()
	isRejected atomic.Bool
	done       chan struct{}

	// listenerSet.mu guards these fields.
	listenerCount int
	linger        *time.Timer // set while the listener count is 0
	ended         bool
}

// A subscription lingers after its last listener is removed, because a client that changes its filter
// often stops one Listen call just before starting the next.
const (
	lingerTime   = 500 * time.Millisecond
	maxLingering = 1024
)

// subscribeTopics adds l to the subscription for each topic of l, and starts any missing subscription.
// The caller must hold set.mu.
func (set *listenerSet) subscribeTopics(l *listener) (subscriptions []*subscription) {
	if set.session == nil {
		return nil
	}
	for _, topic := range l.listTopics() {
		sub := set.subscriptions[topic]
		if sub == nil || sub.ended {
			sub = set.startSubscription(topic, sub)
		} else if sub.linger != nil {
			sub.linger.Stop()
			sub.linger = nil
		}
		sub.listenerCount++
		subscriptions = append(subscriptions, sub)
	}
	return subscriptions
}

// unsubscribeTopics removes l from the subscription of each of its topics. The caller must hold
// set.mu.
func (set *listenerSet) unsubscribeTopics(l *listener) {
	for _, topic := range l.listTopics() {
		sub := set.subscriptions[topic]
		if sub == nil {
			continue
		}
		sub.listenerCount--
		if sub.listenerCount > 0 {
			continue
		}
		delay := lingerTime
		if len(set.subscriptions) > maxLingering {
			delay = 0
		}
		sub.linger = time.AfterFunc(delay, func() {
			set.mu.Lock()
			defer set.mu.Unlock()
			if sub.listenerCount == 0 {
				sub.ended = true
				sub.cancel()
			}
		})
	}
}

func (set *listenerSet) startSubscription(topic topic, previous *subscription) *subscription {
	s := set.session
	ctx, cancel := context.WithCancel(s.ctx)
	sub := &subscription{topic: topic, cancel: cancel, ready: make(chan struct{}), done: make(chan struct{})}
	sub.markReady = sync.OnceFunc(func() { close(sub.ready) })
	set.subscriptions[topic] = sub
	go func() {
		if previous != nil {
			<-previous.done // otherwise the unsubscribe request of previous could cancel this subscription
		}
		sub.maintainTopic(ctx, s)
		sub.markReady()
		<-ctx.Done()
		close(sub.done)
		set.mu.Lock()
		defer set.mu.Unlock()
		if set.subscriptions[topic] == sub && sub.ended {
			delete(set.subscriptions, topic)
		}
	}()
	return sub
}

const confirmationTimeout = 2 * time.Second

// waitForSubscriptions blocks until the server has responded to each subscription, for at most
// confirmationTimeout.
func waitForSubscriptions(ctx context.Context, subscriptions []*subscription) {
	ctx, cancel := context.WithTimeout(ctx, confirmationTimeout)
	defer cancel()
	for _, sub := range subscriptions {
		select {
		case <-sub.ready:
		case <-ctx.Done():
		}
	}
}

func (sub *subscription) maintainTopic(ctx context.Context, s *session) {
	switch topic := sub.topic; {
	case topic.resource != "" && !s.handshake.Load().hasCapability("resources", "subscribe"):
		sub.isRejected.Store(true)
	case s.isModern() && topic.logLevel == "":
		sub.runModern(ctx, s)
		sub.markReady()
		// Cancellations are not acknowledged, and on stdio a late cancellation can end the next subscription.
		backoff.Sleep(s.ctx, 100*time.Millisecond)
	case topic.resource != "":
		sub.runLegacy(ctx, s)
	case !s.isModern():
		s.lowerLogLevel(ctx, topic.logLevel)
	}
}

// runLegacy keeps a resource subscribed on a legacy server until ctx is done.
func (sub *subscription) runLegacy(ctx context.Context, s *session) {
	request := mcp.Request{Method: mcp.Subscribe, Params: rawjson.Value{}.With("uri", rawjson.String(sub.topic.resource))}
	for failureCount := 0; ; failureCount++ {
		if !backoff.Sleep(ctx, reconnectBackoff.Delay(failureCount)) {
			if failureCount == 0 {
				return
			}
			break
		}
		// The request uses s.ctx so that it completes before the unsubscribe request is sent.
		_, err := s.sendRequest(s.ctx, account.ID{}, request)
		if isJSONRPCError(err) {
			sub.isRejected.Store(true)
			return
		}
		sub.markReady()
		if err == nil {
			break
		}
	}
	<-ctx.Done()
	request.Method = mcp.Unsubscribe
	_, _ = s.sendRequest(s.ctx, account.ID{}, request)
}

// runModern keeps a subscriptions/listen stream open on a modern server until ctx is done. Each topic
// has its own stream, so that adding or removing a topic interrupts no other.
func (sub *subscription) runModern(ctx context.Context, s *session) {
	resource := sub.topic.resource
	filter := mcp.Filter{ToolsChanged: true, PromptsChanged: true, ResourcesChanged: true}
	if resource != "" {
		filter = mcp.Filter{Resources: []string{resource}}
	}
	params := rawjson.Value{}.With("notifications", rawjson.From(filter))
	for failureCount, needsRelist := 0, false; ; needsRelist = true {
		startedAt := time.Now()
		attempt, cancel := context.WithCancel(ctx)
		unacknowledged := time.AfterFunc(s.server.options.Timeout, cancel)
		_, err := s.sendRequest(attempt, account.ID{}, mcp.Request{Method: mcp.Listen, Params: params, Notify: func(n mcp.Notification) {
			switch {
			case n.Method == mcp.ListenAcknowledged:
				unacknowledged.Stop()
				if !hasAcceptedTopic(n.Params.Get("notifications")) {
					sub.isRejected.Store(true)
					cancel()
				} else if needsRelist && resource == "" {
					s.conn.listeners.broadcastListChanges()
				}
				sub.markReady()
			case (resource == "" && isListChange(n.Method)) || (resource != "" && n.Method == mcp.ResourceUpdated):
				s.broadcastEvent(event{notification: n, size: len(n.Params.Bytes())}, resource)
			}
		}})
		unacknowledged.Stop()
		cancel()
		if isJSONRPCError(err) && !needsRelist {
			sub.isRejected.Store(true)
		}
		sub.markReady()
		failureCount = computeFailureCount(failureCount, startedAt)
		if sub.isRejected.Load() || !backoff.Sleep(ctx, reconnectBackoff.Delay(failureCount)) {
			return
		}
	}
}

func hasAcceptedTopic(acknowledged rawjson.Value) bool {
	for _, member := range acknowledged.Members() {
		if member.Value.Kind() == 't' || len(member.Value.Items()) > 0 {
			return true
		}
	}
	return false
}
