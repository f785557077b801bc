package audit

import (
	"encoding/binary"
	"fmt"

	"github.com/sentinel/sentinel/internal/keys"
)

// ChainNode is a node of the hash chain: an event id, and a keyed hash of that event and all earlier ones.
type ChainNode struct {
	EventID int64
	Hash    keys.Sum
}

// Next returns the node of event, which follows l.
func (l ChainNode) Next(key *keys.MAC, event Event) ChainNode {
	text := append(make([]byte, 0, 160), l.Hash[:]...)
	for _, n := range []int64{event.ID, event.Seq, event.Parent, event.At.UnixMicro(), int64(len(event.RunID))} {
		text = binary.BigEndian.AppendUint64(text, uint64(n))
	}
	text = append(append(text, event.RunID...), event.Tenant...)
	if event.User == "" {
		return ChainNode{event.ID, key.Sum(text, event.Payload)}
	}
	return ChainNode{event.ID, key.Sum(text, event.Payload, []byte(event.User))}
}

// ChainBounds are the bounds of the stored hash chain.
type ChainBounds struct {
	Checkpoint ChainNode // the newest event that retention removed
	Head       ChainNode // the newest event
}

// ComputeMAC returns the MAC of the bounds, so that truncation at either end is detected.
func (e ChainBounds) ComputeMAC(key *keys.MAC) keys.Sum {
	var text []byte
	for _, link := range []ChainNode{e.Checkpoint, e.Head} {
		text = append(binary.BigEndian.AppendUint64(text, uint64(link.EventID)), link.Hash[:]...)
	}
	return key.Sum(text)
}

// VerifyError is the error for the first event at which chain verification fails.
type VerifyError struct {
	EventID int64
	Problem string
}

func (b *VerifyError) Error() string { return fmt.Sprintf("event %d %s", b.EventID, b.Problem) }

// Verify checks that event follows l and that its hash equals stored, and returns the event's node.
func (l ChainNode) Verify(key *keys.MAC, event Event, stored keys.Sum) (ChainNode, error) {
	switch next := l.Next(key, event); {
	case event.ID > l.EventID+1:
		return l, &VerifyError{l.EventID + 1, "is missing"}
	case event.ID <= l.EventID || next.Hash != stored:
		return l, &VerifyError{event.ID, "was altered"}
	default:
		return next, nil
	}
}
