package policy

// EntrySummary is the display form of an [Entry].
type EntrySummary struct {
	Name        string            `json:"name"`
	Preset      string            `json:"ready,omitempty"`
	DenyRuleIDs []string          `json:"denies"` // rule ids
	AskRuleIDs  []string          `json:"asks"`
	Targets     map[string]string `json:"targets"` // destination kind by target name
	TrustRules  []string          `json:"vouches"`
	Private     bool              `json:"private_output"`
	Declassify  string            `json:"declassify,omitempty"`
	// Arguments is nil if the entry accepts any argument.
	Arguments      []string `json:"arguments,omitzero"`
	FetchOnly      bool     `json:"fetch_only,omitzero"`
	IgnoresSecrets bool     `json:"ignores_secrets,omitzero"`
}

// Summarize returns a summary of the entry.
func (e *Entry) Summarize() EntrySummary {
	outline := EntrySummary{
		Name: e.Name, Preset: e.Preset, Targets: map[string]string{}, Private: e.private, Declassify: e.declassify,
		Arguments: e.ReviewedArguments, FetchOnly: e.fetchOnly, IgnoresSecrets: e.ignoresResultSecrets,
	}
	for _, rule := range e.rules {
		if rule.decision == Ask {
			outline.AskRuleIDs = append(outline.AskRuleIDs, rule.id)
		} else {
			outline.DenyRuleIDs = append(outline.DenyRuleIDs, rule.id)
		}
	}
	for _, target := range e.Targets {
		outline.Targets[target.Name()] = target.Kind
	}
	for _, trustRule := range e.TrustRules {
		outline.TrustRules = append(outline.TrustRules, trustRule.Kind+" at "+trustRule.Path)
	}
	return outline
}
