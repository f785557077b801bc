package console

import (
	"cmp"
	"net/http"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/pin"
	"github.com/sentinel/sentinel/internal/server/route"
)

// getPolicy responds with a tenant's policy and the description of every tool, including withheld
// tools. /downstream omits this data because agents must not read it.
func (h *Handler) getPolicy(w http.ResponseWriter, r *route.Request) error {
	const maxDescriptionBytes = 2000
	activePolicy := h.GetPolicy(cmp.Or(r.TargetTenant(), authn.DefaultTenant))
	var tools []route.Object
	for _, item := range h.Catalogue.Current().Items {
		if item.Kind != pin.Tool {
			continue
		}
		description, _ := item.Definition.Get("description").Text()
		tool := route.Object{"server": item.Server.Name, "name": item.Name, "description": audit.Truncate(description, maxDescriptionBytes)}
		if entry := activePolicy.Tool(item.Name); entry != nil {
			tool["entry"] = entry.Summarize()
		}
		tools = append(tools, tool)
	}
	return route.WriteOK(w, route.Object{"policy_version": activePolicy.Version(), "source": string(activePolicy.Source()), "tools": tools})
}
