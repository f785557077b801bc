package redisstore

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/sentinel/sentinel/internal/config/redisurl"
	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

// A script call can access only one hash slot, so buckets are grouped in shards of one slot each. More
// shards would improve load balance and reduce batch sizes. Changing the shard count or the hash tags
// resets every bucket.
const (
	tenantShards   = 32
	anonymousShard = tenantShards
	shardCount     = tenantShards + 1
	// noShard is the shard of every key while hash tags are not used.
	noShard = -1

	clusterSlots = 16384
)

// hashTags returns the hash tag of each shard. The tenant shards use the smallest integers that hash
// into equal-sized slot ranges, so that the shards are distributed evenly across primaries.
var hashTags = sync.OnceValue(func() (tags *[shardCount]string) {
	tags = &[shardCount]string{anonymousShard: "anon"}
	for n := 0; slices.Contains(tags[:], ""); n++ {
		tag := strconv.Itoa(n)
		if shard := computeSlot(tag) * tenantShards / clusterSlots; tags[shard] == "" {
			tags[shard] = tag
		}
	}
	return tags
})

// computeSlot returns the hash slot of tag: its CRC-16/XMODEM modulo the slot count.
func computeSlot(tag string) int {
	var crc uint16
	for i := range len(tag) {
		crc ^= uint16(tag[i]) << 8
		for range 8 {
			crc = crc<<1 ^ crc>>15*0x1021
		}
	}
	return int(crc % clusterSlots)
}

// getShard returns the shard of key, which is the same for all buckets of a tenant. All anonymous
// buckets are in one shard, because a request may combine any cookie with any address.
func (s *Store) getShard(key bucket.Key) int {
	if !s.useHashTags.Load() {
		return noShard
	}
	return computeShard(key)
}

// computeShard returns the shard that key has when hash tags are used.
func computeShard(key bucket.Key) int {
	if key.Namespace.IdentityKind == bucket.Cookie || key.Namespace.IdentityKind.IsUnverified() {
		return anonymousShard
	}
	return int(sha256.Sum256([]byte(key.ID))[0] % tenantShards)
}

func getHashTag(shard int) string {
	if shard == noShard {
		return ""
	}
	return hashTags()[shard]
}

// appendKeyName appends the Redis name of key to dst, with tag after the first segment. In that
// position, the name still matches the ACL pattern "sentinel:*", and tag precedes any other brace.
func appendKeyName(dst []byte, key bucket.Key, tag string) []byte {
	return insertHashTag(key.AppendName(dst), len(dst), tag)
}

// appendBucketName appends the Redis name of the bucket of c to dst. A quota has a separate key for each
// period length, so it shares no value with another algorithm.
func appendBucketName(dst []byte, c *bucket.Charge, tag string) []byte {
	dst = appendKeyName(dst, c.Key, tag)
	if c.Rule.Kind == bucket.KindQuota {
		dst = strconv.AppendInt(append(dst, ":q"...), c.Rule.Window, 10)
	}
	return dst
}

// insertHashTag inserts tag, unless it is empty, into the name that starts at dst[start].
func insertHashTag(dst []byte, start int, tag string) []byte {
	if tag == "" {
		return dst
	}
	return slices.Insert(dst, start+bytes.IndexByte(dst[start:], ':')+1, []byte("{"+tag+"}:")...)
}

// errCrossSlot means that a command did not run and that hash tags have been enabled.
var errCrossSlot = errors.New("CROSSSLOT: Redis requires the keys of a script call to be in one hash slot")

func isCrossSlotError(err error) bool {
	return err != nil && strings.Contains(err.Error(), "CROSSSLOT")
}

func (s *Store) enableHashTags() {
	if !s.useHashTags.Swap(true) {
		s.log.Info("Redis is sharded behind one address; using hash tags in keys")
	}
}

// detectSharding tests whether a server that reports cluster_enabled:0 accepts a script
// call with keys in different slots. If not, it enables hash tags and returns
// errCrossSlot, so that the command that opened conn is encoded again.
func (s *Store) detectSharding(ctx context.Context, conn *redis.Conn) error {
	if s.deployment.Topology == redisurl.Cluster || s.shardingChecked.Load() {
		return nil
	}
	var keys []string
	for i := range tenantShards {
		keys = append(keys, string(bucket.Key{Namespace: s.probeKeys[0].Namespace, ID: strconv.Itoa(i)}.AppendName(nil)))
	}
	// After any other error reply, the readiness probe detects sharding.
	err := conn.Eval(ctx, "return 0", keys).Err()
	if _, isReply := errors.AsType[redis.Error](err); err != nil && !isReply {
		return err
	}
	if isCrossSlotError(err) {
		s.enableHashTags()
		s.shardingChecked.Store(true)
		return errCrossSlot
	}
	s.shardingChecked.Store(err == nil)
	return nil
}
