package redisstore

import (
	"slices"
	"testing"
)

func TestOnlyEqualStepsOnConsecutiveKeysAreMerged(t *testing.T) {
	t.Parallel()
	b := newBatch(batchKey{shard: noShard})
	defer b.releaseBatch()
	for _, request := range []struct {
		id   string
		cost int64
	}{{"a", 1}, {"b", 1}, {"c", 1}, {"d", 2}, {"a", 2}, {"b", 2}, {"e", 2}} {
		charges := newHourlyCharges(request.id, 100)
		charges[0].Cost = request.cost
		b.add(operation{hash: hashRequest(charges)}, charges)
	}
	b.encodeArgs(0)
	var keyRanges [][2]int
	for _, s := range b.steps[1:] { // the first step is stepCheckClock
		keyRanges = append(keyRanges, [2]int{s.firstKey, s.lastKey})
	}
	if expected := [][2]int{{1, 3}, {4, 4}, {1, 2}, {5, 5}}; !slices.Equal(keyRanges, expected) {
		t.Errorf("key ranges = %v, expected %v", keyRanges, expected)
	}
}
