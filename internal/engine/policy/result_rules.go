package policy

import (
	"fmt"

	"github.com/theory/jsonpath"

	"github.com/sentinel/sentinel/internal/engine/run"
)

// ResultRules are the fields of an [Entry] that [Verdict.EvaluateResult] reads, in a form that can be
// stored. A result is thus evaluated under the policy that allowed its call, in any process.
type ResultRules struct {
	TrustedOutput  bool              `json:"trusted_output,omitzero"`
	IsPrivate      bool              `json:"private_output,omitzero"`
	IgnoresSecrets bool              `json:"ignores_secrets,omitzero"`
	Declassify     string            `json:"declassify,omitzero"`
	Preset         string            `json:"preset,omitzero"`
	TrustRules     []storedTrustRule `json:"trust_rules,omitzero"`
}

type storedTrustRule struct {
	Kind          string `json:"kind"`
	Path          string `json:"path"`
	ExtractsLinks bool   `json:"links,omitzero"`
}

// ExportResultRules returns the result rules of the entry that matched the call.
func (v Verdict) ExportResultRules() ResultRules {
	if v.entry == nil {
		return ResultRules{}
	}
	rules := ResultRules{
		Preset: v.entry.Preset, TrustedOutput: v.entry.TrustedOutput, IsPrivate: v.entry.private, IgnoresSecrets: v.entry.ignoresResultSecrets, Declassify: v.entry.declassify,
	}
	for _, rule := range v.entry.TrustRules {
		rules.TrustRules = append(rules.TrustRules, storedTrustRule{rule.Kind, rule.Path, rule.extractsLinks})
	}
	return rules
}

// WithResultRules returns a copy of v that evaluates results under rules.
func (v Verdict) WithResultRules(rules ResultRules) (Verdict, error) {
	v.entry = &Entry{Preset: rules.Preset, TrustedOutput: rules.TrustedOutput, private: rules.IsPrivate, ignoresResultSecrets: rules.IgnoresSecrets, declassify: rules.Declassify}
	for _, rule := range rules.TrustRules {
		query, err := parseQuery(rule.Path)
		if err != nil {
			return Verdict{}, fmt.Errorf("the stored JSONPath %q: %w", rule.Path, err)
		}
		v.entry.TrustRules = append(v.entry.TrustRules, TrustRule{Kind: rule.Kind, Path: rule.Path, Query: query, extractsLinks: rule.ExtractsLinks})
	}
	return v, nil
}

// GetCertainLabels returns the labels that every result adds under r.
func (r ResultRules) GetCertainLabels() (labels run.Labels) {
	if !r.TrustedOutput && r.Declassify == "" {
		labels = run.Untrusted
	}
	if r.IsPrivate {
		labels |= run.Private
	}
	return labels
}

func parseQuery(path string) (*jsonpath.Path, error) {
	return jsonpath.NewParser(jsonpath.WithRegistry(newFunctionRegistry())).Parse(path)
}
