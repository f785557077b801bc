package policy

import (
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/engine/policy/predicate"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// Caller is the authenticated sender of a call.
type Caller = predicate.Caller

// groupDenialReason names no group, because the agent receives it.
const groupDenialReason = "the caller is in none of the groups in the policy entry's allow_groups"

// readAllowedGroups validates groups, the value of the allow_groups key node. It returns nil if the key is
// absent.
func readAllowedGroups(node strictdecode.Value, groups []string) []string {
	if !node.IsPresent() && !node.IsNull() {
		return nil
	}
	if len(groups) == 0 {
		node.Errorf("must list at least one group; to deny every caller, use a rule with deny_always: true")
	}
	for i, group := range groups {
		if strings.TrimSpace(group) == "" {
			node.Index(i).Errorf("is blank; expected the name of a group")
		}
	}
	return groups
}

// admitsGroups reports whether a member of the sorted groups may use the entry.
func (e *Entry) admitsGroups(groups []string) bool {
	return e.AllowedGroups == nil || slices.ContainsFunc(e.AllowedGroups, func(allowed string) bool { return containsSorted(groups, allowed) })
}

func containsSorted(sorted []string, item string) bool {
	_, found := slices.BinarySearch(sorted, item)
	return found
}

// ExcludesGroups reports whether the allow_groups key of the entry for kind and name denies a member of
// the sorted groups.
func (p *Policy) ExcludesGroups(kind Kind, name string, groups []string) bool {
	entry, _ := p.findEntry(Call{Kind: kind, Name: name}) // Evaluate denies a malformed URI
	return entry != nil && !entry.admitsGroups(groups)
}

// SelectGroups returns those of the sorted groups that an allow_groups key lists. Callers with equal
// results have the same lists of tools, prompts and templates.
func (p *Policy) SelectGroups(groups []string) (selected []string) {
	for _, group := range p.groups {
		if containsSorted(groups, group) {
			selected = append(selected, group)
		}
	}
	return selected
}
