package redisstore

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/limiter/storetest"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/redisserver"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func newHourlyCharges(id any, limit int64) []bucket.Charge {
	return []bucket.Charge{storetest.Charge(id, bucket.SlidingWindow(limit, 3600*second))}
}

func mustTake(t *testing.T, s *Store, charges []bucket.Charge) bucket.Result {
	t.Helper()
	result, err := s.Take(context.Background(), charges)
	require.NoError(t, err)
	return result
}

func TestConcurrentCallersGetExactLimit(t *testing.T) {
	t.Parallel()
	s := openStore(t, testenv.StartRedis(t).URL(), longTimeout)
	var group sync.WaitGroup
	var admitted atomic.Int64
	for caller := range 600 {
		group.Go(func() {
			ctx := []context.Context{context.Background(), t.Context()}[caller%2]
			for range 5 {
				result, err := s.Take(ctx, newHourlyCharges(caller%300, 7))
				if err != nil {
					t.Error(err)
				} else if result.Allowed {
					admitted.Add(1)
				}
			}
		})
	}
	group.Wait()
	if admitted.Load() != 300*7 || s.Breaker() != Closed {
		t.Errorf("admitted count = %d, breaker = %s, expected 2100 and a closed breaker", admitted.Load(), s.Breaker())
	}
}

func TestCancelledRequestsDoNotOpenBreaker(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	s := openStore(t, server.URL(), longTimeout)
	resume := server.Freeze()
	for range 2 * FailuresToOpen {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		if _, err := s.Take(ctx, newHourlyCharges("a", 100)); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("error = %v, expected DeadlineExceeded", err)
		}
		cancel()
	}
	resume()
	if !mustTake(t, s, newHourlyCharges("a", 100)).Allowed {
		t.Error("the request was denied, expected Allowed")
	}
}

func TestQueueTimeoutsDoNotOpenBreaker(t *testing.T) {
	t.Parallel()
	s := openStore(t, testenv.StartRedis(t).URL(), 5*time.Millisecond)
	for range maxInFlight {
		s.getNode(noShard).inFlight <- struct{}{}
	}
	for range 2 * FailuresToOpen {
		if _, err := s.Take(context.Background(), newHourlyCharges("a", 100)); !errors.Is(err, ErrTimeout) {
			t.Fatalf("error = %v, expected ErrTimeout", err)
		}
	}
}

func TestTimedOutCommandIsNotSentAgain(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	s := openStore(t, server.URL(), longTimeout)
	mustTake(t, s, newHourlyCharges("a", 100))
	resume := server.Freeze()
	s.timeout = 50 * time.Millisecond
	if _, err := s.Take(context.Background(), newHourlyCharges("a", 100)); !errors.Is(err, ErrTimeout) {
		t.Errorf("error = %v, expected ErrTimeout", err)
	}
	resume()
	s.timeout = longTimeout
	if left := mustTake(t, s, newHourlyCharges("a", 100)).Remaining; left < 97 {
		t.Errorf("Remaining = %d, expected at least 97", left)
	}
}

func TestIdleConnectionThatWasClosedIsNotUsed(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	s := openStore(t, server.URL(), longTimeout)
	mustTake(t, s, newHourlyCharges("a", 5))
	server.Restart()
	mustTake(t, s, newHourlyCharges("a", 5))
}

func TestDocumentedACL(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t, strings.Fields("--user app on >pw ~test:* +evalsha +eval +time +get +mget +exists "+
		"+set +setrange +pttl +pexpire +del +ping +info +select")...)
	s := openStore(t, "redis://app:pw@"+server.Address+"/1", longTimeout)
	for range 2 {
		mustTake(t, s, newHourlyCharges("a", 50))
		mustTake(t, s, append(newHourlyCharges("a", 50), newHourlyCharges("b", 50)...))
	}
	require.NoError(t, s.Reset(t.Context(), newHourlyCharges("a", 50)[0]))
	require.NoError(t, server.Client.Do(t.Context(), "acl", "setuser", "app", "-get").Err())
	if result, err := s.Take(t.Context(), newHourlyCharges("b", 50)); err == nil {
		t.Errorf("a read that the ACL denied produced a decision: %+v", result)
	}
}

func TestFlushedScriptIsReloaded(t *testing.T) {
	t.Parallel()
	s := openStore(t, testenv.StartRedis(t).URL(), longTimeout)
	mustTake(t, s, newHourlyCharges("a", 5))
	require.NoError(t, s.client.ScriptFlush(t.Context()).Err())
	if left := mustTake(t, s, newHourlyCharges("a", 5)).Remaining; left != 3 {
		t.Errorf("Remaining = %d, expected 3", left)
	}
}

func TestReadOnlyServerIsRedialled(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	s := openStore(t, server.URL(), longTimeout)
	host, port, _ := strings.Cut(testenv.StartRedis(t).Address, ":")
	require.NoError(t, s.client.Do(t.Context(), "REPLICAOF", host, port).Err())
	if _, err := s.Take(t.Context(), newHourlyCharges("a", 5)); !redis.IsReadOnlyError(err) {
		t.Errorf("error on the old connection = %v, expected READONLY", err)
	}
	if _, err := s.Take(t.Context(), newHourlyCharges("a", 5)); !errors.Is(err, errReplica) || !errors.Is(s.Ready(t.Context()), errReplica) {
		t.Errorf("error on a new connection = %v, expected errReplica", err)
	}
	require.NoError(t, server.Client.Do(t.Context(), "REPLICAOF", "NO", "ONE").Err())
	mustTake(t, s, newHourlyCharges("a", 5))
}

