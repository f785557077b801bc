package gateway

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/cache"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/mcp/catalogue/registry"
)

// resourceListAges are the maximum ages of a cached list: index 0 applies to a URI that the list
// contains, and index 1 to a URI that the list lacks. The second age prevents one resources/list
// request per unknown URI.
var resourceListAges = []time.Duration{time.Minute, registry.RelistAfter}

// resourceListTimeout is how long one server may delay the resource lists of the other servers.
const resourceListTimeout = 5 * time.Second

// resourceIndexes maps each account's resources to their servers. Unlike definitions, resources are
// data: they differ by account and are not pinned.
type resourceIndexes struct {
	lists cache.Cache[resourceOwner, *resourceListing] // the latest completed listings
	links cache.Cache[resourceLink, *registry.Server]

	mu      sync.Mutex
	pending map[resourceOwner]*resourceListing
}

type resourceOwner struct {
	caller account.ID
	server *registry.Server
}

type resourceLink struct {
	caller account.ID
	uri    string
}

// resourceListing is one attempt to list an account's resources on one server.
type resourceListing struct {
	startedAt time.Time
	done      chan struct{}
	timedOut  bool // a caller stopped waiting; guarded by resourceIndexes.mu

	// These fields are set before done is closed, and are empty if the listing failed.
	entries   []registry.Entry
	uris      map[string]bool
	byteCount int
}

// estimateResponseBytes estimates the bytes of memory for one response that contains every entry: the
// filtered array, its encoded copy, and the index of each entry.
func (l *resourceListing) estimateResponseBytes() int64 {
	const bytesPerEntry = 128
	return int64(2*l.byteCount + bytesPerEntry*len(l.entries))
}

// resourceList is a completed listing and its server.
type resourceList struct {
	server *registry.ServerSnapshot
	*resourceListing
}

func newResourceIndexes() *resourceIndexes {
	const overhead = 256
	return &resourceIndexes{
		pending: map[resourceOwner]*resourceListing{},
		lists: otter.Must(&otter.Options[resourceOwner, *resourceListing]{
			MaximumWeight: 128 << 20,
			Weigher: func(_ resourceOwner, listing *resourceListing) uint32 {
				return uint32(listing.byteCount + overhead*(1+len(listing.entries)))
			},
		}),
		links: otter.Must(&otter.Options[resourceLink, *registry.Server]{
			MaximumWeight: 16 << 20,
			Weigher:       func(link resourceLink, _ *registry.Server) uint32 { return uint32(len(link.uri) + overhead) },
		}),
	}
}

// getResourceLists returns the lists of caller in server order, after refreshing those older than
// maxAge. If a refresh exceeds resourceListTimeout, the previous list is used.
func (g *Gateway) getResourceLists(ctx context.Context, caller account.ID, snapshot *registry.Snapshot, maxAge time.Duration) (lists []resourceList) {
	servers := snapshot.ServersWithCapability("resources")
	listings := make([]*resourceListing, len(servers))
	for i, server := range servers {
		listings[i] = g.getOrStartListing(resourceOwner{caller, server.Server}, maxAge)
	}
	for i, listing := range listings {
		var timeout <-chan time.Time
		if len(servers) > 1 {
			timeout = time.After(time.Until(listing.startedAt.Add(resourceListTimeout)))
		}
		select {
		case <-listing.done:
		case <-timeout:
		case <-ctx.Done():
		}
		if listing = g.resources.getCompletedListing(resourceOwner{caller, servers[i].Server}, listing); listing != nil {
			lists = append(lists, resourceList{servers[i], listing})
		}
	}
	return lists
}

// getCompletedListing returns listing if it is done, and otherwise the previous listing of owner, or
// nil.
func (r *resourceIndexes) getCompletedListing(owner resourceOwner, listing *resourceListing) *resourceListing {
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-listing.done:
		return listing
	default:
		listing.timedOut = true
		previous, _ := r.lists.GetIfPresent(owner)
		return previous
	}
}

// invalidate discards the cached and pending listings of owner.
func (r *resourceIndexes) invalidate(owner resourceOwner) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lists.Invalidate(owner)
	delete(r.pending, owner)
}

// getOrStartListing returns a listing of owner that is newer than maxAge or pending, or starts one.
func (g *Gateway) getOrStartListing(owner resourceOwner, maxAge time.Duration) *resourceListing {
	r := g.resources
	r.mu.Lock()
	defer r.mu.Unlock()
	previous, found := r.lists.GetIfPresent(owner)
	if found && time.Since(previous.startedAt) < maxAge {
		return previous
	}
	if listing := r.pending[owner]; listing != nil {
		return listing
	}
	listing := &resourceListing{startedAt: time.Now(), done: make(chan struct{}), uris: map[string]bool{}}
	r.pending[owner] = listing
	go func() { // outlives the request, and ends at the latest when the tool server is closed
		g.fetchResources(owner, listing)
		r.mu.Lock()
		if r.pending[owner] == listing {
			delete(r.pending, owner)
			r.lists.Set(owner, listing)
		}
		close(listing.done)
		hasChanged := listing.timedOut && (found && !maps.Equal(previous.uris, listing.uris) || !found && len(listing.uris) > 0)
		r.mu.Unlock()
		if hasChanged {
			g.listeners.notifyResourcesChanged(owner.caller)
		}
	}()
	return listing
}

func (g *Gateway) fetchResources(owner resourceOwner, listing *resourceListing) {
	var err error
	listing.entries, err = registry.List(context.Background(), owner.server.For(owner.caller), mcp.ResourcesList, "resources", "uri")
	if err != nil && g.draining.Err() == nil {
		g.logger.Warn("cannot list a tool server's resources", "server", owner.server.Name, "error", err)
	}
	for _, entry := range listing.entries {
		listing.uris[entry.ID] = true
		listing.byteCount += len(entry.Raw.Bytes())
	}
}
