package client

import (
	"slices"
	"sync"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// listenerSet contains a connection's listeners, and their subscriptions on its current session.
type listenerSet struct {
	mu             sync.Mutex
	members        map[*listener]bool
	resourceCounts map[account.ID]map[string]int // listener count by account and URI
	session        *session
	subscriptions  map[topic]*subscription
}

// hasActiveListener reports whether any listener is not passive, and so requires an open session.
func (set *listenerSet) hasActiveListener() bool {
	set.mu.Lock()
	defer set.mu.Unlock()
	for l := range set.members {
		if !l.isPassive {
			return true
		}
	}
	return false
}

func (set *listenerSet) isEmpty() bool {
	set.mu.Lock()
	defer set.mu.Unlock()
	return len(set.members) == 0
}

// reserveResources returns the requested URIs that fit within the account's limit on distinct
// subscribed URIs, and reserves them. [listenerSet.remove] releases them.
func (set *listenerSet) reserveResources(owner account.ID, requested []string, limit int) (allowed []string) {
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.resourceCounts == nil {
		set.resourceCounts = map[account.ID]map[string]int{}
	}
	for _, uri := range requested {
		counts := set.resourceCounts[owner]
		if uri == "" || slices.Contains(allowed, uri) || (counts[uri] == 0 && len(counts) >= limit) {
			continue
		}
		if counts == nil {
			counts = map[string]int{}
			set.resourceCounts[owner] = counts
		}
		counts[uri]++
		allowed = append(allowed, uri)
	}
	return allowed
}

func (set *listenerSet) add(l *listener) {
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.members == nil {
		set.members = map[*listener]bool{}
	}
	set.members[l] = true
	set.subscribeTopics(l)
}

// findSubscriptions returns the subscriptions of l on the current session.
func (set *listenerSet) findSubscriptions(l *listener) (subscriptions []*subscription) {
	set.mu.Lock()
	defer set.mu.Unlock()
	for _, topic := range l.listTopics() {
		if sub := set.subscriptions[topic]; sub != nil {
			subscriptions = append(subscriptions, sub)
		}
	}
	return subscriptions
}

func (set *listenerSet) remove(l *listener) {
	set.mu.Lock()
	defer set.mu.Unlock()
	delete(set.members, l)
	counts := set.resourceCounts[l.owner]
	for _, uri := range l.filter.Resources {
		counts[uri]--
		if counts[uri] == 0 {
			delete(counts, uri)
		}
	}
	if len(counts) == 0 {
		delete(set.resourceCounts, l.owner)
	}
	set.unsubscribeTopics(l)
}

// attachSession recreates every subscription on s. A nil s detaches the set from its session.
func (set *listenerSet) attachSession(s *session) (subscriptions []*subscription) {
	set.mu.Lock()
	defer set.mu.Unlock()
	set.session, set.subscriptions = s, map[topic]*subscription{}
	for l := range set.members {
		subscriptions = append(subscriptions, set.subscribeTopics(l)...)
	}
	return subscriptions
}

// broadcastListChanges sends all three list-changed notifications, since any may have been lost while
// disconnected.
func (set *listenerSet) broadcastListChanges() {
	for _, method := range listChangeMethods {
		set.broadcastEvent(event{notification: mcp.Notification{Method: method}}, "")
	}
}

// broadcastSubscribedURIs sends each listener a notification that contains only the subscribed URI
// that matches update. The URI and other fields of update may contain another account's data.
func (set *listenerSet) broadcastSubscribedURIs(update mcp.Notification) {
	updatedURI, _ := update.Params.Get("uri").Text()
	set.mu.Lock()
	defer set.mu.Unlock()
	for l := range set.members {
		for _, uri := range l.filter.Resources {
			if isWithinResource(uri, updatedURI) {
				update.Params = rawjson.Object().With("uri", rawjson.String(uri))
				l.pushEvent(event{notification: update, key: update.Method + " " + uri})
			}
		}
	}
}

// broadcastEvent queues e for the listeners whose filter selects it. A non-empty subscribedURI restricts
// delivery to listeners that subscribed to exactly that URI.
func (set *listenerSet) broadcastEvent(e event, subscribedURI string) {
	notification := &e.notification
	notification.Params = mcp.WithoutMeta(notification.Params, mcp.MetaSubscriptionID)
	uri, _ := notification.Params.Get("uri").Text()
	if notification.Method == mcp.ResourceUpdated {
		e.key = notification.Method + " " + uri
	} else if isListChange(notification.Method) {
		e.key = notification.Method
	}
	if subscribedURI != "" {
		uri = subscribedURI
	}
	set.mu.Lock()
	defer set.mu.Unlock()
	for l := range set.members {
		if l.isSelected(*notification, uri) && (subscribedURI == "" || slices.Contains(l.filter.Resources, subscribedURI)) {
			l.pushEvent(e)
		}
	}
}
