package store

import (
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/keys"
)

// failoverIDGap is how many event ids are skipped for each PostgreSQL failover. A promoted standby may
// lack events that followers have read. If their ids were reused, those followers would miss new events.
const failoverIDGap = 1_000_000_000_000

// timelines are PostgreSQL timeline ids, which increase at each promotion. Zero means unknown.
type timelines struct {
	stored  int64 // the timeline id when the last event was written
	current int64
}

func (t timelines) hasChanged() bool { return t.current != 0 && t.current != t.stored }

// countSkippedIDs returns the number of ids to skip before the next event. The result grows with the
// number of promotions, so that it also skips past an earlier id gap that a failover lost.
func (t timelines) countSkippedIDs() int64 {
	if t.stored == 0 || !t.hasChanged() {
		return 0
	}
	return failoverIDGap * max(t.current-t.stored, 1)
}

// saveTimeline stores the current timeline, once an event has skipped the ids of the previous one.
func (t *tx) saveTimeline() error {
	if !t.timelines.hasChanged() || (t.timelines.stored != 0 && len(t.events) == 0) {
		return nil
	}
	return t.exec(`UPDATE state SET timeline = ? WHERE id = 1`, t.timelines.current)
}

// verifyNext is [audit.ChainNode.Verify], but accepts the id gap that a failover leaves. The hash
// covers the event's id and the previous hash, so deleting events cannot forge such a gap.
func verifyNext(previous audit.ChainNode, key *keys.MAC, event audit.Event, stored keys.Sum) (audit.ChainNode, error) {
	if gap := event.ID - previous.EventID - 1; gap > 0 && gap%failoverIDGap == 0 {
		if next := previous.Next(key, event); next.Hash == stored {
			return next, nil
		}
	}
	return previous.Verify(key, event, stored)
}

// CountEvents returns the number of events between the checkpoint and the head of bounds, which must
// be verified.
func CountEvents(bounds audit.ChainBounds) int64 {
	return CountEventsBetween(bounds.Checkpoint.EventID, bounds.Head.EventID)
}
