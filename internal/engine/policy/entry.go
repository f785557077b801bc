package policy

import (
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/engine/policy/predicate"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// Effect classifies the side effects of a call. It is empty if the entry has no effect key.
type Effect string

// The effects, and the decision for each in a tainted run.
const (
	Read   Effect = "read"   // allowed
	Write  Effect = "write"  // allowed if every destination is trusted
	Commit Effect = "commit" // requires approval
)

// Entry is the policy for a tool, resource or prompt. Callers must not modify it.
type Entry struct {
	Name          string // may contain * wildcards
	Preset        string // the name of the preset that defines the entry, or ""
	Effect        Effect
	RateLimit     string
	Targets       []Target
	TrustRules    []TrustRule
	TrustedOutput bool
	IgnoreLinks   bool
	PageAccess    PageAccess
	// AllowedGroups is nil if the entry has no allow_groups key.
	AllowedGroups []string
	// RuleArguments lists the arguments that the entry's rules reference by name.
	RuleArguments []string
	// UnprefixedCallerNames lists which of user, groups and claims the rules read without the prefix $. or @.
	UnprefixedCallerNames []string
	// ReferencedArguments lists every argument that the entry's rules and targets depend on.
	ReferencedArguments []string
	// ReviewedArguments lists the only arguments that a tainted call may pass without approval. It is
	// nil if the entry has no arguments key.
	ReviewedArguments []string

	auditArguments                               []string
	hasTargetsKey                                bool
	fetchOnly                                    bool
	wholeHosts                                   bool
	known                                        destination.Known // trusted for this entry only
	readArguments, searchArguments               []string
	ignoresArgumentSecrets, ignoresResultSecrets bool
	rules                                        []rule
	readsLabels                                  bool
	private                                      bool
	declassify                                   string
}

// Target identifies the arguments that contain a write's destination. With several arguments, as in
// owner/repo, the destination is their values joined by slashes.
type Target struct {
	Arguments []string
	Kind      string
}

// Name returns the target's key in the policy.
func (t Target) Name() string { return strings.Join(t.Arguments, "/") }

// findTargetKind returns the kind of the destination that argument contains, or "" if argument is not
// a target.
func (e *Entry) findTargetKind(argument string) (kind string) {
	for _, target := range e.Targets {
		if slices.Contains(target.Arguments, argument) {
			kind = target.Kind
		}
	}
	return kind
}

type rule struct {
	id       string
	decision Decision
	when     *predicate.Predicate // nil for deny_always and ask_always
}

// isCommit reports whether every call under the entry requires approval in a tainted run.
func (e *Entry) isCommit() bool { return e.Effect == Commit || e.Effect == "" && !e.readsLabels }

type entryDocument struct {
	Effect         string                           `key:"effect"`
	AllowGroups    []string                         `key:"allow_groups"`
	Rules          []ruleDocument                   `key:"rules"`
	RateLimit      string                           `key:"rate_limit"`
	Targets        map[string]string                `key:"targets"`
	Links          string                           `key:"links"`
	Arguments      []string                         `key:"arguments"`
	FetchOnly      bool                             `key:"fetch_only"`
	AuditArguments []string                         `key:"audit_arguments"`
	WholeHosts     bool                             `key:"whole_hosts"`
	Known          map[string][]strictdecode.Scalar `key:"known"`
	Reads          []string                         `key:"reads"`
	Searches       []string                         `key:"searches"`
	OpenPage       string                           `key:"open_page"`
	Secrets        string                           `key:"secrets"`
	TrustRules     []trustRuleDocument              `key:"vouches"`
	Trusted        bool                             `key:"trusted_output"`
	Private        bool                             `key:"private_output"`
	Declassify     struct {
		Schema string `key:"schema"`
	} `key:"declassify"`
}

type ruleDocument struct {
	ID         strictdecode.Scalar `key:"id"`
	DenyIf     string              `key:"deny_if"`
	AskIf      string              `key:"ask_if"`
	DenyAlways bool                `key:"deny_always"`
	AskAlways  bool                `key:"ask_always"`
}

func (d entryDocument) compileEntry(name string, node strictdecode.Value, config predicate.Config) *Entry {
	entry := &Entry{
		Name: name, Effect: Effect(d.Effect), RateLimit: d.RateLimit, TrustedOutput: d.Trusted,
		private: d.Private, IgnoreLinks: d.Links == "ignore", declassify: d.Declassify.Schema,
		hasTargetsKey: node.At("targets").IsPresent(), fetchOnly: d.FetchOnly, wholeHosts: d.WholeHosts,
		ignoresArgumentSecrets: d.Secrets == "ignore" || d.Secrets == "results", ignoresResultSecrets: d.Secrets == "ignore",
		readArguments: d.Reads, searchArguments: d.Searches, ReferencedArguments: slices.Concat(d.Reads, d.Searches),
		PageAccess: PageAccess(d.OpenPage), AllowedGroups: readAllowedGroups(node.At("allow_groups"), d.AllowGroups),
	}
	if node.At("arguments").IsPresent() {
		entry.ReviewedArguments = append([]string{}, d.Arguments...)
	}
	entry.setAuditArguments(node.At("audit_arguments"), d.AuditArguments)
	entry.checkPageAccess(node.At("open_page"))
	if node.At("secrets").IsPresent() {
		checkChoice(node.At("secrets"), d.Secrets, "check", "ignore", "results")
	}
	if node.At("effect").IsPresent() {
		checkChoice(node.At("effect"), d.Effect, string(Read), string(Write), string(Commit))
	}
	if node.At("links").IsPresent() {
		checkChoice(node.At("links"), d.Links, "check", "ignore")
	}
	if node.At("declassify").IsPresent() {
		checkChoice(node.At("declassify", "schema"), d.Declassify.Schema, slices.Sorted(maps.Keys(declassifySchemas))...)
	}
	if entry.Effect == Write && !node.At("targets").IsPresent() {
		node.Errorf("effect: write needs targets; list the arguments that contain the call's destinations, or set targets: {}")
	}
	if entry.Effect != Write && entry.Effect != Commit && entry.hasTargetsKey {
		node.At("targets").Errorf("needs effect: write or commit")
	}
	for _, key := range []string{"links", "fetch_only", "whole_hosts", "known"} {
		if entry.Effect != Write && node.At(key).IsPresent() {
			node.At(key).Errorf("needs effect: write")
		}
	}
	for key, member := range node.At("targets").Members() {
		entry.addTarget(member, Target{strings.Split(key, "/"), d.Targets[key]})
	}
	if entry.Effect == Write && d.FetchOnly && !entry.isFetchOnly(Call{}) {
		node.At("fetch_only").Errorf("needs targets, all of kind url")
	}
	ids := map[strictdecode.Scalar]bool{}
	for i, rule := range d.Rules {
		if ids[rule.ID] && rule.ID != "" {
			node.At("rules").Index(i).At("id").Errorf("repeated rule id %q; rule ids must be unique within an entry", rule.ID)
		}
		ids[rule.ID] = true
		entry.addRule(node.At("rules").Index(i), rule, config)
	}
	for i, trustRule := range d.TrustRules {
		entry.TrustRules = append(entry.TrustRules, trustRule.compileRule(node.At("vouches").Index(i)))
	}
	for _, names := range []*[]string{&entry.RuleArguments, &entry.UnprefixedCallerNames, &entry.ReferencedArguments} {
		slices.Sort(*names)
		*names = slices.Compact(*names)
	}
	return entry
}

func checkChoice(node strictdecode.Value, value string, choices ...string) {
	if !slices.Contains(choices, value) {
		node.Errorf("unknown value; %s", strictdecode.SuggestName(value, choices))
	}
}

// isIdentifier restricts rule ids and destination kinds, which appear in logs and denial reasons.
func isIdentifier(text string) bool {
	for i, r := range text {
		if !unicode.IsLetter(r) && !unicode.IsNumber(r) && r != '_' && (i == 0 || !strings.ContainsRune(".:/ -", r)) {
			return false
		}
	}
	return text != ""
}

func checkIdentifier(node strictdecode.Value, identifier, example string) {
	if utf8.RuneCountInString(identifier) > 100 || !isIdentifier(identifier) {
		node.Errorf("needs a name of up to 100 letters, digits and dashes, such as %s", example)
	}
}

func (e *Entry) addTarget(node strictdecode.Value, target Target) {
	checkIdentifier(node, target.Kind, "email, url or path")
	if slices.Contains(target.Arguments, "") {
		node.Errorf("must name an argument, or several joined by /")
	}
	e.Targets = append(e.Targets, target)
	e.ReferencedArguments = append(e.ReferencedArguments, target.Arguments...)
}

func (e *Entry) addRule(node strictdecode.Value, d ruleDocument, config predicate.Config) {
	checkIdentifier(node.At("id"), string(d.ID), "amount-cap")
	denies, asks := node.At("deny_if").IsPresent(), node.At("ask_if").IsPresent()
	isUnconditional := d.DenyAlways || d.AskAlways
	if denies && asks || d.DenyAlways && d.AskAlways || isUnconditional == (denies || asks) {
		node.Errorf("needs exactly one of deny_if, ask_if, deny_always: true and ask_always: true")
		return
	}
	compiled, key, source := rule{id: string(d.ID), decision: Deny}, "deny_if", d.DenyIf
	if asks || d.AskAlways {
		compiled.decision, key, source = Ask, "ask_if", d.AskIf
	}
	if !isUnconditional {
		when, err := predicate.Compile(source, config)
		if err != nil {
			node.At(key).Errorf("%v", err)
			return
		}
		compiled.when = when
		e.readsLabels = e.readsLabels || when.ReadsLabels
		e.UnprefixedCallerNames = append(e.UnprefixedCallerNames, when.UnprefixedCallerNames...)
		e.RuleArguments = append(e.RuleArguments, when.Arguments...)
		e.ReferencedArguments = append(append(e.ReferencedArguments, when.Arguments...), when.Sources...)
	}
	e.rules = append(e.rules, compiled)
}
