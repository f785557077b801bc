package redisstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

// shardRequest is the charges of a request that are in one shard.
type shardRequest struct {
	shard   int
	charges []bucket.Charge
	indexes []int // of charges in the whole request
	verdict
}

// crossShardRequest is a request whose keys are in several shards, as with two tenants, or with both
// tenant and anonymous policies.
type crossShardRequest struct {
	store  *Store
	parts  []*shardRequest
	usages []bucket.Usage
}

// executeAcrossShards is [Store.executeCharges] for charges in several shards. It makes a dry run on every
// shard and then charges each shard, so no limit is exceeded.
func (s *Store) executeAcrossShards(ctx context.Context, op operation, charges []bucket.Charge, usages []bucket.Usage) (v verdict, err error) {
	if usages == nil {
		usages = make([]bucket.Usage, len(charges))
	}
	r := crossShardRequest{store: s, usages: usages}
	for i, c := range charges {
		shard := s.getShard(c.Key)
		partIndex := slices.IndexFunc(r.parts, func(part *shardRequest) bool { return part.shard == shard })
		if partIndex < 0 {
			partIndex, r.parts = len(r.parts), append(r.parts, &shardRequest{shard: shard})
		}
		part := r.parts[partIndex]
		part.charges, part.indexes = append(part.charges, c), append(part.indexes, i)
	}

	firstPass := operation{verb: verbTake, dryRun: true}
	if op.verb == verbAdjust {
		firstPass = op
	}
	for _, part := range r.parts {
		if err := r.executePart(ctx, part, firstPass); err != nil {
			return verdict{}, err
		}
		v.isReserved = v.isReserved || part.isReserved
	}
	if op.verb != verbAdjust && !op.dryRun && areAllFitting(charges, usages) {
		v.isReserved = true // a denial is then caused by a concurrent request, which may be rolled back
		v.Allowed, err = r.chargeParts(ctx, op)
	}
	for i := range charges {
		v.Include(i, &charges[i], usages[i])
	}
	return v, err
}

func (r *crossShardRequest) executePart(ctx context.Context, part *shardRequest, op operation) (err error) {
	usages := make([]bucket.Usage, len(part.charges))
	op.hash = hashRequest(part.charges)
	part.verdict, err = r.store.executeInShard(ctx, part.shard, r.store.getElapsed(), op, part.charges, usages)
	for i, index := range part.indexes {
		r.usages[index] = usages[i]
	}
	return err
}

// chargeParts charges each shard, the one with the least remaining capacity first, because a concurrent
// request is most likely to exhaust it. The charges are reservations, which are refunded if a later shard
// denies the request or fails.
func (r *crossShardRequest) chargeParts(ctx context.Context, op operation) (allowed bool, err error) {
	slices.SortStableFunc(r.parts, func(a, b *shardRequest) int { return cmp.Compare(a.Remaining, b.Remaining) })
	usagesBefore := slices.Clone(r.usages)
	var charged []*bucket.Reservation
	for i, part := range r.parts {
		partOp := op
		if op.verb == verbReserve {
			partOp.reservation = selectShardHolds(op.reservation, part.shard)
		} else if i < len(r.parts)-1 {
			partOp = operation{verb: verbReserve, reservation: r.store.newRollbackReservation(part.charges)}
		}
		if err := r.executePart(ctx, part, partOp); err != nil || !part.Allowed {
			r.store.refundReservations(ctx, charged)
			for _, refunded := range r.parts[:i] {
				for _, index := range refunded.indexes {
					r.usages[index] = usagesBefore[index]
				}
			}
			return false, err
		}
		charged = append(charged, partOp.reservation)
	}
	return true, nil
}

// newRollbackReservation returns a reservation for charges that lasts until the request has ended.
func (s *Store) newRollbackReservation(charges []bucket.Charge) *bucket.Reservation {
	reservation := &bucket.Reservation{Lifetime: (2*s.timeout + time.Second).Microseconds()}
	_, _ = rand.Read(reservation.ID[:]) // it cannot fail
	for i, c := range charges {
		reservation.Holds = append(reservation.Holds, bucket.Hold{Location: s.Locate(&charges[i]), Rule: c.Rule, Estimate: c.Cost})
	}
	return reservation
}

// refundReservations settles reservations at their holds' Cost, which is 0, even if ctx has ended. One
// that cannot be settled stays charged.
func (s *Store) refundReservations(ctx context.Context, reservations []*bucket.Reservation) {
	for _, reservation := range reservations {
		_, _ = s.Settle(context.WithoutCancel(ctx), reservation)
	}
}
