package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/engine/policy/predicate"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// Kind is the type of item that a call addresses. A completion has the kind of its prompt or resource
// template.
type Kind uint8

// The call kinds.
const (
	Tool Kind = iota
	Resource
	Prompt
)

// Call is the agent request that the policy evaluates.
type Call struct {
	Kind Kind
	// Name is the name exposed to the agent, including the server prefix. For a resource it is the URI, or
	// the URI template of a completion.
	Name string
	// Arguments is a JSON object, or absent. If it is absent for a resource, rules see the single argument
	// uri.
	Arguments rawjson.Value
	// DeclaredArguments lists the arguments that the tool's schema or the prompt declares.
	DeclaredArguments []string
	// Listed reports whether the server listed this URI or template.
	Listed bool
	// HasRoots reports whether a client may have sent roots to the server. Roots replace the server's
	// directories, so relative paths cannot be resolved.
	HasRoots bool
	// Workspace lists absolute directories that count as known for this call, such as the client's roots.
	Workspace []string
}

// State is the run state that a call is evaluated against.
type State struct {
	Labels run.Labels
	Caller Caller
	// IsTrusted reports whether a destination is among the run's trusted destinations. It is
	// called only for a write in a tainted run, and may be nil.
	IsTrusted func(run.Destination) bool
	// Grants looks up the run's grants. It may be nil.
	Grants Grants
	// Disk resolves paths and identifies protected paths, which are never trusted; see [NewDisk]. It may
	// be nil.
	Disk *Disk
	// OpenPage is the origin of the page that is open in the call's browser, or "" if unknown.
	OpenPage string
}

// Decision is the outcome of an evaluation, in the form stored in the audit log.
type Decision string

// The decisions.
const (
	Allow Decision = "ALLOW"
	Ask   Decision = "ASK"
	Deny  Decision = "DENY"
)

// The rule ids of the built-in checks.
const (
	RuleNoEntry              = "default-deny"
	RuleGroups               = "allow-groups"
	RuleMalformed            = "malformed-call"
	RuleCommit               = "commit-after-taint"
	RuleUnlistedResource     = "unlisted-resource"
	RuleUntrustedDestination = "unvouched-target"
	RuleNoTarget             = "no-target"
	RuleUndeclaredArgument   = "undeclared-argument"
	RuleUnreviewedArgument   = "unreviewed-argument"
	RuleCredential           = "credential-in-transit"
	RuleProtectedRead        = "protected-read"
	RuleIntentAfterTaint     = "intent-after-taint"
)

// Verdict is the result of evaluating one call.
type Verdict struct {
	Decision Decision
	Rule     string // empty when allowed, except by observe mode
	// Reason is safe for logs, the audit log and the agent: it contains no argument value, no config
	// value, and no name that only the call supplies.
	Reason    string
	Effect    Effect
	RateLimit string
	// Targets lists a write's normalised destinations, omitting any that can never be trusted.
	Targets []run.Destination
	// LinkTargets lists each path target that passes through a symbolic link, followed
	// by the path that it resolves to.
	LinkTargets []string
	// UntrustedDestinations lists up to maxUntrusted destinations that make a write require approval. It contains
	// argument values, so show it only to the approver.
	UntrustedDestinations []UntrustedDestination
	// Hint explains how the `known` key applies to an untrusted path. Like Reason, it contains no argument
	// value.
	Hint string

	// GrantIDs lists the grants that an allowed call depends on.
	GrantIDs []string
	// ActionID is the grant id of the declared action that an allowed call consumes, if any.
	ActionID string
	// GrantOptions lists the grants that would allow a call that needs approval, narrowest first.
	GrantOptions []run.GrantOption
	// Plan is set for a valid call of [IntentTool].
	Plan *Plan
	// FetchedHost is the authority of the call's URLs, if its result can contain only that host's pages.
	FetchedHost string

	entry        *Entry
	observesPage bool   // see [Verdict.ReadOpenPage]
	isFetchOnly  bool   // see [Verdict.ListTargetsToTrust]
	signature    string // see [computeSignature]
	// accessesProtectedPath means that the call may read a credential file or modify Sentinel's own files.
	accessesProtectedPath bool
}

// UntrustedDestination is an untrusted target, link or email address, and the argument that contains it.
type UntrustedDestination struct {
	Argument string `json:"argument"`
	run.Destination
}

// Evaluate evaluates call against state. [Deny] takes precedence over [Ask], and [Ask] over [Allow].
func (p *Policy) Evaluate(call Call, state State) Verdict {
	if p.IsIntentCall(call.Kind, call.Name) {
		return p.evaluateIntent(call, state)
	}
	return p.evaluateCall(call, state, true)
}

