package redisstore

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"time"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

// action is what a step of the script does. The script has the same numbers.
type action byte

const (
	// Actions on a bucket.
	stepTest    action = iota // counts the callers that fit
	stepCommit                // charges the callers that fit
	stepAdjust                // adds signed units unconditionally
	stepCorrect               // adds signed units for a hold; a refund requires a refundable hold
	stepRestore               // charges a refundable hold's lease again

	stepCheckClock // fails the call unless units is within maxClockError of the server's time

	// Actions on a reservation's record, or on a bucket's generation key.
	stepHold          // adds the charge just committed to the new record; units is the lifetime
	stepSave          // writes the new record; units is the lifetime
	stepSettle        // reads and deletes a record of units holds
	stepStartRenewal  // reads a record of units holds
	stepLoad          // selects the hold at index units, and tests whether it is refundable
	stepRenewHold     // adds the selected hold to the new record; units is the lifetime
	stepFinishRenewal // is stepSave with a reply
)

// step is an action on each of the script's KEYS from index firstKey to index lastKey.
type step struct {
	stepParams
	firstKey, lastKey int
}

type stepParams struct {
	action     action
	ruleOffset int
	units      int64
	callers    int
}

// maxClockError is how far the server's clock may be from the time that a batch was encoded for.
const maxClockError = 5 * time.Minute

// encoder contains the arguments of a script call, and buffers that are reused across batches.
type encoder struct {
	keys map[bucketID]int
	// keysByName is keyed by the hash of a name. It is used only if the batch has a reservation, which
	// knows only names.
	keysByName map[uint64]int
	nameSeed   maphash.Seed
	keyCount   int

	rules                   []encodedRule
	steps                   []step
	names, ruleArg, stepArg []byte
	args                    []any
	storeTime               int64 // the estimated time of the server
	hasCalendar             bool
}

// bucketID identifies the Redis key of a charge.
type bucketID struct {
	bucket.Key
	period int64 // of a quota, or 0
}

type encodedRule struct {
	bucket.Rule
	offset int
}

// encodeArgs builds b.args, except for the command name and the script. storeTime is the estimated Unix
// time of the server, in microseconds.
func (b *batch) encodeArgs(storeTime int64) {
	clear(b.keys)
	clear(b.keysByName)
	b.args = append(b.args[:0], nil, nil, nil)
	b.rules, b.steps, b.names, b.ruleArg = b.rules[:0], b.steps[:0], b.names[:0], b.ruleArg[:0]
	b.keyCount, b.storeTime, b.hasCalendar = 0, storeTime, false
	b.addStep(stepCheckClock, 0, 0, storeTime, 0)
	for _, r := range b.requests {
		switch r.verb {
		case verbTake, verbReserve:
			b.addTakeSteps(r)
		case verbAdjust:
			for _, c := range b.getCharges(r) {
				b.addStep(stepAdjust, b.internBucket(&c), b.internRule(&c.Rule), c.Rule.SignedUnits(c.Cost), 1)
			}
		case verbSettle:
			b.addSettlementSteps(r.reservation)
		case verbRenew:
			b.addRenewalSteps(r.reservation)
		}
	}
	steps := b.steps
	if !b.hasCalendar {
		steps = steps[1:] // omits stepCheckClock
	}
	b.stepArg = appendSteps(b.stepArg[:0], steps)
	b.args[2] = b.keyCount
	b.args = append(b.args, b.ruleArg, b.stepArg)
}

// getKeyNames returns the KEYS of an encoded batch.
func (b *batch) getKeyNames() []any { return b.args[3 : 3+b.keyCount] }

func (b *batch) addTakeSteps(r request) {
	charges, callers := b.getCharges(r), r.callers
	if b.dryRun {
		callers = 0
	}
	addCharge := func(action action, i int) {
		var keyIndex int
		if r.verb == verbReserve {
			keyIndex = b.internHold(&r.reservation.Holds[i], "") // which saves hashing the identity again
		} else {
			keyIndex = b.internBucket(&charges[i])
		}
		b.addStep(action, keyIndex, b.internRule(&charges[i].Rule), charges[i].Rule.Units(charges[i].Cost), callers)
		callers = 0
	}
	for i := 1; i < len(charges); i++ {
		addCharge(stepTest, i)
	}
	for i := range charges {
		addCharge(stepCommit, i)
		if r.verb == verbReserve {
			b.addHoldSteps(&r.reservation.Holds[i], r.reservation.Lifetime)
		}
	}
	if r.verb == verbReserve {
		b.addStep(stepSave, b.internRecord(r.reservation), 0, r.reservation.Lifetime, 0)
	}
}

// addHoldSteps adds the steps that follow the commit of the estimate of hold.
func (b *batch) addHoldSteps(hold *bucket.Hold, lifetime int64) {
	b.addStep(stepHold, b.internHold(hold, generationSuffix), 0, lifetime, 0)
	if hold.ProvisionalCost > 0 {
		b.addStep(stepCorrect, b.internHold(hold, ""), b.internRule(new(hold.BuildProvisionalRule())), hold.Rule.SignedUnits(hold.ProvisionalCost), 0)
	}
}

