// Package summary counts the calls that observe mode allowed, in bounded memory.
package summary

import (
	"slices"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
)

// maxDestinationBytes limits a destination. A longer one is truncated and never suggested.
const maxDestinationBytes = 512

// Summary counts observations. Each list is in descending order of count. The store keeps its JSON.
type Summary struct {
	CallCount    int64   `json:"calls"`
	Tools        []Entry `json:"tools"`        // a tool and a rule id
	Destinations []Entry `json:"destinations"` // a kind and a value
	Users        []Entry `json:"users"`        // a tenant and a user
	Suggestions  []Entry `json:"suggestions"`  // a kind and a value
	// IsTruncated means that a list omits its least frequent entries, and that its counts are lower bounds.
	IsTruncated bool `json:"truncated"`
}

// Builder combines observations and summaries into a [Summary]. The zero value is empty.
type Builder struct {
	callCount                               int64
	tools, destinations, users, suggestions counter
	isTruncated                             bool
}

// AddObservation counts one call of owner.
func (b *Builder) AddObservation(owner account.ID, observation run.Observation) {
	b.callCount++
	b.tools.addEntry(Entry{observation.Tool, observation.RuleID, 1})
	b.users.addEntry(Entry{owner.Tenant, owner.User, 1})
	for _, destination := range observation.Destinations {
		b.destinations.addEntry(Entry{destination.Kind, audit.Truncate(destination.Text, maxDestinationBytes), 1})
	}
	for _, suggestion := range observation.Suggestions {
		if len(suggestion.Text) <= maxDestinationBytes {
			b.suggestions.addEntry(Entry{suggestion.Kind, suggestion.Text, 1})
		}
	}
}

// AddSummary counts the calls of other.
func (b *Builder) AddSummary(other Summary) {
	b.callCount += other.CallCount
	b.isTruncated = b.isTruncated || other.IsTruncated
	for target, entries := range map[*counter][]Entry{&b.tools: other.Tools, &b.destinations: other.Destinations, &b.users: other.Users, &b.suggestions: other.Suggestions} {
		for _, entry := range entries {
			target.addEntry(entry)
		}
	}
}

// CountCalls returns the number of calls that have been added.
func (b *Builder) CountCalls() int64 { return b.callCount }

// Build returns the summary of the calls that have been added.
func (b *Builder) Build() Summary {
	exceedsLimit := func(c counter) bool { return len(c.counts) > maxEntries }
	return Summary{
		CallCount: b.callCount, Tools: b.tools.listMostFrequent(), Destinations: b.destinations.listMostFrequent(),
		Users: b.users.listMostFrequent(), Suggestions: b.suggestions.listMostFrequent(),
		IsTruncated: b.isTruncated || slices.ContainsFunc([]counter{b.tools, b.destinations, b.users, b.suggestions}, exceedsLimit),
	}
}
