package catalogue

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sentinel/sentinel/internal/pin"
	"github.com/sentinel/sentinel/internal/pin/scan"
)

// Review compares definitions, the complete listing of server, with its pins. A listing always
// includes instructions, even if empty, so a server that has been listed has at least one pin. A
// definition for which accepted returns true needs no approval.
func Review(server string, pins []pin.Pin, definitions []Definition, accepted func(Definition) bool) []pin.Change {
	known := make(map[pin.Key]pin.Pin, len(pins))
	for _, stored := range pins {
		known[stored.Key] = stored
	}
	var changes []pin.Change
	for _, definition := range definitions {
		stored := known[definition.Key]
		delete(known, definition.Key)
		stored.Server, stored.Key = server, definition.Key
		pendingPin := stored
		pendingPin.Offered = definition.Canonical
		switch {
		case stored.Trusts(definition.Canonical):
			if stored.Offered != "" {
				stored.Offered = ""
				changes = append(changes, pin.Change{Pin: stored, Outcome: pin.Withdrawn})
			}
		case accepted(definition):
			changes = append(changes, pin.Change{Pin: stored.Approve(definition.Canonical), Outcome: pin.Approved})
		case stored == pendingPin:
		case len(pins) == 0 && len(scan.Definition(definition.Raw)) == 0:
			changes = append(changes, pin.Change{Pin: stored.Approve(definition.Canonical), Outcome: pin.Pinned})
		case len(pins) == 0:
			changes = append(changes, pin.Change{Pin: pendingPin, Outcome: pin.Flagged})
		case stored.Pinned == "":
			changes = append(changes, pin.Change{Pin: pendingPin, Outcome: pin.Added})
		default:
			changes = append(changes, pin.Change{Pin: pendingPin, Outcome: pin.Changed})
		}
	}
	for _, stored := range pins {
		if _, isUnlisted := known[stored.Key]; isUnlisted && stored.Offered != "" {
			stored.Offered = ""
			changes = append(changes, pin.Change{Pin: stored, Outcome: pin.Withdrawn})
		}
	}
	return changes
}

// Select returns the definitions that match names, or all if names is empty. A name matches a
// definition's name, with or without its server's prefix, or its fingerprint.
func Select(pending []pin.Pending, names []string, prefixes map[string]string) ([]pin.Pending, error) {
	matchesName := func(name string, p pin.Pending) bool {
		unprefixed := cmp.Or(p.Name, string(p.Kind))
		return name == unprefixed || name == prefixes[p.Server]+unprefixed || name == p.Fingerprint
	}
	for _, name := range names {
		if !slices.ContainsFunc(pending, func(p pin.Pending) bool { return matchesName(name, p) }) {
			return nil, fmt.Errorf("no definition named %q is pending approval", name)
		}
	}
	return slices.DeleteFunc(slices.Clone(pending), func(p pin.Pending) bool {
		return len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool { return matchesName(name, p) })
	}), nil
}
