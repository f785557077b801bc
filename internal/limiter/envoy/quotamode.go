package envoy

import "github.com/sentinel/sentinel/internal/config/envoyservice"

// The entry keys with which Envoy AI Gateway identifies a backend's model.
const (
	backendKey = "backend_name"
	modelKey   = "model_name_override"
)

// backendModel is the values of backendKey and modelKey in a descriptor.
type backendModel struct{ backend, model string }

func findBackendModel(d *descriptor) (found backendModel) {
	for _, e := range d.GetEntries() {
		switch e.GetKey() {
		case backendKey:
			found.backend = e.GetValue()
		case modelKey:
			found.model = e.GetValue()
		}
	}
	return found
}

// quotaGroup identifies the descriptors in quota mode that are exhausted together: those of one backend
// and model, or, without either, those with equal entries.
type quotaGroup struct {
	backendModel
	entries string
}

func getQuotaGroup(d *descriptor) quotaGroup {
	if found := findBackendModel(d); found != (backendModel{}) {
		return quotaGroup{backendModel: found}
	}
	var entries []byte
	for _, e := range d.GetEntries() {
		entries = appendText(appendText(entries, e.GetKey()), e.GetValue())
	}
	return quotaGroup{entries: string(entries)}
}

func (c *check) isInQuotaMode(cfg *envoyservice.Config) bool {
	return c.hasLimit() && (cfg.QuotaMode || c.rule.isQuota)
}

// quotaGroups maps each group of a request to whether one of its descriptors is over its limit.
type quotaGroups map[quotaGroup]bool

func (g *quotaGroups) addCheck(c *check) {
	if *g == nil {
		*g = quotaGroups{}
	}
	group := getQuotaGroup(c.descriptor)
	(*g)[group] = (*g)[group] || c.isDenied()
}

// areAllExhausted reports whether there is a group, and every group is exhausted.
func (g quotaGroups) areAllExhausted() bool {
	for _, isExhausted := range g {
		if !isExhausted {
			return false
		}
	}
	return len(g) > 0
}