func TestDenialCacheExpiry(t *testing.T) {
	var d denialCache
	const sent, received = 10 * time.Millisecond, 30 * time.Millisecond
	d.put(1, bucket.Result{RetryAfter: 500 * time.Millisecond}, sent, received)
	d.put(2, bucket.Result{RetryAfter: bucket.Never}, sent, received)
	for _, test := range []struct {
		hash          uint64
		now, expected time.Duration // expected is zero after expiry
	}{
		{1, received + 100*time.Millisecond, 400 * time.Millisecond},
		{1, sent + 500*time.Millisecond, 0},
		{1 + uint64(len(d)), received, 0},
		{2, sent + time.Second - 1, bucket.Never},
		{2, sent + time.Second, 0},
	} {
		if got, _ := d.get(test.hash, test.now); got.RetryAfter != test.expected {
			t.Errorf("%+v: RetryAfter = %s", test, got.RetryAfter)
		}
	}
}

func TestDenialAppliesOnlyToAnEqualRequest(t *testing.T) {
	t.Parallel()
	s := openStore(t, testenv.StartRedis(t).URL(), longTimeout)
	costly := newHourlyCharges("a", 1)
	costly[0].Cost = 2
	for i, step := range []struct {
		charges  []bucket.Charge
		expected bool
	}{{costly, false}, {newHourlyCharges("a", 1), true}, {newHourlyCharges("a", 1), false}, {newHourlyCharges("a", 2), true}, {newHourlyCharges("b", 1), true}} {
		if got := mustTake(t, s, step.charges).Allowed; got != step.expected {
			t.Errorf("step %d: Allowed = %t, expected %t", i, got, step.expected)
		}
	}
	require.NoError(t, s.client.FlushAll(t.Context()).Err())
	testenv.WaitUntil(t, "a reset takes effect", func() bool { return mustTake(t, s, newHourlyCharges("a", 1)).Allowed })
}

func TestStartupChecks(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ args, scheme, user, database, expectedError, expectedLog string }{
		"no eviction":        {args: "--maxmemory 50mb"},
		"no memory limit":    {args: "--maxmemory-policy allkeys-lru"},
		"evicts any key":     {args: "--maxmemory 50mb --maxmemory-policy allkeys-lru", expectedError: "noeviction"},
		"evicts, no CONFIG":  {args: "--maxmemory 50mb --maxmemory-policy volatile-ttl --rename-command CONFIG hidden", expectedError: "noeviction"},
		"INFO is denied":     {args: "--user default on nopass ~* +@all -info", expectedLog: "does not allow INFO"},
		"INFO is renamed":    {args: "--rename-command INFO hidden", expectedLog: "does not allow INFO"},
		"the right password": {args: "--requirepass hunter2", user: ":hunter2@"},
		"the wrong password": {args: "--requirepass other", user: ":hunter2@", expectedError: "rejected the user name or password"},
		"no password":        {args: "--requirepass hunter2", expectedError: "rejected the user name or password"},
		"a cluster's node":   {args: "--cluster-enabled yes --cluster-port " + redisserver.AnyPort, expectedError: "redis+cluster://"},
		"not a cluster":      {scheme: "+cluster", expectedError: "not a node of a cluster"},
		"not a sentinel":     {scheme: "+sentinel", database: "/group", expectedError: "not a Redis Sentinel"},
		"no such database":   {database: "/99", expectedError: "database number"},
	} {
		t.Run(name, func(t *testing.T) {
			var log bytes.Buffer
			url := "redis" + test.scheme + "://" + test.user + testenv.StartRedis(t, strings.Fields(test.args)...).Address + test.database
			s, err := New(t.Context(), Options{URL: url, Timeout: longTimeout, Namespaces: testNamespaces, Log: slog.New(slog.NewTextHandler(&log, nil))})
			if test.expectedError != "" {
				if err == nil || !strings.Contains(err.Error(), test.expectedError) || strings.Contains(err.Error(), "hunter2") {
					t.Fatalf("error = %v, expected %q and no password", err, test.expectedError)
				}
				return
			}
			require.NoError(t, err)
			defer s.Close()
			if !mustTake(t, s, newHourlyCharges("a", 1)).Allowed || !strings.Contains(log.String(), test.expectedLog) {
				t.Errorf("log = %q, expected an allowed request and log text %q", log.String(), test.expectedLog)
			}
		})
	}
}

func TestEvictingServerIsRejectedAfterStartup(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t, "--maxmemory", "50mb", "--maxmemory-policy", "allkeys-lru")
	server.Kill()
	s := openStore(t, server.URL(), longTimeout)
	server.Restart()
	if _, err := s.Take(t.Context(), newHourlyCharges("a", 1)); !errors.Is(err, errEvicts) || !errors.Is(s.Ready(t.Context()), errEvicts) {
		t.Errorf("error = %v, expected errEvicts", err)
	}
}
