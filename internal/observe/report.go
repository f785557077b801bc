// Package observe summarises the calls that observe mode allowed, for `sentinel audit report` and the API.
package observe

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/observe/summary"
	"github.com/sentinel/sentinel/internal/store"
)

const suggestionWarning = "The suggestions come from agents' calls, and may include an attacker's destinations. Add only those that you recognise."

// Report summarises observed calls. Each list is in descending order of calls.
type Report struct {
	CallCount    int64            `json:"calls"`
	Tools        []ToolRow        `json:"tools"`
	Destinations []DestinationRow `json:"destinations"`
	Users        []UserRow        `json:"users"`
	Suggestions  []DestinationRow `json:"suggestions"`
	// PolicyText is Suggestions as the `known` key of a YAML policy, or "" if there are none.
	PolicyText string `json:"policy_text"`
	Warning    string `json:"warning"`
	// IsTruncated means that a list omits its least frequent rows, and that its counts are lower bounds.
	IsTruncated bool `json:"truncated"`
}

// ToolRow counts the calls of one tool that one rule would have held.
type ToolRow struct {
	Tool      string `json:"tool_name"`
	RuleID    string `json:"rule_id"`
	CallCount int64  `json:"calls"`
}

// DestinationRow counts the calls that have one destination.
type DestinationRow struct {
	run.Destination
	CallCount int64 `json:"calls"`
}

// UserRow counts the calls of one account.
type UserRow struct {
	Tenant    string `json:"tenant"`
	User      string `json:"user"`
	CallCount int64  `json:"calls"`
}

// BuildReport summarises the observations that query selects. It calls onProgress, if not nil, with the
// number of observations counted and a total of -1.
func BuildReport(ctx context.Context, source *store.Store, query store.ObservationQuery, onProgress store.ProgressFunc) (Report, error) {
	counted, err := source.CountObservations(ctx, query, onProgress)
	if err != nil {
		return Report{}, err
	}
	suggestions := convertEntries(counted.Suggestions, newDestinationRow)
	return Report{
		CallCount:    counted.CallCount,
		Tools:        convertEntries(counted.Tools, func(e summary.Entry) ToolRow { return ToolRow{e.First, e.Second, e.Count} }),
		Destinations: convertEntries(counted.Destinations, newDestinationRow),
		Users:        convertEntries(counted.Users, func(e summary.Entry) UserRow { return UserRow{e.First, e.Second, e.Count} }),
		Suggestions:  suggestions,
		PolicyText:   formatKnown(suggestions),
		Warning:      suggestionWarning,
		IsTruncated:  counted.IsTruncated,
	}, nil
}

func convertEntries[Row any](entries []summary.Entry, newRow func(summary.Entry) Row) (rows []Row) {
	for _, entry := range entries {
		rows = append(rows, newRow(entry))
	}
	return rows
}

func newDestinationRow(entry summary.Entry) DestinationRow {
	return DestinationRow{run.Destination{Kind: entry.First, Text: entry.Second}, entry.Count}
}

// formatKnown returns the YAML of a `known` key with suggestions. Go's escapes are valid in YAML's double
// quotes, and escaping every non-ASCII character reveals homoglyphs.
func formatKnown(suggestions []DestinationRow) string {
	linesByKind := map[string][]string{}
	for _, row := range suggestions {
		linesByKind[row.Kind] = append(linesByKind[row.Kind], fmt.Sprintf("    - %+q # calls: %d\n", row.Text, row.CallCount))
	}
	var text strings.Builder
	for _, kind := range slices.Sorted(maps.Keys(linesByKind)) {
		fmt.Fprintf(&text, "  %+q:\n%s", kind, strings.Join(linesByKind[kind], ""))
	}
	if text.Len() == 0 {
		return ""
	}
	return "known:\n" + text.String()
}
