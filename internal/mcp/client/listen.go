package client

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/mcp"
)

// Listen implements [mcp.Service]. It accepts every list-change filter, since a reconnect may change
// any list. Only resource subscriptions and the pinned lists (tools and prompts) keep a process or
// session open. A listener that requests neither is passive: it receives notifications only while a
// connection exists for another reason.
func (v accountView) Listen(ctx context.Context, filter mcp.Filter, notify mcp.Notify) (mcp.Filter, error) {
	if known := v.server.handshake.Load(); known != nil && !known.hasCapability("resources", "subscribe") {
		filter.Resources = nil
	}
	if v.server.config.Shared {
		filter.Client.LogLevel = ""
	}
	listener := &listener{owner: v.owner, filter: filter, ctx: ctx, notify: notify}
	listener.isPassive = len(filter.Resources) == 0 && !filter.ToolsChanged && !filter.PromptsChanged
	if listener.isPassive {
		v.server.addPassiveListener(listener)
		return filter, nil
	}
	l, err := v.acquireForClient(ctx, filter.Client)
	if err != nil {
		return mcp.Filter{}, err
	}
	if !v.server.tryAddListener(l) {
		v.server.releaseConnection(l)
		filter.Resources, filter.ToolsChanged, filter.PromptsChanged = nil, false, false
		return v.Listen(ctx, filter, notify)
	}
	if len(filter.Resources) > 0 {
		l.recordAccount(v.owner)
	}
	listener.filter.Resources = l.listeners.reserveResources(v.owner, filter.Resources, v.server.limits.maxSubscribedURIs)
	l.listeners.add(listener)
	stopWatching := v.server.watchAllTenants(listener, l)
	sendSignal(l.connectRequested)
	context.AfterFunc(ctx, func() {
		l.listeners.remove(listener)
		v.server.removeListener(l)
		v.server.releaseConnection(l)
		stopWatching()
	})

	accepted := listener.filter
	if len(accepted.Resources) > 0 {
		// Wait up to confirmationTimeout for a starting server, so that the returned filter omits rejected
		// subscriptions. An unavailable server receives the subscriptions when it reconnects.
		starting, cancel := context.WithTimeout(ctx, confirmationTimeout)
		defer cancel()
		_, _ = l.waitForSession(starting)
	}
	subscriptions := l.listeners.findSubscriptions(listener)
	waitForSubscriptions(ctx, subscriptions)
	accepted.Resources = slices.DeleteFunc(slices.Clone(accepted.Resources), func(uri string) bool {
		return slices.ContainsFunc(subscriptions, func(sub *subscription) bool {
			return sub.topic == topic{resource: uri} && sub.isRejected.Load()
		})
	})
	return accepted, nil
}

// watchAllTenants forwards list changes from connections other than ownConn to watcher, if
// watcher.filter.AnyTenant is set.
func (s *Server) watchAllTenants(watcher *listener, ownConn *connection) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if watcher.filter.AnyTenant {
		s.watchers[watcher] = ownConn
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.watchers, watcher)
	}
}

// broadcastEvent delivers a notification that belongs to no call. subscribedURI is the resource whose
// own subscription stream carried e, or empty.
func (s *session) broadcastEvent(e event, subscribedURI string) {
	s.conn.listeners.broadcastEvent(e, subscribedURI)
	// Many servers send list changes to each new session, so list changes from an unused session are not
	// forwarded to watchers.
	method := e.notification.Method
	if !isListChange(method) || !s.isUsed.Load() {
		return
	}
	s.server.mu.Lock()
	defer s.server.mu.Unlock()
	for watcher, ownConn := range s.server.watchers {
		if ownConn != s.conn && watcher.filter.Selects(method) {
			watcher.pushEvent(event{notification: mcp.Notification{Method: method}, key: method})
		}
	}
}

// listener is the state of one Listen call.
type listener struct {
	owner        account.ID
	filter       mcp.Filter
	ctx          context.Context
	notify       mcp.Notify
	queue        eventQueue
	pendingCount atomic.Int64 // events not yet processed; deliverQueued runs while the count is positive
	// isPassive is set if the listener neither opens a connection nor keeps one open.
	isPassive bool
}

// pushEvent queues e and starts a delivery goroutine if none is running, so idle listeners need no
// goroutine.
func (l *listener) pushEvent(e event) {
	if l.queue.push(e) && l.pendingCount.Add(1) == 1 {
		go l.deliverQueued()
	}
}

func (l *listener) deliverQueued() {
	for seen := l.pendingCount.Load(); seen > 0; seen = l.pendingCount.Add(-seen) {
		for e, found, _ := l.queue.pop(); found && l.ctx.Err() == nil; e, found, _ = l.queue.pop() {
			l.notify(e.notification)
		}
	}
}

func (l *listener) listTopics() (topics []topic) {
	if l.filter.ToolsChanged || l.filter.PromptsChanged || l.filter.ResourcesChanged {
		topics = append(topics, topic{})
	}
	if l.filter.Client.LogLevel != "" {
		topics = append(topics, topic{logLevel: l.filter.Client.LogLevel})
	}
	for _, uri := range l.filter.Resources {
		topics = append(topics, topic{resource: uri})
	}
	return topics
}

// isSelected reports whether l.filter selects notification. For a resource update, uri is the updated
// resource.
func (l *listener) isSelected(notification mcp.Notification, uri string) bool {
	switch notification.Method {
	case mcp.LogMessage:
		return notification.PassesLevel(l.filter.Client.LogLevel)
	case mcp.ResourceUpdated:
		return slices.ContainsFunc(l.filter.Resources, func(subscribedURI string) bool { return isWithinResource(subscribedURI, uri) })
	}
	return l.filter.Selects(notification.Method)
}

// isWithinResource reports whether uri equals subscribedURI or is one of its sub-resources.
func isWithinResource(subscribedURI, uri string) bool {
	rest, ok := strings.CutPrefix(uri, subscribedURI)
	return ok && (rest == "" || strings.HasSuffix(subscribedURI, "/") || strings.ContainsAny(rest[:1], "/#?"))
}

var listChangeMethods = []string{mcp.ToolsChanged, mcp.PromptsChanged, mcp.ResourcesChanged}

func isListChange(method string) bool { return slices.Contains(listChangeMethods, method) }
