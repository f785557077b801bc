package limiter

import (
	"encoding/base64"
	"errors"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/limiter/memstore"
)

func TestOneCostForDefaultEstimatesIsAmbiguous(t *testing.T) {
	l := startMeteredLimiter(t, ratelimits.MemoryURL)
	reservation := l.mustReserve(l.newCheck("requests", 1), l.newCheck("tokens", 1), l.newCheck("jobs", 1)).Reservation
	if _, err := l.Settle(t.Context(), reservation, Settlement{Cost: new(int64(120))}); err == nil || !strings.Contains(err.Error(), "any of requests, tokens, which") {
		t.Errorf("Settle error = %v, expected it to name both policies", err)
	}
	l.assertSettled(reservation, Settlement{Cost: new(int64(120)), Costs: map[string]int64{"requests": 1}}, true)
	l.assertSettled(l.mustReserve(l.newCheck("requests", 1), l.newCheck("tokens", 1)).Reservation, Settlement{Cost: new(int64(0))}, true)
	l.assertSettled(l.mustReserve(l.newCheck("tokens", 1), l.newCheck("jobs", 1)).Reservation, Settlement{Cost: new(int64(30))}, true)
	l.assertUsed(map[string]int64{"requests": 1, "tokens": 150, "jobs": 0})
}

func FuzzInventedReservationIsNotSettled(f *testing.F) {
	zone, err := bucket.LoadZone("Asia/Tokyo")
	if err != nil {
		f.Fatal(err)
	}
	for _, rule := range []bucket.Rule{bucket.TokenBucket(bucket.Micro, 1, 1), bucket.Concurrency(2, bucket.Minute), bucket.Quota(5, bucket.Month, zone)} {
		seed := token{checks: []reservedCheck{{"api", 3, true}}}
		seed.groups[enforcedGroup] = reservedGroup{bucket.Reservation{Holds: []bucket.Hold{{Location: "name", Rule: rule, Estimate: 3}}}, []checkSet{1}}
		text, _ := seed.encodeText()
		data, _ := base64.RawURLEncoding.DecodeString(text)
		f.Add(data, int64(7))
	}
	store := memstore.New()
	f.Fuzz(func(t *testing.T, data []byte, cost int64) {
		parsed, err := parseToken(base64.RawURLEncoding.EncodeToString(data))
		if errors.Is(err, ErrInvalidReservation) || parsed.applySettlement(Settlement{Cost: &cost}) != nil {
			return
		}
		for _, group := range parsed.groups {
			for _, hold := range group.Holds {
				// The Redis store computes both before it knows whether a record exists.
				if refund, excess := hold.ComputeCorrection(); min(refund, excess) < 0 || max(refund, excess) > bucket.Forever {
					t.Errorf("the refund and excess of %+v are %d and %d, expected 0 to 2^52", hold, refund, excess)
				}
				if hold.Rule.Kind == bucket.KindQuota && !hold.Rule.HasFixedPeriods() && hold.Rule.FindPeriodEnd(1e15) <= 1e15 {
					t.Errorf("the period of %+v ends before the current time", hold.Rule)
				}
			}
			if isSettled, err := store.Settle(t.Context(), &group.Reservation); isSettled || err != nil {
				t.Errorf("Settle = %t, %v; expected false", isSettled, err)
			}
		}
	})
}
