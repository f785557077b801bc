package redisstore

import (
	"testing"
	"testing/synctest"
	"time"
)

// The clock of a synctest bubble is simulated, so each delay is exact.
func TestPipelineIsDelayedOnlyWhileNodeIsSaturated(t *testing.T) {
	t.Parallel()
	const eventTime = maxBatchDelay / 4
	congested := []time.Duration{100 * time.Microsecond, time.Millisecond}
	distant := []time.Duration{12 * time.Millisecond, 10 * time.Millisecond, 15 * time.Millisecond}
	charges := newHourlyCharges("a", 100)
	join := func(n *node) *pipeline {
		p, _, _ := n.joinPipeline(batchKey{}, operation{verb: verbAdjust}, charges, false)
		return p
	}
	completePipeline := func(n *node) {
		p := newPipeline()
		p.add(batchKey{}, operation{}, charges)
		p.receivedAt = time.Millisecond
		n.finishPipeline(p)
	}
	fillPipeline := func(n *node) {
		for range maxCharges - 1 {
			join(n)
		}
	}
	for name, test := range map[string]struct {
		roundTrips    []time.Duration
		inFlightCount int
		event         func(*node) // called at eventTime
		expectedDelay time.Duration
	}{
		"no round trip yet":            {nil, saturatingPipelines, nil, 0},
		"distant node":                 {distant, maxInFlight - 1, nil, 0},
		"too few in flight":            {congested, saturatingPipelines - 1, nil, 0},
		"no pipeline completes":        {congested, saturatingPipelines, nil, maxBatchDelay},
		"a pipeline completes":         {congested, saturatingPipelines, completePipeline, eventTime},
		"saturated after a completion": {congested, saturatingPipelines + 1, completePipeline, maxBatchDelay},
		"the pipeline fills":           {congested, saturatingPipelines, fillPipeline, eventTime},
	} {
		synctest.Test(t, func(t *testing.T) {
			n := new(Store).newNode("primary")
			for _, roundTrip := range test.roundTrips {
				n.roundTrips.add(roundTrip)
			}
			for range test.inFlightCount {
				n.inFlight <- struct{}{}
			}
			p, startedAt := join(n), time.Now()
			if test.event != nil {
				time.AfterFunc(eventTime, func() { test.event(n) })
			}
			n.delayWhileSaturated(p, maxBatchDelay)
			if delay := time.Since(startedAt); delay != test.expectedDelay {
				t.Errorf("%s: delay = %v, expected %v", name, delay, test.expectedDelay)
			}
		})
	}
}
