package redisstore

import "time"

const (
	// saturatingPipelines is the number of pipelines in flight that keeps a congested node busy: Redis
	// executes one while the next is in its socket buffer.
	saturatingPipelines = 2
	// maxBatchDelay bounds how long a pipeline waits for a congested node.
	maxBatchDelay = 2 * time.Millisecond
)

// roundTripStats distinguishes a congested node from a distant one.
type roundTripStats struct{ shortest, latest time.Duration }

func (r *roundTripStats) add(roundTrip time.Duration) {
	r.latest = roundTrip
	if r.shortest == 0 || roundTrip < r.shortest {
		r.shortest = roundTrip
	}
}

// isCongested reports whether the latest round trip spent more time queued and executing than on the
// network, whose latency is at most r.shortest.
func (r *roundTripStats) isCongested() bool { return r.latest > 2*r.shortest }

// delayWhileSaturated lets requests join p while it would only queue behind other pipelines. It returns
// when one of those completes, when p is full, or after maxDelay.
func (n *node) delayWhileSaturated(p *pipeline, maxDelay time.Duration) {
	delayEnded := n.beginDelay(p)
	if delayEnded == nil {
		return
	}
	timer := time.NewTimer(maxDelay)
	defer timer.Stop()
	select {
	case <-delayEnded:
	case <-timer.C:
	}
}

// beginDelay returns the channel that [pipeline.endDelay] closes, or nil if p must not be delayed.
func (n *node) beginDelay(p *pipeline) <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !p.full && len(n.inFlight) >= saturatingPipelines && n.roundTrips.isCongested() {
		p.delayEnded = make(chan struct{})
	}
	return p.delayEnded
}

// endDelay resumes the sender of p, if it is delayed. The caller must hold the node's mutex.
func (p *pipeline) endDelay() {
	if p.delayEnded != nil {
		close(p.delayEnded)
		p.delayEnded = nil
	}
}

// finishPipeline releases the slot of p in n.inFlight, and records the size and the round trip of p.
func (n *node) finishPipeline(p *pipeline) {
	<-n.inFlight
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lastCallerCount = p.callerCount
	if p.batches[0].err == nil { // a connection error may take less time than any round trip
		n.roundTrips.add(p.receivedAt - p.sentAt)
	}
	if n.pending != nil && len(n.inFlight) < saturatingPipelines {
		n.pending.endDelay()
	}
}
