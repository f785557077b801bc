package redisstore

import (
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/limiter/storetest"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func assertRemainingAfterCharge(t *testing.T, s *Store, now int64, rule bucket.Rule, expected int64) {
	t.Helper()
	got := takeAt(t, s, now, []bucket.Charge{storetest.Charge("tenant", rule)})[0]
	if !got.Allowed || got.Remaining != expected {
		t.Errorf("rule %+v: got %+v, expected an admission with %d remaining", rule, got, expected)
	}
}

// The values are in the encoding of the first release, whose windows have no length slot.
func TestFirstReleaseValuesKeepTheirBalance(t *testing.T) {
	t.Parallel()
	s := openStore(t, testenv.StartRedis(t).URL(), longTimeout)
	const now = storetest.Start
	tokens, window := bucket.TokenBucket(10*bucket.Micro, 1, 86_400), bucket.SlidingWindow(10, 3600*second)
	for _, test := range []struct {
		value       []byte
		rule, other bucket.Rule
	}{
		{appendDoubles([]byte("T"), 3*bucket.Micro, now), tokens, window},
		{appendDoubles([]byte("W"), 3, now, 3), window, tokens},
		{appendDoubles([]byte("W"), 7, now-second, 2, now-3600*second, 4, now-2*second, 1), window, tokens},
	} {
		for _, otherRuleFirst := range []bool{false, true} {
			require.NoError(t, s.client.Set(t.Context(), formatKeyName(storetest.Charge("tenant", test.rule)), test.value, time.Hour).Err())
			if otherRuleFirst {
				assertRemainingAfterCharge(t, s, now, test.other, 9)
			}
			assertRemainingAfterCharge(t, s, now, test.rule, 6)
			assertRemainingAfterCharge(t, s, now, test.rule, 5)
		}
	}
}

func TestNewWindowLengthInheritsUsage(t *testing.T) {
	t.Parallel()
	s := openStore(t, testenv.StartRedis(t).URL(), longTimeout)
	const now = storetest.Start
	minute, hour := bucket.SlidingWindow(10, 60*second), bucket.SlidingWindow(10, 3600*second)
	key := formatKeyName(storetest.Charge("tenant", hour))
	assertRemainingAfterCharge(t, s, now, minute, 9)
	assertRemainingAfterCharge(t, s, now+second, hour, 8)
	assertRemainingAfterCharge(t, s, now+2*second, minute, 8)
	if expiry := s.client.PExpireTime(t.Context(), key).Val().Microseconds(); expiry < now+3601*second || expiry > now+3602*second {
		t.Errorf("the key expires at %d, expected one hour after %d", expiry, now+second)
	}
	assertRemainingAfterCharge(t, s, now+120*second, hour, 7)
	if value := s.client.Get(t.Context(), key).Val(); value[0] != 'W' {
		t.Errorf("the value is %x, expected a plain window after the other state expired", value)
	}
}
