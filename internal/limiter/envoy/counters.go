package envoy

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/limiter/memstore"
)

var (
	counterNamespace = bucket.NewNamespace(bucket.Descriptor, "sentinel:envoy:", "", "")
	// overflowNamespace has one counter for each rule, which new descriptors share while the memory store
	// is full. An error instead would let a client disable every limit by inventing values.
	overflowNamespace = bucket.NewNamespace(bucket.Process, "sentinel:envoy:", "", ":overflow")
)

// counterBatch is the checks of one store call, whose counters are distinct, and the charge of each.
type counterBatch struct {
	checks  []*check
	charges []bucket.Charge
}

// updateCounters applies the hits of each check to its counter, whether or not any is over its limit. A
// counter that occurs several times is updated in the order of the checks.
func (s *Service) updateCounters(ctx context.Context, domain string, checks []check) error {
	batches := make([]counterBatch, 0, 1)
	occurrenceCounts := map[string]int{}
	for i := range checks {
		c := &checks[i]
		if !c.needsCounter() {
			continue
		}
		charge := s.newCharge(c, counterNamespace, c.appendCounterID(make([]byte, 0, 256), domain))
		batchIndex := occurrenceCounts[charge.Key.ID]
		occurrenceCounts[charge.Key.ID]++
		if batchIndex == len(batches) {
			batches = append(batches, counterBatch{})
		}
		batch := &batches[batchIndex]
		batch.checks, batch.charges = append(batch.checks, c), append(batch.charges, charge)
	}
	for _, batch := range batches {
		err := s.applyBatch(ctx, batch)
		if errors.Is(err, memstore.ErrFull) {
			err = s.applyWithOverflow(ctx, domain, batch)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// newCharge returns the charge of c to the counter that id and the rule's window identify. Its quota is
// the maximum, because a store carries usage above a quota into the next period.
func (s *Service) newCharge(c *check, namespace *bucket.Namespace, id []byte) bucket.Charge {
	charge := bucket.Charge{
		Key:  bucket.Key{Namespace: namespace, ID: string(binary.BigEndian.AppendUint32(id, uint32(c.rule.window)))},
		Rule: bucket.FixedQuota(bucket.MaxCapacity, int64(c.rule.window)*bucket.Micro),
		Cost: c.hits,
	}
	if s.options.Config.CalendarMonths && c.rule.window == monthWindow {
		charge.Rule = bucket.Quota(bucket.MaxCapacity, bucket.Month, time.UTC)
	}
	if c.isRefund() {
		charge.Cost = -c.hits
	}
	return charge
}

func (s *Service) applyBatch(ctx context.Context, batch counterBatch) error {
	usages := make([]bucket.Usage, len(batch.charges))
	if _, err := s.options.Store.Evaluate(ctx, bucket.ModeAdjust, batch.charges, usages); err != nil {
		return err
	}
	for i, c := range batch.checks {
		c.count, c.timeUntilReset = usages[i].Used, time.Duration(usages[i].Wait)*time.Microsecond
		if c.count == bucket.Unreadable { // as for a policy, a corrupt value denies until it expires
			c.count = maxHits
		}
	}
	return nil
}

// applyWithOverflow applies each charge of batch to its own counter if the memory store has capacity for
// it, and otherwise to the overflow counter of its rule.
func (s *Service) applyWithOverflow(ctx context.Context, domain string, batch counterBatch) error {
	s.overflowLog.Do(func() {
		s.options.Log.Warn("new descriptors share one counter for each rule", "service", "envoy", "error", memstore.ErrFull)
	})
	for i, c := range batch.checks {
		single := counterBatch{batch.checks[i : i+1], batch.charges[i : i+1]}
		err := s.applyBatch(ctx, single)
		if errors.Is(err, memstore.ErrFull) {
			single.charges[0] = s.newCharge(c, overflowNamespace, appendText(appendText(nil, domain), c.rule.label))
			err = s.applyBatch(ctx, single)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
