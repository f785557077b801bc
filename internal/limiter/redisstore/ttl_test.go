package redisstore

import (
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/limiter/storetest"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func TestDenialExtendsTTLAfterRateIsLowered(t *testing.T) {
	t.Parallel()
	s := openStore(t, testenv.StartRedis(t).URL(), longTimeout)
	oldCharge := storetest.Charge("client", bucket.TokenBucket(bucket.Micro, 1, 1))
	newCharge := storetest.Charge("client", bucket.TokenBucket(bucket.Micro, 1, 3600))
	takeAt(t, s, storetest.Start, []bucket.Charge{oldCharge})
	if takeAt(t, s, storetest.Start+second, []bucket.Charge{newCharge})[0].Allowed {
		t.Fatal("the lowered rate allowed a second request")
	}
	if ttl := s.client.PTTL(t.Context(), formatKeyName(newCharge)).Val(); ttl < 59*time.Minute {
		t.Errorf("TTL = %s, expected the hour in which the bucket refills", ttl)
	}
}

func TestDenialSucceedsWithoutTTLPermissions(t *testing.T) {
	t.Parallel()
	for _, permission := range []string{"-pttl", "-pexpire"} {
		s := openStore(t, testenv.StartRedis(t).URL(), longTimeout)
		takeAt(t, s, storetest.Start, []bucket.Charge{storetest.Charge("client", bucket.TokenBucket(bucket.Micro, 1, 1))})
		require.NoError(t, s.client.Do(t.Context(), "acl", "setuser", "default", permission).Err())
		charge := storetest.Charge("client", bucket.TokenBucket(bucket.Micro, 1, 3600))
		if result := takeAt(t, s, storetest.Start+second, []bucket.Charge{charge})[0]; result.Allowed || result.RetryAfter <= 0 {
			t.Errorf("%s: result = %+v, expected a denial", permission, result)
		}
	}
}