// evaluateCall evaluates call against its policy entry. If usesActions is set, a declared action can
// allow the call.
func (p *Policy) evaluateCall(call Call, state State, usesActions bool) Verdict {
	entry, err := p.findEntry(call)
	if err != nil {
		return Verdict{}.withDecision(Deny, RuleMalformed, err.Error())
	}
	if entry == nil {
		return Verdict{}.withDecision(Deny, RuleNoEntry, "denied by default: no policy entry matches the call")
	}
	if !entry.admitsGroups(state.Caller.Groups) {
		return Verdict{}.withDecision(Deny, RuleGroups, groupDenialReason)
	}
	if call.Kind == Resource && !call.Arguments.Exists() {
		call.Arguments, call.DeclaredArguments = rawjson.Object(rawjson.Member{Name: "uri", Value: rawjson.String(call.Name)}), []string{"uri"}
	}
	verdict := Verdict{Decision: Allow, Reason: entry.getAllowReason(call.Kind, state.Labels), Effect: entry.Effect, RateLimit: entry.RateLimit, entry: entry}
	if problem := entry.validateArguments(call); problem != "" {
		return verdict.withDecision(Deny, RuleMalformed, problem)
	}
	verdict.observesPage = entry.PageAccess != "" && !entry.hasUnreviewedArgument(call)
	verdict = entry.applyRules(verdict, call, state)
	if verdict.Decision == Deny {
		return verdict
	}
	checker := effectChecker{policy: p, entry: entry, call: call, state: state}
	checker.usesActions = usesActions && p.hasIntents && call.Kind == Tool && state.Grants != nil
	if call.Kind == Tool && !call.HasRoots {
		checker.baseDir = p.bindings[call.Name].baseDir
	}
	return checker.applyChecks(verdict)
}

// getAllowReason returns the Reason for an allowed call.
func (e *Entry) getAllowReason(kind Kind, labels run.Labels) string {
	switch {
	case !labels.IsTainted():
		return "the run is not tainted"
	case e.Effect == Read:
		return `the policy entry has effect "read"`
	case e.Effect == Write && len(e.Targets) == 0:
		return `the policy entry has effect "write" and no targets`
	case e.Effect == Write:
		return "every destination is trusted"
	case kind == Resource:
		return "the server listed this resource"
	}
	return "no effect is set and no rule matched"
}

func (v Verdict) withDecision(decision Decision, rule, reason string) Verdict {
	v.Decision, v.Rule, v.Reason = decision, rule, reason
	return v
}

func (p *Policy) findEntry(call Call) (*Entry, error) {
	switch call.Kind {
	case Resource:
		uri, err := decodeURI(call.Name)
		return p.resources.findEntry(uri), err
	case Prompt:
		return p.prompts.findEntry(call.Name), nil
	}
	return p.Tool(call.Name), nil
}

func (e *Entry) applyRules(verdict Verdict, call Call, state State) Verdict {
	input := predicate.Input{Arguments: call.Arguments, DeclaredArguments: call.DeclaredArguments, Labels: state.Labels, Caller: state.Caller}
	for _, rule := range e.rules {
		matched, err := true, error(nil)
		if rule.when != nil {
			matched, err = rule.when.Matches(input)
		}
		switch {
		case err != nil:
			return verdict.withDecision(Deny, rule.id, fmt.Sprintf("denied by rule '%s', which could not be evaluated: %v", rule.id, err))
		case matched && rule.decision == Deny:
			return verdict.withDecision(Deny, rule.id, fmt.Sprintf("denied by rule '%s'", rule.id))
		case matched && verdict.Decision == Allow:
			verdict = verdict.withDecision(Ask, rule.id, fmt.Sprintf("approval required by rule '%s'", rule.id))
		}
	}
	return verdict
}

// validateArguments returns a denial reason if call.Arguments is not an object, or if a case-insensitive
// server could interpret the arguments differently from the policy. Otherwise it returns "".
func (e *Entry) validateArguments(call Call) (problem string) {
	if kind := call.Arguments.Kind(); kind != 0 && kind != 'n' && kind != '{' {
		return "the arguments are not an object"
	}
	members := call.Arguments.Members()
	for _, name := range e.ReferencedArguments {
		for _, member := range members {
			if member.Name != name && strings.EqualFold(member.Name, name) {
				return fmt.Sprintf("an argument differs only in case from '%s'", name)
			}
		}
	}
	// Names that differ only in case are safe if the schema declares both, such as -c and -C.
	isUndeclared := func(member rawjson.Member) bool { return !slices.Contains(call.DeclaredArguments, member.Name) }
	if len(members) < 2 || !slices.ContainsFunc(members, isUndeclared) {
		return ""
	}
	seen := make(map[string]rawjson.Member, len(members))
	for _, member := range members {
		folded := strings.ToLower(strings.ToUpper(member.Name))
		if earlier, found := seen[folded]; found && (isUndeclared(earlier) || isUndeclared(member)) {
			return "two arguments have names that differ only in case"
		}
		seen[folded] = member
	}
	return ""
}
