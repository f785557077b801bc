package redisstore

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/redisserver"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func waitForReplica(t *testing.T, g *redisserver.Group) {
	testenv.WaitUntil(t, "the replica has every charge", func() bool {
		offset := func(s *redisserver.Server) string {
			return getInfoField(s.Client.Info(t.Context()).Val(), "master_repl_offset")
		}
		return offset(g.Primary) == offset(g.Replica)
	})
}

func TestFailover(t *testing.T) {
	t.Parallel()
	g := testenv.StartRedisGroup(t, "--requirepass", "hunter2")
	url := strings.Replace(g.URL(), "//", "//:hunter2@", 1) + "/2?sentinel_password=sentinel-hunter2"
	for bad, expected := range map[string]error{
		strings.Replace(url, "sentinel-", "", 1):                errSentinelAuth,
		strings.Replace(url, redisserver.GroupName, "other", 1): errNoSuchGroup,
		"redis://:sentinel-hunter2@" + g.Sentinels[0].Address:   errIsSentinel,
	} {
		if err := getStartupError(t, bad); !errors.Is(err, expected) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: error = %v, expected %v", bad, err, expected)
		}
	}
	assertLostReplyIsChargedOnce(t, url, newHourlyCharges("lost reply", 20)[0])
	t.Run("the suite", func(t *testing.T) { runSuite(t, url) })

	s, charges := openStore(t, url, longTimeout), newHourlyCharges("a", 5)
	mustTake(t, s, charges)
	waitForReplica(t, g)
	require.NoError(t, g.FailOver())
	testenv.WaitUntil(t, "the replica serves", func() bool { return canServe(s, charges) })
	assertRemaining(t, s, charges[0], 3)
	require.NoError(t, s.Ready(t.Context()))
}

func TestPlannedFailoverIsFollowed(t *testing.T) {
	t.Parallel()
	g := testenv.StartRedisGroup(t)
	s, charges := openStore(t, g.URL(), longTimeout), newHourlyCharges("a", 5)
	mustTake(t, s, charges)
	waitForReplica(t, g)
	require.NoError(t, g.SwitchOver())
	testenv.WaitUntil(t, "the client switches while the old primary is still running", func() bool {
		return s.Ready(t.Context()) == nil && *s.primaryAddress.Load() == g.Primary.Address
	})
	for _, sentinel := range g.Sentinels {
		sentinel.Kill()
	}
	s.closeConnections(redisserver.GroupName) // a new connection must not need a sentinel
	if left := mustTake(t, s, charges).Remaining; left != 3 {
		t.Errorf("Remaining = %d, expected 3", left)
	}
}

func TestSentinelsDownAtStart(t *testing.T) {
	t.Parallel()
	g := testenv.StartRedisGroup(t)
	for _, sentinel := range g.Sentinels {
		sentinel.Kill()
	}
	s := openStore(t, g.URL(), longTimeout)
	if _, err := s.Take(t.Context(), newHourlyCharges("a", 5)); err == nil || s.Ready(t.Context()) == nil {
		t.Errorf("got %v, or it is ready", err)
	}
	require.NoError(t, g.Sentinels[2].Restart())
	testenv.WaitUntil(t, "one sentinel is enough", func() bool { return canServe(s, newHourlyCharges("a", 5)) })
}

func TestDocumentedSentinelACL(t *testing.T) {
	t.Parallel()
	g := testenv.StartRedisGroup(t)
	for _, sentinel := range g.Sentinels {
		require.NoError(t, sentinel.Client.ACLSetUser(t.Context(), "app", strings.Fields(
			"on >pw +info +subscribe +ping allchannels +sentinel|get-master-addr-by-name +sentinel|sentinels")...).Err())
	}
	s := openStore(t, g.URL()+"?sentinel_username=app&sentinel_password=pw", longTimeout)
	require.NoError(t, s.Ready(t.Context()))
	waitForSubscribedSentinel(t, g)
}

// waitForSubscribedSentinel returns the sentinel whose failover announcements a store receives.
func waitForSubscribedSentinel(t *testing.T, g *redisserver.Group) (subscribed *redisserver.Server) {
	testenv.WaitUntil(t, "the client subscribes to a sentinel", func() bool {
		for _, sentinel := range g.Sentinels {
			if strings.Contains(sentinel.Client.ClientList(t.Context()).Val(), " sub=2 ") {
				subscribed = sentinel
			}
		}
		return subscribed != nil
	})
	return subscribed
}

func TestFailoverWithUnresponsiveSentinel(t *testing.T) {
	t.Parallel()
	g := testenv.StartRedisGroup(t)
	s, charges := openStore(t, g.URL(), 500*time.Millisecond), newHourlyCharges("a", 1000)
	subscribed := waitForSubscribedSentinel(t, g)
	testenv.FreezeRedis(t, subscribed)
	g.Sentinels = slices.DeleteFunc(g.Sentinels, func(sentinel *redisserver.Server) bool { return sentinel == subscribed })
	t.Cleanup(subscribed.Kill)
	require.NoError(t, g.SwitchOver())
	g.Replica.Kill() // the old primary
	testenv.WaitUntil(t, "the new primary serves", func() bool { return canServe(s, charges) })
}
