package policy

import (
	"slices"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/engine/run"
)

// The values of a policy's mode key.
const (
	modeEnforce = "enforce"
	modeObserve = "observe"
)

// IsObserving reports whether the policy has mode: observe. [Policy.Evaluate] ignores the mode.
func (p *Policy) IsObserving() bool { return p.isObserving }

// WithEnforcement returns a copy of p with mode: enforce.
func (p *Policy) WithEnforcement() *Policy {
	enforcing := *p
	enforcing.isObserving = false
	return &enforcing
}

// Observe applies observe mode to verdict, the result of [Policy.Evaluate] for call and state. If the
// call needs approval only because the run is tainted, it returns an ALLOW verdict that keeps the rule
// id, and an observation without its Tool. Otherwise it returns verdict and nil.
func (p *Policy) Observe(call Call, state State, verdict Verdict) (Verdict, *run.Observation) {
	if !p.isObserving || verdict.Decision != Ask || verdict.accessesProtectedPath {
		return verdict, nil
	}
	state.Labels &^= run.RetrievedContent
	state.Grants = nil
	if p.Evaluate(call, state).Decision != Allow {
		return verdict, nil
	}
	observation := &run.Observation{RuleID: verdict.Rule}
	// An option other than the tool's exists only if trusting the destinations would allow the call.
	isGrantable := slices.ContainsFunc(verdict.GrantOptions, func(option run.GrantOption) bool { return option.Width == run.WidthValues })
	for _, untrusted := range verdict.UntrustedDestinations {
		if !slices.Contains(observation.Destinations, untrusted.Destination) {
			observation.Destinations = append(observation.Destinations, untrusted.Destination)
		}
		if entry, isSafe := destination.SuggestKnown(untrusted.Destination, state.Disk); isGrantable && isSafe && !slices.Contains(observation.Suggestions, entry) {
			observation.Suggestions = append(observation.Suggestions, entry)
		}
	}
	verdict.GrantIDs, verdict.GrantOptions, verdict.UntrustedDestinations, verdict.Hint = nil, nil, nil, ""
	return verdict.withDecision(Allow, verdict.Rule, "allowed by observe mode; otherwise "+verdict.Reason), observation
}
