package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/engine/run"
)

// Grants looks up the grants that apply to a run. Each method returns "" or nil if no grant applies.
type Grants interface {
	// FindApproved returns the id of an approver's grant that has one of coverages.
	FindApproved(coverages []run.Coverage) (grantID string)
	// FindPrompt returns the id of a prompt that names token. See [destination.ExtractPromptTokens].
	FindPrompt(token run.Destination) (grantID string)
	// ListActions returns the declared actions for tool that have uses left, oldest first.
	ListActions(tool string) []run.Action
}

// findGrant returns the id of a grant that makes value trusted, or "". isTarget is false for a
// link or address in the call's text.
func (w *writeChecker) findGrant(value run.Destination, isTarget bool) string {
	if w.state.Grants == nil {
		return ""
	}
	if id := w.findPromptGrant(value, isTarget); id != "" {
		return id
	}
	return w.state.Grants.FindApproved(destination.ListCoverages(value))
}

// findPromptGrant returns the id of a prompt that makes value trusted, or "".
func (w *writeChecker) findPromptGrant(value run.Destination, isTarget bool) string {
	grants := w.state.Grants
	switch {
	case w.state.Labels.Has(run.Private), value.Kind == destination.Path:
		return ""
	case value.Kind == destination.Email:
		return grants.FindPrompt(value)
	case value.Kind != destination.URL:
		return grants.FindPrompt(run.Destination{Kind: destination.PromptWord, Text: value.Text})
	case isTarget && !w.entry.isFetchOnly(w.call):
		return "" // an attacker may control the site that the user named, so it must receive no data
	}
	id := grants.FindPrompt(value)
	if httpForm, ok := destination.ToHTTP(value); ok && id == "" {
		id = grants.FindPrompt(httpForm)
	}
	if id != "" || !isTarget {
		return id
	}
	id = grants.FindPrompt(run.Destination{Kind: destination.PromptHost, Text: destination.Authority(value.Text)})
	if id == "" || w.state.IsTrusted == nil || !w.state.IsTrusted(run.Destination{Kind: destination.PageLink, Text: value.Text}) {
		return ""
	}
	return id
}

// listDestinationOptions returns the grant options that cover every destination in untrusted,
// narrowest first.
func listDestinationOptions(untrusted []UntrustedDestination, disk *Disk) []run.GrantOption {
	var options []run.GrantOption
	for _, width := range []run.Width{run.WidthValues, run.WidthDirectory, run.WidthHost, run.WidthDomain} {
		var covers []run.Coverage
		for _, item := range untrusted {
			coverage, ok := destination.Widen(item.Destination)
			if !ok || coverage.Width != width || width == run.WidthDirectory && destination.IsTooBroad(coverage.Text, disk) {
				coverage = run.Coverage{Width: run.WidthValues, Destination: item.Destination}
			}
			if !slices.Contains(covers, coverage) {
				covers = append(covers, coverage)
			}
		}
		if slices.ContainsFunc(covers, func(coverage run.Coverage) bool { return coverage.Width == width }) {
			options = append(options, newGrantOption(width, covers))
		}
	}
	return options
}

func newGrantOption(width run.Width, covers []run.Coverage) run.GrantOption {
	descriptions := make([]string, len(covers))
	for i, coverage := range covers {
		descriptions[i] = DescribeCoverage(coverage)
	}
	return run.GrantOption{Width: width, Description: strings.Join(descriptions, "; "), Covers: covers}
}

var coverageFormats = map[run.Width]string{
	run.WidthDirectory: "every file in %s, except protected files",
	run.WidthHost:      "every URL on %s",
	run.WidthDomain:    "every address at %s",
	run.WidthTool:      "the tool %s with any arguments",
	run.WidthCall:      "one approved call of %s",
	run.WidthAction:    "declared calls of %s",
	run.WidthPrompt:    "the destinations named in a prompt of %s",
}

// DescribeCoverage describes in one phrase what a grant covers. The phrase contains a destination,
// so it is only for approvers and operators.
func DescribeCoverage(coverage run.Coverage) string {
	return fmt.Sprintf(cmp.Or(coverageFormats[coverage.Width], "the "+coverage.Kind+" %s"), coverage.Text)
}
