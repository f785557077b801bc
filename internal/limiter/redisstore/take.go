package redisstore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

// verdict is the result of a list of charges.
type verdict struct {
	bucket.Result
	// isReserved is set for a denial if a settlement could restore the capacity of one of the buckets.
	isReserved         bool
	sentAt, receivedAt time.Duration
}

// Take applies charges atomically. After an error, including cancellation of ctx, the charges may have
// been applied, at most once.
func (s *Store) Take(ctx context.Context, charges []bucket.Charge) (bucket.Result, error) {
	hash, now := hashRequest(charges), s.getElapsed()
	if result, ok := s.denials.get(hash, now); ok {
		return result, nil
	}
	v, err := s.executeCharges(ctx, now, operation{verb: verbTake, hash: hash}, charges, nil)
	if err == nil && !v.Allowed && !v.isReserved {
		s.denials.put(hash, v.Result, v.sentAt, v.receivedAt)
	}
	return v.Result, err
}

// Evaluate applies charges in mode, and writes the resulting usage of each bucket to usages. It bypasses
// the denial cache.
func (s *Store) Evaluate(ctx context.Context, mode bucket.Mode, charges []bucket.Charge, usages []bucket.Usage) (allowed bool, err error) {
	op := operation{verb: verbTake, hash: hashRequest(charges), dryRun: mode == bucket.ModePeek}
	if mode == bucket.ModeAdjust {
		op.verb = verbAdjust
	}
	v, err := s.executeCharges(ctx, s.getElapsed(), op, charges, usages)
	if err != nil || mode == bucket.ModeTake {
		return v.Allowed, err
	}
	return mode == bucket.ModeAdjust || areAllFitting(charges, usages), nil
}

func areAllFitting(charges []bucket.Charge, usages []bucket.Usage) bool {
	for i := range charges {
		if !charges[i].FitsUsage(usages[i]) {
			return false
		}
	}
	return true
}

// executeCharges executes op on charges in any shards. If usages is not nil, it receives the usage of each
// bucket.
func (s *Store) executeCharges(ctx context.Context, startedAt time.Duration, op operation, charges []bucket.Charge, usages []bucket.Usage) (v verdict, err error) {
	err = s.retryWithHashTags(ctx, startedAt, func(ctx context.Context) (err error) {
		shard := s.getShard(charges[0].Key)
		if !slices.ContainsFunc(charges[1:], func(c bucket.Charge) bool { return s.getShard(c.Key) != shard }) {
			v, err = s.executeInShard(ctx, shard, startedAt, op, charges, usages)
			return err
		}
		ctx, cancel := s.withTimeout(ctx, startedAt)
		defer cancel()
		v, err = s.executeAcrossShards(ctx, op, charges, usages)
		v.sentAt, v.receivedAt = startedAt, s.getElapsed()
		return err
	})
	return v, err
}

// retryWithHashTags calls send, and calls it again if its script did not run because the server requires
// hash tags.
func (s *Store) retryWithHashTags(ctx context.Context, startedAt time.Duration, send func(context.Context) error) error {
	if err := send(ctx); !errors.Is(err, errCrossSlot) {
		return err
	}
	ctx, cancel := s.withTimeout(ctx, startedAt)
	defer cancel()
	return send(ctx)
}

// executeInShard is [Store.executeCharges] for charges that are all in shard.
func (s *Store) executeInShard(ctx context.Context, shard int, startedAt time.Duration, op operation, charges []bucket.Charge, usages []bucket.Usage) (verdict, error) {
	key := batchKey{shard: shard}
	if op.dryRun {
		key.dryRun, key.isolationHash = true, op.hash|1
	}
	p, ref, err := s.submitToShard(ctx, key, startedAt, op, charges)
	if err != nil {
		return verdict{}, err
	}
	return verdict{ref.getResult(charges, usages), ref.isAnyReserved(len(charges)), p.sentAt, p.receivedAt}, nil
}

// submitToShard sends a request to the node of key.shard, and retries it while the shard's slot is migrating.
func (s *Store) submitToShard(ctx context.Context, key batchKey, startedAt time.Duration, op operation, charges []bucket.Charge) (*pipeline, resultRef, error) {
	p, ref, err := s.getNode(key.shard).submitRequest(ctx, key, startedAt, op, charges)
	if isSlotMoving(err) {
		ctx, cancel := s.withTimeout(ctx, startedAt)
		defer cancel()
		key.isolationHash = op.hash | 1 // the keys of another request may have caused err
		err = retryWhileSlotMoves(ctx, func() (err error) {
			p, ref, err = s.getNode(key.shard).submitRequest(ctx, key, s.getElapsed(), op, charges)
			return err
		})
	}
	return p, ref, err
}
