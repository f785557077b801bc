package redisstore

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

const (
	// maxCharges bounds the time for which one script call blocks Redis.
	maxCharges = 128
	maxBatches = 2 * shardCount
	maxCallers = math.MaxUint16
)

// pipeline is one round trip to a node, with a batch for each [batchKey] that has
// waiting requests. Without hash tags, that is one batch.
type pipeline struct {
	batches     []*batch
	callerCount int
	full        bool
	delayEnded  chan struct{} // nil unless the sender is in [node.delayWhileSaturated]

	done               chan struct{} // closed when every batch has its outcomes or its error
	sentAt, receivedAt time.Duration
}

func newPipeline() *pipeline { return &pipeline{done: make(chan struct{})} }

func (p *pipeline) add(key batchKey, op operation, charges []bucket.Charge) resultRef {
	p.callerCount++
	i := slices.IndexFunc(p.batches, func(b *batch) bool { return b.batchKey == key })
	if i < 0 {
		i, p.batches = len(p.batches), append(p.batches, newBatch(key))
	}
	ref := p.batches[i].add(op, charges)
	p.full = p.batches[i].bucketCount >= maxCharges || len(p.batches) == maxBatches || p.callerCount == maxCallers
	if p.full {
		p.endDelay()
	}
	return ref
}

func (p *pipeline) setError(err error) {
	for _, b := range p.batches {
		b.err = err
	}
}

// findNodeError returns the error to record as a breaker failure, or nil if any batch shows that the
// node is healthy. A redirection, CLUSTERDOWN and CROSSSLOT all indicate a healthy node.
func (p *pipeline) findNodeError() error {
	for _, b := range p.batches {
		if b.err == nil || isSlotMoving(b.err) || redis.IsClusterDownError(b.err) ||
			errors.Is(b.err, errRedirectionFailed) || errors.Is(b.err, errCrossSlot) {
			return nil
		}
	}
	return p.batches[0].err
}
