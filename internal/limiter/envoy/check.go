package envoy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
)

const (
	// maxDescriptors limits the counters that one request changes.
	maxDescriptors = 256
	// maxHits is the value at which a hits_addend saturates. It exceeds every limit.
	maxHits = 1 << 33
)

// check is the evaluation of one descriptor of a request.
type check struct {
	descriptor *descriptor
	rule       *rule // nil if no rule applies
	hits       int64 // the absolute value
	// count is the value of the counter after hits were applied.
	count          int64
	timeUntilReset time.Duration

	status descriptorStatus
	reset  durationpb.Duration // the storage of status.DurationUntilReset
}

// matchRequest returns a check for each descriptor of request. The error, which contains no text from
// the request, means that the request is invalid.
func (r *Rules) matchRequest(request *rateLimitRequest) ([]check, error) {
	descriptors := request.GetDescriptors()
	switch {
	case request.GetDomain() == "":
		return nil, errors.New("domain must not be empty")
	case len(descriptors) == 0 || len(descriptors) > maxDescriptors:
		return nil, fmt.Errorf("expected from 1 to %d descriptors, got %d", maxDescriptors, len(descriptors))
	}
	checks := make([]check, len(descriptors))
	domain := r.domains[request.GetDomain()]
	for i, d := range descriptors {
		c := &checks[i]
		c.descriptor, c.hits = d, int64(max(1, request.GetHitsAddend()))
		if addend := d.GetHitsAddend(); addend != nil {
			c.hits = int64(min(addend.GetValue(), maxHits))
		}
		if domain == nil {
			continue
		}
		c.rule = domain.findRule(d.GetEntries())
		if d.GetLimit() != nil {
			if err := c.applyOverride(); err != nil {
				return nil, fmt.Errorf("descriptors[%d].limit: %w", i, err)
			}
		}
	}
	dropReplacedRules(checks)
	return checks, nil
}

// applyOverride replaces c.rule with the limit in c.descriptor. Only quota_mode is inherited.
func (c *check) applyOverride() error {
	override := c.descriptor.GetLimit()
	unit := timeUnit(override.GetUnit()) // the two enumerations have the same numbers
	length := getWindow(unit) * window(max(1, override.GetUnitMultiplier().GetValue()))
	switch {
	case length == 0:
		return fmt.Errorf("unit %d is not a time unit", unit)
	case length > maxWindowSeconds:
		return errors.New("unit multiplied by unit_multiplier exceeds one year")
	}
	c.rule = &rule{
		limit:  &rateLimit{RequestsPerUnit: override.GetRequestsPerUnit(), Unit: unit, UnitMultiplier: override.GetUnitMultiplier()},
		window: length, label: overrideLabel, isQuota: c.rule != nil && c.rule.isQuota,
	}
	return nil
}

// dropReplacedRules removes each limit that any rule of checks replaces, even a rule that is itself
// replaced.
func dropReplacedRules(checks []check) {
	replacedNames := map[string]bool{}
	for i := range checks {
		if r := checks[i].rule; r != nil {
			for _, name := range r.replaces {
				replacedNames[name] = true
			}
		}
	}
	for i := range checks {
		if c := &checks[i]; c.hasLimit() && replacedNames[c.rule.limit.GetName()] {
			c.rule = nil
		}
	}
}

func (c *check) hasLimit() bool { return c.rule != nil && c.rule.limit != nil }

func (c *check) isRefund() bool { return c.descriptor.GetIsNegativeHits() }

// needsCounter reports whether the status of c depends on a counter. A limit of 0 denies every request.
func (c *check) needsCounter() bool {
	return c.hasLimit() && (c.rule.limit.GetRequestsPerUnit() > 0 || c.isRefund())
}

// exceedsLimit reports whether c, which must have a limit, is over it, regardless of shadow mode.
func (c *check) exceedsLimit() bool {
	limit := int64(c.rule.limit.GetRequestsPerUnit())
	return !c.isRefund() && (limit == 0 || c.count > limit)
}

func (c *check) isDenied() bool { return c.status.GetCode() == codeOverLimit }

// appendCounterID appends the identity of the counter of c in domain. Each text has a length prefix, so
// distinct descriptors have distinct identities.
func (c *check) appendCounterID(id []byte, domain string) []byte {
	id = appendText(id, domain)
	for i, e := range c.descriptor.GetEntries() {
		value := e.GetValue()
		if c.rule.path != nil && c.rule.path[i].sharesCounter {
			value = c.rule.path[i].value
		}
		id = appendText(appendText(id, e.GetKey()), value)
	}
	return id
}

func appendText(id []byte, text string) []byte {
	return append(binary.AppendUvarint(id, uint64(len(text))), text...)
}

// setStatus sets c.status from c.count, and c.timeUntilReset rounded up to seconds.
func (c *check) setStatus() {
	c.status.Code = codeOK
	switch {
	case c.rule == nil:
	case c.rule.limit == nil:
		c.status.LimitRemaining = math.MaxUint32
	default:
		c.reset.Seconds = int64((c.timeUntilReset + time.Second - 1) / time.Second)
		c.status.CurrentLimit, c.status.DurationUntilReset = c.rule.limit, &c.reset
		c.status.LimitRemaining = uint32(max(0, int64(c.rule.limit.GetRequestsPerUnit())-c.count))
		if c.exceedsLimit() && !c.rule.isShadow {
			c.status.Code = codeOverLimit
		}
	}
}
