// Package policy decides whether a call is allowed, given the labels of its run.
//
// Create a policy with [Load], [Parse] or [NewStarter], and bind it to the tool servers with
// [Policy.Bind]. Call [Policy.Evaluate] before each call, and [Verdict.EvaluateResult] on its result.
// docs/policy.md describes the file format.
package policy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/engine/run"
)

// Policy is a compiled policy. It is immutable and safe for concurrent use.
type Policy struct {
	version     int64
	source      []byte
	rateLimits  []string
	groups      []string // the sorted values of all allow_groups keys
	isStarter   bool
	hasIntents  bool
	isObserving bool
	presets     []string
	known       destination.Known
	knownKinds  []string
	sandbox     SandboxPaths

	tools, resources, prompts entryTable
	bindings                  map[string]binding // keyed by prefixed tool name
}

// Version returns policy_version, which is 0 for the starter policy.
func (p *Policy) Version() int64 { return p.version }

// Source returns the text that the policy was parsed from. The caller must not modify it.
func (p *Policy) Source() []byte { return p.source }

// RateLimits returns the endpoint ids referenced by the policy's rate_limit keys.
func (p *Policy) RateLimits() []string { return slices.Clone(p.rateLimits) }

// KnownKinds returns the destination kinds listed under the known key.
func (p *Policy) KnownKinds() []string { return slices.Clone(p.knownKinds) }

// TargetKinds returns the sorted destination kinds of all targets, including those of presets.
func (p *Policy) TargetKinds() []string {
	entries := slices.Concat(p.tools.entries, p.resources.entries, p.prompts.entries)
	for _, preset := range p.presets {
		entries = slices.AppendSeq(entries, maps.Values(loadPreset(preset)))
	}
	kinds := map[string]bool{}
	for _, entry := range entries {
		for _, target := range entry.Targets {
			kinds[target.Kind] = true
		}
	}
	return slices.Sorted(maps.Keys(kinds))
}

// Tools returns the tool entries that the policy file defines, in file order.
func (p *Policy) Tools() []*Entry { return slices.Clone(p.tools.entries) }

// Tool returns the entry that applies to the tool called name, or nil. Entries in the policy file
// override a preset's, except for the catch-all "*".
func (p *Policy) Tool(name string) *Entry {
	fileEntry := p.tools.findEntry(name)
	bound := p.bindings[name]
	if bound.presetEntry != nil && (fileEntry == nil || fileEntry.Name == "*") {
		return bound.presetEntry
	}
	return cmp.Or(fileEntry, bound.inferredEntry)
}

// AlwaysDenies reports whether every call to tool is denied.
func (p *Policy) AlwaysDenies(tool string) bool {
	entry := p.Tool(tool)
	return entry == nil || slices.ContainsFunc(entry.rules, func(r rule) bool { return r.when == nil && r.decision == Deny })
}

// RequiresApprovalWhenTainted reports whether, in a tainted run, every call to tool that its rules allow requires
// approval. It is false for a write, whose decision depends on the destinations.
func (p *Policy) RequiresApprovalWhenTainted(tool string) bool {
	return !p.AlwaysDenies(tool) && p.Tool(tool).isCommit()
}

// Normalise parses text into normalised destinations of the given kind. Only an email address list
// yields more than one. The error omits text, and is phrased to follow the value's name.
func Normalise(kind, text string) ([]run.Destination, error) {
	return destination.Normalise(kind, text)
}

// Disk is the view of the local filesystem that path evaluation uses.
type Disk = destination.Disk

// NewDisk returns a Disk that follows symbolic links and never trusts the protected paths, their
// descendants or their ancestors. The paths need not exist. Empty strings are ignored.
func NewDisk(protected ...string) *Disk { return destination.NewDisk(protected...) }
