package api

import (
	"cmp"
	"net/http"
	"sync"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/mcp/catalogue/registry"
	mcpclient "github.com/sentinel/sentinel/internal/mcp/client"
	"github.com/sentinel/sentinel/internal/pin"
	"github.com/sentinel/sentinel/internal/server/route"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

type serverView struct {
	Name      string `json:"name"`
	Transport string `json:"transport"`
	Prefix    string `json:"prefix"`
	Shared    bool   `json:"shared"`
	mcpclient.Status
}

type toolView struct {
	Name                     string        `json:"name"`
	Server                   string        `json:"server"`
	Withheld                 string        `json:"withheld,omitempty"`
	Effect                   policy.Effect `json:"effect,omitempty"`
	Trusted                  bool          `json:"trusted_output"`
	RateLimit                string        `json:"rate_limit,omitempty"`
	AlwaysDenied             bool          `json:"always_denied"`
	NeedsApprovalWhenTainted bool          `json:"asks_once_tainted"`
}

type findingView struct {
	Server      string      `json:"server"`
	Kind        pin.Kind    `json:"kind"`
	Name        string      `json:"name"`
	Reason      pin.Outcome `json:"reason"`
	Fingerprint string      `json:"fingerprint"`
	Rules       []string    `json:"rules"`
}

// findingsCache scans the unapproved definitions once for each snapshot.
type findingsCache struct {
	mu       sync.Mutex
	snapshot *registry.Snapshot
	findings []findingView
}

func (c *findingsCache) get(snapshot *registry.Snapshot) []findingView {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.snapshot == snapshot {
		return c.findings
	}
	c.snapshot, c.findings = snapshot, nil
	for _, item := range snapshot.Items {
		if stored := item.Server.Pins[pin.Key{Kind: item.Kind, Name: item.ServerSideName}]; item.Unapproved && stored.Offered != "" {
			pending := stored.Pending()
			finding := findingView{item.Server.Name, item.Kind, item.Name, pending.Reason, pending.Fingerprint, nil}
			for _, found := range pending.Findings {
				finding.Rules = append(finding.Rules, found.Rule)
			}
			c.findings = append(c.findings, finding)
		}
	}
	return c.findings
}

// getDownstream lists withheld tools to the operator only. An agent may have a tenant's token, and
// even a tool's name is untrusted text from a tool server.
func (h *Handler) getDownstream(w http.ResponseWriter, r *route.Request) error {
	var servers []serverView
	for _, server := range h.ListToolServers() {
		view := serverView{server.Name, server.Transport, server.Prefix, server.IsShared, server.GetStatus()}
		if err := h.Catalogue.CheckToolListing(server.Name); err != nil && view.Up {
			view.Up, view.LastError = false, mcpclient.DescribeListingError(err)
		}
		servers = append(servers, view)
	}
	activePolicy := h.GetPolicy(cmp.Or(r.TargetTenant(), authn.DefaultTenant))
	var tools []toolView
	var findings []findingView
	snapshot, isOperator := h.Catalogue.Current(), r.Caller.Role.Has(route.Auditors)
	if isOperator {
		findings = h.findings.get(snapshot)
	}
	for _, item := range snapshot.Items {
		if item.Kind != pin.Tool || item.BlockReason != "" && !isOperator {
			continue
		}
		if !isOperator && activePolicy.ExcludesGroups(policy.Tool, item.Name, r.Caller.Groups) {
			continue
		}
		tool := toolView{
			Name: item.Name, Server: item.Server.Name, Withheld: item.BlockReason,
			AlwaysDenied: activePolicy.AlwaysDenies(item.Name), NeedsApprovalWhenTainted: activePolicy.RequiresApprovalWhenTainted(item.Name),
		}
		if entry := activePolicy.Tool(item.Name); entry != nil {
			tool.Effect, tool.Trusted, tool.RateLimit = entry.Effect, entry.TrustedOutput, entry.RateLimit
		}
		tools = append(tools, tool)
	}
	return route.WriteOK(w, route.Object{"servers": servers, "tools": tools, "findings": findings})
}

func (h *Handler) listPendingDefinitions(w http.ResponseWriter, r *route.Request) error {
	pending, err := h.Store.ListPendingPins(r.Context())
	if err != nil {
		return err
	}
	return route.WriteOK(w, route.Object{"pending": pending})
}

func (h *Handler) approveDefinition(w http.ResponseWriter, r *route.Request) error {
	var body struct {
		Server      string   `key:"server"`
		Kind        pin.Kind `key:"kind"`
		Name        string   `key:"name"`
		Fingerprint string   `key:"fingerprint"`
	}
	err := r.DecodeBody(&body, func(root strictdecode.Value) {
		for _, key := range []string{"server", "kind", "fingerprint"} {
			if !root.At(key).IsPresent() {
				root.At(key).Errorf("is required; copy it from the response of GET /catalogue")
			}
		}
	})
	if err == nil {
		key := pin.Key{Kind: body.Kind, Name: body.Name}
		err = h.Admin.ApproveDefinitions(r.Context(), r.Actor(), pin.Pending{Server: body.Server, Key: key, Fingerprint: body.Fingerprint})
	}
	if err == nil {
		err = h.Catalogue.ReloadPins(r.Context())
	}
	if err != nil {
		return err
	}
	return h.listPendingDefinitions(w, r)
}
