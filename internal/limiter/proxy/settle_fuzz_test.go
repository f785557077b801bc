package proxy

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

// FuzzParseSettleBody checks that an accepted body has the values that encoding/json gives it.
func FuzzParseSettleBody(f *testing.F) {
	for _, seed := range []string{`{"reservation":"a","cost":1.2e2}`, `{"reservation":"\u0061","cost":null,"costs":{"a":0,"b":1e15}}`, `{"reservation":"a","cost":-0}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body string) {
		reservation, settlement, err := parseSettleBody([]byte(body))
		if err != nil {
			return
		}
		var expected struct {
			Reservation string
			Cost        *float64
			Costs       map[string]float64
		}
		require.NoError(t, json.Unmarshal([]byte(strings.TrimPrefix(body, "\uFEFF")), &expected))
		isSameCost := func(cost int64, expected float64) bool {
			return float64(cost) == expected && cost >= 0 && cost <= limiter.MaxSettledCost
		}
		if reservation != expected.Reservation || !maps.EqualFunc(settlement.Costs, expected.Costs, isSameCost) ||
			(settlement.Cost == nil) != (expected.Cost == nil) || expected.Cost != nil && !isSameCost(*settlement.Cost, *expected.Cost) {
			t.Errorf("got %q and %+v, expected %+v", reservation, settlement, expected)
		}
	})
}
