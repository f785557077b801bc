package redisstore

import (
	"context"
	"crypto/rand"
	"slices"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

// probeRule admits every probe, and its keys expire within a few milliseconds.
var probeRule = bucket.Rule{Capacity: bucket.MaxCapacity, Tokens: 1, Seconds: 1, Expiry: 1000}

// newProbeKeys returns three keys in namespaces[0] and one key in each other namespace. Their
// identities are random, so no client's bucket is modified.
func newProbeKeys(namespaces []*bucket.Namespace) []bucket.Key {
	var keys []bucket.Key
	for _, namespace := range slices.Concat(namespaces[:1], namespaces[:1], namespaces) {
		keys = append(keys, bucket.Key{Namespace: namespace, ID: rand.Text()})
	}
	return keys
}

// newProbeBatches returns script calls that use each Redis command of a decision: one
// creates and updates keys[0] alone, and the others create the remaining keys together.
func newProbeBatches(shard int, keys []bucket.Key) []*batch {
	addCharge := func(b *batch, key bucket.Key, cost int64) {
		charges := []bucket.Charge{{Key: key, Rule: probeRule, Cost: cost}}
		b.add(operation{hash: hashRequest(charges)}, charges)
	}
	single := newBatch(batchKey{shard: shard})
	addCharge(single, keys[0], 1)
	addCharge(single, keys[0], 2)
	batches := []*batch{single}
	for chunk := range slices.Chunk(keys[1:], maxCharges) {
		b := newBatch(batchKey{shard: shard})
		for _, key := range chunk {
			addCharge(b, key, 1)
		}
		batches = append(batches, b)
	}
	return batches
}

// probeShards runs the decision script on each of shards, and deletes the keys that it wrote.
func (s *Store) probeShards(ctx context.Context, shards []int) error {
	var batches []*batch
	for _, shard := range shards {
		keys := s.probeKeys
		if shard > 0 && shard != shards[0] {
			keys = keys[:3] // ACLs are per server, so one shard of each server checks every namespace
		}
		batches = append(batches, newProbeBatches(shard, keys)...)
	}
	defer releaseBatches(batches)
	for _, b := range batches {
		b.encodeArgs(s.estimateStoreTime())
	}
	s.executeBatches(ctx, batches)

	var errs []error
	cleanup := s.client.Pipeline()
	for _, b := range batches {
		if b.err == nil {
			cleanup.Do(ctx, append([]any{"del"}, b.getKeyNames()...)...)
		} else if !isSlotMoving(b.err) { // a slot migration is not a failure
			errs = append(errs, b.err)
		}
	}
	_, _ = cleanup.Exec(ctx) // decisions do not need DEL, and the keys expire anyway
	return selectError(errs)
}
