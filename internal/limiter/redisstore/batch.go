package redisstore

import (
	"encoding/binary"
	"errors"
	"hash/maphash"
	"math"
	"slices"
	"sync"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

// verb is the kind of a request.
type verb uint8

const (
	verbTake verb = iota
	verbAdjust
	verbReserve
	verbSettle
	verbRenew
)

// operation is a request, except for its charges.
type operation struct {
	verb        verb
	dryRun      bool
	hash        uint64              // see [hashRequest]
	reservation *bucket.Reservation // for verbReserve, verbSettle and verbRenew
}

// batchKey identifies the requests that may share a script call.
type batchKey struct {
	shard int
	// isolationHash, unless zero, is the hash of the only request in the batch. While a
	// slot is migrating, a call fails unless all of its keys are on one node.
	isolationHash uint64
	dryRun        bool // the call charges nothing; requires a non-zero isolationHash
}

// batch is the requests of one script call. Equal requests are merged into one, with a
// count of their callers.
type batch struct {
	batchKey
	requests []request
	charges  []bucket.Charge
	byHash   map[uint64]int // maps a request hash to its index in requests

	// bucketCount counts a bucket once for each request, and outcomeCount is the size of the reply.
	bucketCount, outcomeCount int
	hasReservation            bool

	*reply
	encoder
}

// reply is the part of a batch that callers retain after the batch is returned to its pool.
type reply struct {
	outcomes []outcome // one for each charge, settlement or renewal
	err      error
}

type request struct {
	operation
	firstCharge, chargeCount, firstOutcome, callers int
}

// countOutcomes returns the number of items that r has in the script's reply.
func (r *request) countOutcomes() int { return max(1, r.chargeCount) }

// outcome is the number of a request's callers that were admitted, and the usage of one
// of its buckets after the last of them.
type outcome struct {
	admitted   int
	usage      bucket.Usage
	isReserved bool // see verdict.isReserved
}

// resultRef locates one caller's result: the index of its request's first outcome, and its
// index among the callers of that request.
type resultRef struct {
	*reply
	first, callerIndex int
}

var batchPool = sync.Pool{New: func() any {
	return &batch{byHash: map[uint64]int{}, encoder: encoder{keys: map[bucketID]int{}, keysByName: map[uint64]int{}, nameSeed: maphash.MakeSeed()}}
}}

func newBatch(key batchKey) *batch {
	b := batchPool.Get().(*batch)
	b.batchKey, b.reply = key, &reply{}
	return b
}

func (b *batch) releaseBatch() {
	clear(b.byHash)
	clear(b.requests)
	b.requests, b.charges = b.requests[:0], b.charges[:0]
	b.bucketCount, b.outcomeCount, b.hasReservation = 0, 0, false
	batchPool.Put(b)
}

func releaseBatches(batches []*batch) {
	for _, b := range batches {
		b.releaseBatch()
	}
}

// add adds a request to b. Only requests with verbTake are merged.
func (b *batch) add(op operation, charges []bucket.Charge) resultRef {
	i, seen := b.byHash[op.hash]
	if !seen || op.verb != verbTake || !slices.Equal(b.getCharges(b.requests[i]), charges) {
		i = len(b.requests)
		b.appendRequest(op, charges)
	}
	b.requests[i].callers++
	return resultRef{b.reply, b.requests[i].firstOutcome, b.requests[i].callers - 1}
}

func (b *batch) appendRequest(op operation, charges []bucket.Charge) {
	r := request{operation: op, firstCharge: len(b.charges), chargeCount: len(charges), firstOutcome: b.outcomeCount}
	if op.verb == verbTake {
		b.byHash[op.hash] = len(b.requests)
	}
	b.requests, b.charges = append(b.requests, r), append(b.charges, charges...)
	b.outcomeCount += r.countOutcomes()
	if op.reservation == nil {
		b.bucketCount += len(charges)
	} else {
		b.bucketCount += len(op.reservation.Holds)
		b.hasReservation = true
	}
}

func (b *batch) getCharges(r request) []bucket.Charge {
	return b.charges[r.firstCharge:][:r.chargeCount]
}

var errBadReply = errors.New("the rate limit script's reply is malformed")

// decodeReply sets b.outcomes from the script's reply.
func (b *batch) decodeReply(value any) error {
	items, isArray := value.([]any)
	if !isArray {
		items = []any{value}
	}
	if len(items) != b.outcomeCount {
		return errBadReply
	}
	b.outcomes = make([]outcome, 0, len(items))
	for _, r := range b.requests {
		for _, item := range items[r.firstOutcome:][:r.countOutcomes()] {
			if used, ok := item.(int64); ok {
				b.outcomes = append(b.outcomes, outcome{admitted: r.callers, usage: bucket.Usage{Used: clampValue(used)}})
			} else if packed, _ := item.(string); len(packed) == 6*8 {
				usage := bucket.Usage{Used: readDouble(packed, 1), Last: readDouble(packed, 2), Wait: readDouble(packed, 3), Debt: readDouble(packed, 4)}
				b.outcomes = append(b.outcomes, outcome{int(readDouble(packed, 0)), usage, readDouble(packed, 5) != 0})
			} else {
				return errBadReply
			}
		}
	}
	return nil
}

// getResult returns one caller's result. The callers of a request are admitted in order. If
// usages is not nil, it receives the usage of each bucket.
func (ref resultRef) getResult(charges []bucket.Charge, usages []bucket.Usage) (result bucket.Result) {
	laterAdmissions := ref.outcomes[ref.first].admitted - ref.callerIndex - 1
	result.Allowed = laterAdmissions >= 0
	for i := range charges {
		c, usage := &charges[i], ref.outcomes[ref.first+i].usage
		if usage.Used != bucket.Unreadable {
			usage.Used = max(0, usage.Used-int64(max(0, laterAdmissions))*c.Rule.Units(c.Cost))
		}
		result.Include(i, c, usage)
		if usages != nil {
			usages[i] = usage
		}
	}
	return result
}

// isAnyReserved reports whether any of the request's chargeCount buckets may have an unsettled reservation.
func (ref resultRef) isAnyReserved(chargeCount int) bool {
	return slices.ContainsFunc(ref.outcomes[ref.first:][:chargeCount], func(o outcome) bool { return o.isReserved })
}

// isConfirmed returns the result of a settlement or renewal.
func (ref resultRef) isConfirmed() bool { return ref.outcomes[ref.first].usage.Used == 1 }

func appendDoubles(dst []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		dst = binary.LittleEndian.AppendUint64(dst, math.Float64bits(float64(n)))
	}
	return dst
}

func readDouble(packed string, index int) int64 {
	return clampValue(int64(math.Float64frombits(binary.LittleEndian.Uint64([]byte(packed[index*8:][:8])))))
}

// clampValue limits n, which may come from a corrupt value, so that no sum overflows.
func clampValue(n int64) int64 { return min(max(n, -bucket.Forever), bucket.Forever) }
