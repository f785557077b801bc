package gateway

import (
	"context"
	"slices"

	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/mcp/catalogue/registry"
)

// serverSubscription is the subscription of one listener to one tool server.
type serverSubscription struct {
	server *registry.Server
	uris   []string // the resources that the server accepted
	cancel context.CancelFunc
}

// listenToServer relays the notifications of server, including the updates of uris.
func (l *listener) listenToServer(server *registry.Server, uris []string) serverSubscription {
	ctx, cancel := context.WithCancel(l.ctx)
	subscription := serverSubscription{server: server, cancel: cancel}
	// A filter without resource subscriptions does not start a server process or keep one running.
	filter := mcp.Filter{Resources: uris, ResourcesChanged: l.filter.ResourcesChanged, Client: l.filter.Client}
	if len(uris) == 0 && !filter.ResourcesChanged && filter.Client.LogLevel == "" {
		return subscription
	}
	// An error from one server must not block the notifications of the others.
	if accepted, err := server.For(l.caller.Account()).Listen(ctx, filter, func(n mcp.Notification) { l.relayNotification(server, n) }); err == nil {
		subscription.uris = accepted.Resources
	}
	return subscription
}

// followReplacedServers subscribes l to the servers that a reload has added, and unsubscribes it from the
// removed ones. A server takes over the readable resources of the removed server with the same name.
func (l *listener) followReplacedServers() {
	l.upstreamMu.Lock()
	defer l.upstreamMu.Unlock()
	snapshot := l.registry.Current()
	currentView := l.getView(l.caller, snapshot)
	var kept []serverSubscription
	removedURIs := map[string][]string{}
	for _, upstream := range l.upstreams {
		if snapshot.FindServer(upstream.server) != nil {
			kept = append(kept, upstream)
			continue
		}
		upstream.cancel()
		removedURIs[upstream.server.Name] = slices.DeleteFunc(slices.Clone(upstream.uris), func(uri string) bool { return !currentView.isReadable(uri, l.engine.DescribeCaller(l.caller)) })
	}
	for _, server := range snapshot.Servers {
		if !slices.ContainsFunc(kept, func(upstream serverSubscription) bool { return upstream.server == server.Server }) {
			kept = append(kept, l.listenToServer(server.Server, removedURIs[server.Name]))
		}
	}
	l.upstreams = kept
	if l.filter.ResourcesChanged {
		l.sendNotification(mcp.Notification{Method: mcp.ResourcesChanged})
	}
}
