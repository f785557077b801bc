package redisstore

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

const (
	// keyPrefix starts the name of each key that the documented ACL permits.
	keyPrefix = "sentinel:"
	// generationSuffix follows a bucket's name in the name of its generation key, which exists while the
	// bucket may have an unsettled reservation. Reset deletes it, which voids their refunds.
	generationSuffix = ":r"
)

func appendRecordName(dst []byte, id bucket.ReservationID) []byte {
	return hex.AppendEncode(append(dst, keyPrefix+"reservation:"...), id[:])
}

// Locate returns the Hold.Location of the bucket of c: a byte for its shard, and its name without a hash
// tag.
func (*Store) Locate(c *bucket.Charge) string {
	return string(appendBucketName(append(make([]byte, 0, 128), byte(computeShard(c.Key))), c, ""))
}

func getLocationName(location string) string { return location[1:] }

// isForeignHold reports whether hold has a location that [Store.Locate] does not return. Redis could
// reject its name, and with it the other requests of a batch.
func isForeignHold(hold bucket.Hold) bool {
	return hold.Location == "" || hold.Location[0] >= shardCount || !strings.HasPrefix(getLocationName(hold.Location), keyPrefix)
}

// Reserve is [Store.Evaluate] in ModeTake, and records reservation if the charges are applied.
// reservation.Holds correspond to charges.
func (s *Store) Reserve(ctx context.Context, reservation *bucket.Reservation, charges []bucket.Charge, usages []bucket.Usage) (bool, error) {
	result, err := s.executeCharges(ctx, s.getElapsed(), operation{verb: verbReserve, hash: hashRequest(charges), reservation: reservation}, charges, usages)
	return result.Allowed, err
}

// Settle corrects the charges of reservation and deletes its record. It returns false, and changes
// nothing, if there is no record. After an error, a repeated call completes the settlement.
func (s *Store) Settle(ctx context.Context, reservation *bucket.Reservation) (bool, error) {
	confirmedCount, _, err := s.executeOnRecords(ctx, verbSettle, reservation)
	return confirmedCount > 0, err
}

// Renew restarts the lifetime of reservation and each of its leases. It returns false if there is no
// record, or if a lease has expired or was reset.
func (s *Store) Renew(ctx context.Context, reservation *bucket.Reservation) (bool, error) {
	confirmedCount, recordCount, err := s.executeOnRecords(ctx, verbRenew, reservation)
	return confirmedCount > 0 && confirmedCount == recordCount, err
}

// executeOnRecords executes verb on the record that reservation has in each of its shards, and counts the
// records that confirm it.
func (s *Store) executeOnRecords(ctx context.Context, verb verb, reservation *bucket.Reservation) (confirmedCount, recordCount int, err error) {
	if slices.ContainsFunc(reservation.Holds, isForeignHold) {
		return 0, 0, nil
	}
	err = s.retryWithHashTags(ctx, s.getElapsed(), func(ctx context.Context) error {
		var firstErr error
		shards := s.listHoldShards(reservation)
		confirmedCount, recordCount = 0, len(shards)
		for _, shard := range shards {
			op := operation{verb: verb, hash: binary.LittleEndian.Uint64(reservation.ID[:]), reservation: selectShardHolds(reservation, shard)}
			_, ref, err := s.submitToShard(ctx, batchKey{shard: shard}, s.getElapsed(), op, nil)
			if err == nil && ref.isConfirmed() {
				confirmedCount++
			}
			firstErr = cmp.Or(firstErr, err)
		}
		return firstErr
	})
	return confirmedCount, recordCount, err
}

func (s *Store) listHoldShards(reservation *bucket.Reservation) (shards []int) {
	if !s.useHashTags.Load() {
		return []int{noShard}
	}
	for _, hold := range reservation.Holds {
		shards = append(shards, int(hold.Location[0]))
	}
	slices.Sort(shards)
	return slices.Compact(shards)
}

// selectShardHolds returns reservation with only the holds in shard.
func selectShardHolds(reservation *bucket.Reservation, shard int) *bucket.Reservation {
	if shard == noShard {
		return reservation
	}
	part := *reservation
	part.Holds = slices.DeleteFunc(slices.Clone(part.Holds), func(hold bucket.Hold) bool { return int(hold.Location[0]) != shard })
	return &part
}
