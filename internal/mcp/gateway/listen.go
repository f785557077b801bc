package gateway

import (
	"bytes"
	"context"
	"slices"
	"sync"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/mcp/catalogue/registry"
	"github.com/sentinel/sentinel/internal/pin"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// listener is one client's stream of notifications that are not tied to a call.
type listener struct {
	service
	ctx    context.Context
	filter mcp.Filter

	mu       sync.Mutex // serializes calls of notify
	notify   mcp.Notify
	lastView *view // guarded by listenerSet.mu

	upstreamMu sync.Mutex
	upstreams  []serverSubscription
}

type listenerSet struct {
	mu      sync.Mutex
	members map[*listener]struct{}
}

// maxSubscriptions is the maximum number of URIs that are evaluated for one request.
const maxSubscriptions = 1024

func (s service) Listen(ctx context.Context, filter mcp.Filter, notify mcp.Notify) (mcp.Filter, error) {
	snapshot := s.registry.Current()
	l := &listener{service: s, ctx: ctx, filter: filter, notify: notify, lastView: s.getView(s.caller, snapshot)}
	l.upstreamMu.Lock()
	defer l.upstreamMu.Unlock()
	s.listeners.add(l)

	subscribed := l.authorizeSubscriptions(ctx, filter.Resources[:min(len(filter.Resources), maxSubscriptions)])
	filter.Resources = nil
	for _, server := range snapshot.Servers {
		upstream := l.listenToServer(server.Server, subscribed[server.Server])
		l.upstreams, filter.Resources = append(l.upstreams, upstream), append(filter.Resources, upstream.uris...)
	}
	return filter, nil
}

// authorizeSubscriptions returns the allowed uris, grouped by server. Each URI is evaluated as a read,
// because a URI can exfiltrate data. A renewed subscription sends the server no new data, so it
// requires only that the URI is readable, regardless of the run's labels, and is not audited.
func (l *listener) authorizeSubscriptions(ctx context.Context, uris []string) map[*registry.Server][]string {
	subscribed := map[*registry.Server][]string{}
	var routes []*route
	var calls []*engine.Call
	for i, uri := range uris {
		if ctx.Err() != nil {
			return nil
		}
		if slices.Index(uris, uri) != i {
			continue
		}
		r, err := l.findRoute(ctx, &call{caller: l.caller, request: mcp.Request{
			Method: mcp.Subscribe, Params: rawjson.Object().With("uri", rawjson.String(uri)), Client: l.filter.Client,
		}})
		switch {
		case err != nil:
		case !l.filter.Renewed:
			r.call.Session = l.filter.Client.Session
			routes, calls = append(routes, r), append(calls, &r.call)
		case r.server != nil && l.getView(l.caller, l.registry.Current()).isReadable(uri, l.engine.DescribeCaller(l.caller)):
			subscribed[r.server.Server] = append(subscribed[r.server.Server], uri)
		}
	}
	allowed, err := l.engine.AuthorizeBatch(ctx, l.caller, calls)
	if err != nil {
		return nil
	}
	for i, r := range routes {
		if allowed[i] {
			subscribed[r.server.Server] = append(subscribed[r.server.Server], r.call.Name)
		}
	}
	return subscribed
}

// relayNotification forwards n from a server to the client. A change notification is stripped of
// server-supplied text; any other notification is forwarded only after the run is tainted.
func (l *listener) relayNotification(from *registry.Server, n mcp.Notification) {
	uri, _ := n.Params.Get("uri").Text()
	switch {
	case n.Method == mcp.ResourcesChanged:
		l.resources.invalidate(resourceOwner{l.caller.Account(), from})
		n.Params = rawjson.Value{}
	case n.Method == mcp.ResourceUpdated && slices.Contains(l.filter.Resources, uri):
		n.Params = rawjson.Object().With("uri", rawjson.String(uri))
	default:
		activeRun, err := l.engine.FindRun(context.WithoutCancel(l.ctx), l.caller, l.filter.Client.Session)
		if err != nil {
			return
		}
		// Servers log during startup, and a connection alone must not taint a run.
		if n.Method == mcp.LogMessage && l.filter.Client.LogLevel == mcp.LogLevelUnset && !activeRun.Snapshot().Labels.Has(run.Untrusted) {
			return
		}
		if l.engine.Taint(context.WithoutCancel(l.ctx), activeRun, n.Method) != nil {
			return
		}
	}
	l.sendNotification(n)
}

func (l *listener) sendNotification(n mcp.Notification) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() == nil {
		l.notify(n)
	}
}

func (ls *listenerSet) add(l *listener) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.members == nil {
		ls.members = map[*listener]struct{}{}
	}
	ls.members[l] = struct{}{}
	context.AfterFunc(l.ctx, func() {
		ls.mu.Lock()
		defer ls.mu.Unlock()
		delete(ls.members, l)
	})
}

// notifyResourcesChanged sends a resource list_changed notification to the listeners of caller.
func (ls *listenerSet) notifyResourcesChanged(caller account.ID) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for l := range ls.members {
		if l.caller.Account() == caller && l.filter.ResourcesChanged {
			l.sendNotification(mcp.Notification{Method: mcp.ResourcesChanged})
		}
	}
}

// notifyListChanges sends each listener a list_changed notification for each list that differs between
// the listener's lastView and snapshot.
func (g *Gateway) notifyListChanges(snapshot *registry.Snapshot) {
	g.listeners.mu.Lock()
	defer g.listeners.mu.Unlock()
	for l := range g.listeners.members {
		previous, current := l.lastView, g.getView(l.caller, snapshot)
		l.lastView = current
		if previous == current {
			continue
		}
		if !slices.EqualFunc(previous.snapshot.Servers, snapshot.Servers, func(a, b registry.ServerSnapshot) bool { return a.Server == b.Server }) {
			go l.followReplacedServers() // may wait for a server to start, until l.ctx ends or the server is closed
		}
		for _, list := range []struct {
			kind    pin.Kind
			enabled bool
			method  string
		}{
			{pin.Tool, l.filter.ToolsChanged, mcp.ToolsChanged},
			{pin.Prompt, l.filter.PromptsChanged, mcp.PromptsChanged},
			{pin.Template, l.filter.ResourcesChanged, mcp.ResourcesChanged},
		} {
			if list.enabled && !bytes.Equal(previous.lists()[list.kind].Bytes(), current.lists()[list.kind].Bytes()) {
				l.sendNotification(mcp.Notification{Method: list.method})
			}
		}
	}
}
