package registry

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/mcp/catalogue"
	"github.com/sentinel/sentinel/internal/pin"
)

func (i *Item) isAwaitingApproval() bool { return i.Unapproved && i.BlockReason != "" }

// ListWithheld returns the definitions that are withheld until they are approved.
func (s *Snapshot) ListWithheld() []pin.Pending {
	var withheld []pin.Pending
	for _, item := range s.Items {
		storedPin := item.Server.Pins[pin.Key{Kind: item.Kind, Name: item.ServerSideName}]
		if item.isAwaitingApproval() && storedPin.Offered != "" {
			withheld = append(withheld, storedPin.Pending())
		}
	}
	return withheld
}

// SummarizeWithheld counts the withheld definitions by server, or returns "" if there are none. The
// text is safe for an agent: it contains no command and no text from a tool server.
func (s *Snapshot) SummarizeWithheld() string {
	countByServer := map[string]int{}
	for _, item := range s.Items {
		if item.isAwaitingApproval() {
			countByServer[item.Server.Name]++
		}
	}
	var counts []string
	for server, count := range countByServer {
		counts = append(counts, fmt.Sprintf("%d of the server %q", count, server))
	}
	if len(counts) == 0 {
		return ""
	}
	slices.Sort(counts)
	return "SENTINEL withheld tools or other definitions that are new, changed or flagged: " + strings.Join(counts, ", ") + "."
}

// isForeignWithdrawal reports whether change would withdraw a pending definition that is not in
// lastListing, the previous listing of this process. Another process, with another version of the
// server, may still list that definition. The result is false for the first listing, so that stale
// definitions are removed; see [needsRelisting].
func isForeignWithdrawal(change pin.Change, pins []pin.Pin, lastListing *Listing) bool {
	if change.Outcome != pin.Withdrawn || lastListing == nil {
		return false
	}
	storedPin := pins[slices.IndexFunc(pins, func(storedPin pin.Pin) bool { return storedPin.Key == change.Key })]
	return !slices.ContainsFunc(lastListing.Definitions, func(d catalogue.Definition) bool { return d.Key == storedPin.Key && d.Canonical == storedPin.Offered })
}

// needsRelisting reports whether listing has a definition that is neither trusted nor pending, because
// another process withdrew it.
func needsRelisting(listing *Listing, pins map[pin.Key]pin.Pin) bool {
	return slices.ContainsFunc(listing.Definitions, func(d catalogue.Definition) bool {
		return pins[d.Key].Offered == "" && !pins[d.Key].Trusts(d.Canonical)
	})
}
