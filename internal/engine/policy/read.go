package policy

import (
	"fmt"
	"slices"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
)

// checkReads returns the reason why a tainted call needs approval for the paths in the entry's reads
// and searches arguments, or "".
func (c *effectChecker) checkReads() (reason string) {
	if !c.state.Labels.IsTainted() || len(c.entry.readArguments)+len(c.entry.searchArguments) == 0 {
		return ""
	}
	disk := c.state.Disk.WithLookupCache()
	locations := destination.NewCredentialLocations(disk, slices.Concat(c.call.Workspace, c.policy.sandbox.Readable))
	for _, argument := range slices.Concat(c.entry.readArguments, c.entry.searchArguments) {
		isRecursive := slices.Contains(c.entry.searchArguments, argument)
		for _, item := range listElements(c.call.Arguments.Get(argument)) {
			if isMissing(item) {
				continue
			}
			text, _ := item.Text()
			if problem := checkReadPath(text, isRecursive, disk, locations); problem != "" {
				return fmt.Sprintf("a path in argument '%s' %s", argument, problem)
			}
		}
	}
	return ""
}

// checkReadPath describes why reading text needs approval, or returns "". A symbolic link is checked
// both as named and as resolved.
func checkReadPath(text string, isRecursive bool, disk *Disk, locations destination.CredentialLocations) (problem string) {
	cleaned, err := destination.CleanPath(text)
	resolved, isResolved := disk.Resolve(cleaned)
	if err != nil || !destination.IsAbsolute(cleaned) || !isResolved || disk.HasDotDotAfterSymlink(text) {
		return "is invalid or ambiguous"
	}
	for _, path := range []string{cleaned, resolved} {
		switch {
		case disk.IsInsideProtected(path), isRecursive && disk.Protects(path):
			return "could read Sentinel's own files"
		case locations.Includes(path), isRecursive && locations.HasDescendantOf(path):
			return "could read a credential location"
		}
	}
	return ""
}
