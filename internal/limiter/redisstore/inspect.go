package redisstore

import (
	"cmp"
	"context"
	"errors"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

// Peek returns the result that c would get if it were denied, and charges nothing. It
// bypasses the breaker and the denial cache.
func (s *Store) Peek(ctx context.Context, c bucket.Charge) (result bucket.Result, err error) {
	charges := []bucket.Charge{c}
	err = s.sendDirectly(ctx, func(ctx context.Context) error {
		b := newBatch(batchKey{shard: s.getShard(c.Key), dryRun: true})
		defer b.releaseBatch()
		ref := b.add(operation{}, charges)
		b.encodeArgs(s.estimateStoreTime())
		s.executeBatches(ctx, []*batch{b})
		if b.err == nil {
			result = ref.getResult(charges, nil)
		}
		return b.err
	})
	return result, err
}

// Reset deletes the bucket of c, and voids the refunds of its reservations. Other processes may return
// cached denials for up to [maxDenialAge] afterwards.
func (s *Store) Reset(ctx context.Context, c bucket.Charge) error {
	err := s.sendDirectly(ctx, func(ctx context.Context) error {
		name := string(appendBucketName(nil, &c, getHashTag(s.getShard(c.Key))))
		err := s.client.Del(ctx, name, name+generationSuffix).Err()
		if isSlotMoving(err) { // a migrating slot accepts a missing key only by itself
			err = cmp.Or(s.client.Del(ctx, name+generationSuffix).Err(), s.client.Del(ctx, name).Err())
		}
		if err != nil {
			return s.handleCommandError(err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for i := range s.denials { // the cache is indexed by request, not by key
		s.denials[i].Store(nil)
	}
	return nil
}

// sendDirectly calls send, bypassing the queue and the breaker, and retries after an error that
// indicates that the command did not run.
func (s *Store) sendDirectly(ctx context.Context, send func(context.Context) error) error {
	ctx, cancel := s.withBackgroundTimeout(ctx)
	defer cancel()
	return retryWhileSlotMoves(ctx, func() error {
		if err := send(ctx); !errors.Is(err, errCrossSlot) {
			return err
		}
		return send(ctx)
	})
}