func (b *batch) addSettlementSteps(reservation *bucket.Reservation) {
	b.addStep(stepSettle, b.internRecord(reservation), 0, int64(len(reservation.Holds)), 1)
	for i := range reservation.Holds {
		hold := &reservation.Holds[i]
		refund, excess := hold.ComputeCorrection()
		if refund > 0 {
			b.addStep(stepLoad, b.internHold(hold, generationSuffix), b.internRule(&hold.Rule), int64(i), 0)
			b.addStep(stepCorrect, b.internHold(hold, ""), b.internRule(&hold.Rule), -refund, 0)
		}
		if excess > 0 {
			b.addStep(stepCorrect, b.internHold(hold, ""), b.internRule(&hold.Rule), excess, 0)
		}
	}
}

func (b *batch) addRenewalSteps(reservation *bucket.Reservation) {
	record := b.internRecord(reservation)
	b.addStep(stepStartRenewal, record, 0, int64(len(reservation.Holds)), 1)
	for i := range reservation.Holds {
		hold := &reservation.Holds[i]
		generation, rule := b.internHold(hold, generationSuffix), b.internRule(&hold.Rule)
		b.addStep(stepLoad, generation, rule, int64(i), 0)
		if hold.Rule.Kind == bucket.KindConcurrency {
			b.addStep(stepCorrect, b.internHold(hold, ""), rule, -hold.Estimate, 0)
			b.addStep(stepRestore, b.internHold(hold, ""), rule, hold.Estimate, 0)
		}
		b.addStep(stepRenewHold, generation, rule, reservation.Lifetime, 0)
	}
	b.addStep(stepFinishRenewal, record, 0, reservation.Lifetime, 0)
}

// addStep adds a step to b.steps. If it differs from the previous step only in having the next key, it
// extends that step, so that the script decodes both at once. A ruleOffset of 0 means that the step has
// no rule.
func (b *batch) addStep(action action, keyIndex, ruleOffset int, units int64, callers int) {
	params := stepParams{action, ruleOffset, units, callers}
	if last := len(b.steps) - 1; last >= 0 && b.steps[last].stepParams == params && b.steps[last].lastKey+1 == keyIndex {
		b.steps[last].lastKey = keyIndex
		return
	}
	b.steps = append(b.steps, step{params, keyIndex, keyIndex})
}

// appendSteps appends steps to dst in the format of ARGV[2].
func appendSteps(dst []byte, steps []step) []byte {
	for _, s := range steps {
		dst = binary.LittleEndian.AppendUint16(dst, uint16(s.firstKey))
		dst = binary.LittleEndian.AppendUint16(dst, uint16(s.lastKey))
		dst = binary.LittleEndian.AppendUint16(dst, uint16(s.ruleOffset))
		dst = appendDoubles(dst, s.units)
		dst = append(binary.LittleEndian.AppendUint16(dst, uint16(s.callers)), byte(s.action))
	}
	return dst
}

// internBucket returns the index in the script's KEYS of the bucket of c, adding it if it is new.
func (b *batch) internBucket(c *bucket.Charge) int {
	id := bucketID{Key: c.Key}
	if c.Rule.Kind == bucket.KindQuota {
		id.period = c.Rule.Window
	}
	index, seen := b.keys[id]
	if !seen {
		index = b.internName(appendBucketName(b.names, c, getHashTag(b.shard)))
		b.keys[id] = index
	}
	return index
}

// internHold is [batch.internBucket] for the name of the bucket of hold, followed by suffix.
func (b *batch) internHold(hold *bucket.Hold, suffix string) int {
	names := append(append(b.names, getLocationName(hold.Location)...), suffix...)
	return b.internName(insertHashTag(names, len(b.names), getHashTag(b.shard)))
}

func (b *batch) internRecord(reservation *bucket.Reservation) int {
	return b.internName(insertHashTag(appendRecordName(b.names, reservation.ID), len(b.names), getHashTag(b.shard)))
}

// internName returns the index in the script's KEYS of the name by which names extends b.names.
func (b *batch) internName(names []byte) int {
	name := names[len(b.names):]
	if b.hasReservation {
		hash := maphash.Bytes(b.nameSeed, name)
		if index, seen := b.keysByName[hash]; seen && bytes.Equal(b.getKeyNames()[index-1].([]byte), name) {
			return index
		}
		b.keysByName[hash] = b.keyCount + 1
	}
	b.names, b.args = names, append(b.args, name)
	b.keyCount++
	return b.keyCount
}

// internRule returns the offset of rule in ARGV[1], adding it if it is new.
func (b *batch) internRule(rule *bucket.Rule) int {
	for i := range b.rules {
		if b.rules[i].Rule == *rule {
			return b.rules[i].offset
		}
	}
	offset, expiry := len(b.ruleArg)+1, rule.Expiry
	if expiry >= bucket.Forever {
		expiry = 0
	}
	b.rules = append(b.rules, encodedRule{*rule, offset})
	b.ruleArg = append(appendDoubles(b.ruleArg, rule.Capacity, rule.Tokens, rule.Seconds, rule.Window, expiry), byte(rule.Kind))
	if rule.Kind == bucket.KindQuota {
		b.addPeriodEnds(rule)
	}
	return offset
}

// addPeriodEnds appends to ARGV[1] the ends of three periods of rule, which include each period within
// maxClockError of b.storeTime, or zeros if the script can compute them.
func (b *batch) addPeriodEnds(rule *bucket.Rule) {
	if rule.HasFixedPeriods() {
		b.ruleArg = appendDoubles(b.ruleArg, 0, 0, 0)
		return
	}
	b.hasCalendar = true
	end := b.storeTime - maxClockError.Microseconds()
	for range 3 {
		end = rule.FindPeriodEnd(end)
		b.ruleArg = appendDoubles(b.ruleArg, end)
	}
}
