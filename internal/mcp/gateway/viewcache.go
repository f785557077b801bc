package gateway

import (
	"fmt"
	"sync"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/mcp/catalogue/registry"
)

// maxViewsPerPolicy limits the combinations of groups whose views are cached. A further one clears them.
const maxViewsPerPolicy = 64

// viewCache contains the newest views of each policy, by [engine.BoundPolicy.Owner].
type viewCache struct {
	mu      sync.Mutex
	byOwner map[string]policyViews
}

// policyViews contains the views of one bound policy, by the quoted result of [policy.Policy.SelectGroups].
type policyViews struct {
	policy   *policy.Policy
	byGroups map[string]*view
}

// getView returns the view of snapshot under the policy and groups of caller. It returns another pointer
// whenever the snapshot or the policy has changed.
func (g *Gateway) getView(caller authn.Principal, snapshot *registry.Snapshot) *view {
	bound := g.engine.BindPolicy(caller.Tenant, snapshot)
	groups := bound.Policy.SelectGroups(caller.Groups)
	key := fmt.Sprintf("%q", groups)
	g.views.mu.Lock()
	defer g.views.mu.Unlock()
	views := g.views.byOwner[bound.Owner]
	if cached := views.byGroups[key]; cached != nil && views.policy == bound.Policy {
		return cached
	}
	if g.views.byOwner == nil {
		g.views.byOwner = map[string]policyViews{}
	}
	if views.policy != bound.Policy || len(views.byGroups) >= maxViewsPerPolicy {
		views = policyViews{bound.Policy, map[string]*view{}}
		g.views.byOwner[bound.Owner] = views
	}
	views.byGroups[key] = newView(snapshot, bound.Policy, groups)
	return views.byGroups[key]
}
