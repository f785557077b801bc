package lint

import (
	"fmt"
	"slices"

	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// Report is the result of checking a policy against the discovered tools.
type Report struct {
	Intents  bool       `json:"intents,omitzero"`
	Tools    []Coverage `json:"tools"`
	Warnings []Warning  `json:"warnings"`
}

// Coverage describes the policy entry and decision that apply to one tool.
type Coverage struct {
	Server          string          `json:"server"`
	Tool            string          `json:"tool"`
	Entry           string          `json:"entry"` // the name or pattern that matched; empty if none did
	Preset          string          `json:"ready"` // the preset that defines the entry, if any
	TaintedDecision TaintedDecision `json:"once_tainted"`
}

// TaintedDecision is the decision for a tool's calls in a tainted run.
type TaintedDecision string

// The values of [TaintedDecision].
const (
	Allowed          TaintedDecision = "runs"
	AllowedIfTrusted TaintedDecision = "runs if vouched for"
	RequiresApproval TaintedDecision = "asks"
	DecidedByRules   TaintedDecision = "decided by rules"
	Denied           TaintedDecision = "denied"
)

// TaintedDecisions lists every [TaintedDecision].
var TaintedDecisions = []TaintedDecision{Allowed, AllowedIfTrusted, RequiresApproval, DecidedByRules, Denied}

// Warning is a probable policy error. Names in Message are quoted and escaped.
type Warning struct {
	Tool    string `json:"tool"` // empty for a policy-level warning
	Message string `json:"message"`
}

func (w Warning) String() string {
	if w.Tool == "" {
		return w.Message
	}
	return formatScalar(w.Tool) + ": " + w.Message
}

// Lint checks p against the tools of servers. If servers is empty, it checks only the internal
// consistency of p.
func Lint(p *policy.Policy, servers []policy.Server) Report {
	p = p.Bind(servers)
	report := Report{Intents: p.IsIntentCall(policy.Tool, policy.IntentTool), Tools: []Coverage{}, Warnings: []Warning{}}
	var names []string
	toolsByEntry := map[*policy.Entry][]tool{}
	for _, server := range servers {
		for _, tool := range listTools(server) {
			names = append(names, tool.name)
			coverage := Coverage{Server: server.Name, Tool: tool.name, TaintedDecision: getTaintedDecision(p, tool.name)}
			switch entry := p.Tool(tool.name); {
			case p.IsIntentCall(policy.Tool, tool.name):
				report.addWarning(tool.name, "has the name of the tool that intents: true adds, so agents cannot call it; give its server a prefix")
			case entry == nil:
				report.addWarning(tool.name, "has no entry, so it is denied and hidden from agents")
			case entry.Preset != "":
				coverage.Entry, coverage.Preset = entry.Name, entry.Preset
			default:
				coverage.Entry = entry.Name
				toolsByEntry[entry] = append(toolsByEntry[entry], tool)
				report.checkArguments(tool, entry)
				report.checkFetchOnly(tool, entry)
				report.checkResult(tool, entry)
			}
			report.Tools = append(report.Tools, coverage)
		}
	}
	for _, entry := range p.Tools() {
		if p.IsIntentCall(policy.Tool, entry.Name) {
			report.addWarning(entry.Name, "is built in, so its entry is ignored")
		} else if len(servers) > 0 && !slices.ContainsFunc(names, entry.Matches) {
			report.addWarning(entry.Name, "matches no tool%s", formatSuggestion(entry.Name, names))
		}
		report.checkReviewedArguments(entry, toolsByEntry[entry])
	}
	report.checkKinds(p)
	return report
}

func (r *Report) addWarning(tool, format string, args ...any) {
	r.Warnings = append(r.Warnings, Warning{tool, fmt.Sprintf(format, args...)})
}

func formatSuggestion(name string, known []string) string {
	if nearest, ok := strictdecode.FindNearest(name, known); ok {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}

func getTaintedDecision(p *policy.Policy, tool string) TaintedDecision {
	switch {
	case p.AlwaysDenies(tool):
		return Denied
	case p.RequiresApprovalWhenTainted(tool):
		return RequiresApproval
	case p.Tool(tool).Effect == policy.Read:
		return Allowed
	case p.Tool(tool).Effect == policy.Write:
		return AllowedIfTrusted
	}
	return DecidedByRules
}

func (r *Report) checkArguments(tool tool, entry *policy.Entry) {
	declared := tool.listArgumentNames()
	named := slices.Clone(entry.RuleArguments)
	for _, target := range entry.Targets {
		named = append(named, target.Arguments...)
	}
	slices.Sort(named)
	for _, name := range slices.Compact(named) {
		if !slices.Contains(declared, name) {
			r.addWarning(tool.name, "the policy reads the argument %q, which the tool's schema lacks%s", name, formatSuggestion(name, declared))
		}
	}
	for _, target := range tool.inferDestinations() {
		switch name := target.Name(); {
		case slices.Contains(entry.ReferencedArguments, name), !isReviewed(entry, name):
		case entry.Effect == policy.Write, r.Intents && len(entry.Targets) > 0:
			r.addWarning(tool.name, "the argument %q looks like a destination, but is not in targets", name)
		case entry.Effect == policy.Read && target.Kind == destination.URL:
			r.addWarning(tool.name, "has effect read, but its argument %q takes a URL, which can exfiltrate data; set effect to write and add the argument to targets", name)
		}
	}
	if entry.Effect == policy.Read && tool.getAnnotationKind("readOnlyHint") == 'f' {
		r.addWarning(tool.name, "has effect read, but its server sets readOnlyHint to false")
	}
}

func (r *Report) checkResult(tool tool, entry *policy.Entry) {
	if entry.TrustedOutput && (tool.getAnnotationKind("openWorldHint") == 't' || len(tool.inferURLTargets()) > 0) {
		r.addWarning(tool.name, "has trusted_output, but may return third-party content: it sets openWorldHint or takes a URL")
	}
	for _, trustRule := range entry.TrustRules {
		if missing := findMissingSelector(tool.definition.Get("outputSchema"), trustRule.Query); missing != "" {
			r.addWarning(tool.name, "the vouches path %q selects %s, which the tool's output schema lacks", trustRule.Path, missing)
		}
	}
}

// checkKinds warns about misspelled kinds, whose values would never match a target.
func (r *Report) checkKinds(p *policy.Policy) {
	// Any write may contain a URL or an email address.
	kinds := append(p.TargetKinds(), destination.Email, destination.URL)
	for _, kind := range p.KnownKinds() {
		if !slices.Contains(kinds, kind) {
			r.addWarning("", "known lists values of the kind %q, which no target has%s", kind, formatSuggestion(kind, kinds))
		}
	}
	for _, entry := range p.Tools() {
		for _, trustRule := range entry.TrustRules {
			if trustRule.Kind != destination.FetchableURL && !slices.Contains(kinds, trustRule.Kind) {
				r.addWarning(entry.Name, "vouches for the kind %q, which no target has%s", trustRule.Kind, formatSuggestion(trustRule.Kind, kinds))
			}
		}
	}
}
