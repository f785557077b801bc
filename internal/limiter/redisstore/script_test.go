package redisstore

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/limiter/storetest"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

const (
	second = 1_000_000
	// longTimeout is a timeout that a loaded machine does not reach.
	longTimeout = 30 * time.Second
)

func openStore(t testing.TB, url string, timeout time.Duration) *Store {
	t.Helper()
	s, err := New(t.Context(), Options{URL: url, Timeout: timeout, Namespaces: testNamespaces, Log: slog.New(slog.DiscardHandler), OnBreaker: func(BreakerState) {}})
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

var testNamespaces = []*bucket.Namespace{addressNamespace, dayNamespace}

var fakeClockScript = newScript(strings.Replace(getScriptSource(), "call('TIME')", "{ARGV[#ARGV - 1], ARGV[#ARGV]}", 1))

// takeAt runs the script on one batch of requests, with its clock set to now.
func takeAt(t *testing.T, s *Store, now int64, requests ...[]bucket.Charge) (results []bucket.Result) {
	t.Helper()
	s.script = fakeClockScript
	shard := s.getShard(requests[0][0].Key)
	b := newBatch(batchKey{shard: shard})
	var refs []resultRef
	for _, charges := range requests {
		refs = append(refs, b.add(operation{hash: hashRequest(charges)}, charges))
	}
	b.encodeArgs(now)
	b.args = append(b.args, now/second, now%second)
	s.executeBatches(t.Context(), []*batch{b})
	require.NoError(t, b.err)
	for i, ref := range refs {
		results = append(results, ref.getResult(requests[i], nil))
	}
	return results
}

func TestSuite(t *testing.T) {
	t.Parallel()
	s := openStore(t, testenv.StartRedis(t).URL(), longTimeout)
	storetest.Run(t, func(t *testing.T) storetest.Take {
		require.NoError(t, s.client.FlushAll(t.Context()).Err())
		return func(now int64, charges ...bucket.Charge) bucket.Result { return takeAt(t, s, now, charges)[0] }
	})
}

func TestBatchMatchesSequentialRequests(t *testing.T) {
	t.Parallel()
	s := openStore(t, testenv.StartRedis(t).URL(), longTimeout)
	for seed := range 30 {
		r, model := storetest.NewRandom(seed), storetest.Model{}
		for now, step := int64(storetest.Start), 0; step < 30; step++ {
			now += r.NextDelay(10 * second)
			var requests [][]bucket.Charge
			seen := map[uint64]bool{} // a duplicate request would be merged with its first occurrence
			for range 1 + r.IntN(6) {
				charges := r.Request(seed)
				for copies := 1 + r.IntN(5); copies > 0 && !seen[hashRequest(charges)]; copies-- {
					requests = append(requests, charges)
				}
				seen[hashRequest(charges)] = true
			}
			for i, got := range takeAt(t, s, now, requests...) {
				if expected := model.Take(now, requests[i]...); got != expected {
					t.Fatalf("seed %d, step %d, request %d: got %+v, expected %+v", seed, step, i, got, expected)
				}
			}
		}
	}
}

func formatKeyName(charge bucket.Charge) string { return string(charge.Key.AppendName(nil)) }

// Processes of different versions share one Redis, so these bytes must stay readable by all of them.
func TestStoredFormat(t *testing.T) {
	t.Parallel()
	s := openStore(t, testenv.StartRedis(t).URL(), longTimeout)
	const first, last = storetest.Start, storetest.Start + second
	for rule, expected := range map[bucket.Rule][]byte{
		bucket.TokenBucket(5*bucket.Micro, 1, 10): appendDoubles([]byte("T"), 2_900_000, last),
		bucket.SlidingWindow(5, 60*second):        appendDoubles([]byte("W"), 3, last, 2, -60*second, 0, first, 1),
	} {
		charges := []bucket.Charge{storetest.Charge(rule, rule)}
		takeAt(t, s, first, charges)
		takeAt(t, s, last, charges, charges)
		if got := s.client.Get(t.Context(), formatKeyName(charges[0])).Val(); got != string(expected) {
			t.Errorf("got %x, expected %x", got, expected)
		}
	}
}

func TestWindowStateIsBounded(t *testing.T) {
	t.Parallel()
	s := openStore(t, testenv.StartRedis(t).URL(), longTimeout)
	charge := storetest.Charge("busy", bucket.SlidingWindow(1e9, second))
	for now := int64(storetest.Start); now < storetest.Start+3*second; now += second / 200 {
		takeAt(t, s, now, []bucket.Charge{charge})
	}
	if size := s.client.StrLen(t.Context(), formatKeyName(charge)).Val(); size == 0 || size > 25+33*16 {
		t.Errorf("value size = %d bytes, expected 1 to 553", size)
	}
}

func TestKeysExpireAfterFullRecovery(t *testing.T) {
	t.Parallel()
	s := openStore(t, testenv.StartRedis(t).URL(), longTimeout)
	lifetime := func(charge bucket.Charge) time.Duration {
		return s.client.PExpireTime(t.Context(), formatKeyName(charge)).Val() - storetest.Start*time.Microsecond
	}
	for i, rule := range []bucket.Rule{bucket.TokenBucket(60*bucket.Micro, 1, 1), bucket.SlidingWindow(60, 60*second)} {
		charge := storetest.Charge(i, rule)
		// The last charge is made while the clock has stepped back.
		for _, step := range []struct{ at, fresh time.Duration }{{0, 60}, {5, 65}, {50, 110}, {500, 560}, {400, 560}} {
			takeAt(t, s, storetest.Start+int64(step.at)*second, []bucket.Charge{charge})
			if got, fresh := lifetime(charge), step.fresh*time.Second; got < fresh || got > fresh+time.Minute+time.Millisecond {
				t.Errorf("rule %+v charged at %d s: lifetime = %s, expected %s plus at most a minute", rule, step.at, got, fresh)
			}
		}
	}
	fixed := storetest.Charge("fixed", bucket.TokenBucket(bucket.Micro, 0, 1))
	takeAt(t, s, storetest.Start, []bucket.Charge{fixed})
	if s.client.PTTL(t.Context(), formatKeyName(fixed)).Val() != -1 {
		t.Error("a bucket that never refills has a TTL")
	}
}

func TestUnreadableValueDeniesOnlyItsKey(t *testing.T) {
	t.Parallel()
	s, ctx := openStore(t, testenv.StartRedis(t).URL(), longTimeout), t.Context()
	rules := []bucket.Rule{bucket.TokenBucket(5*bucket.Micro, 1, 60), bucket.SlidingWindow(5, 60*second)}
	for _, rule := range rules {
		for what, write := range map[string]func(bucket.Charge){
			"a hash":          func(c bucket.Charge) { s.client.HSet(ctx, formatKeyName(c), "a", "b") },
			"text":            func(c bucket.Charge) { s.client.Set(ctx, formatKeyName(c), "9000000:1798762744272509", 0) },
			"nothing":         func(c bucket.Charge) { s.client.Set(ctx, formatKeyName(c), "", 0) },
			"a bad bucket":    func(c bucket.Charge) { s.client.Set(ctx, formatKeyName(c), "T"+strings.Repeat("\xff", 24), 0) },
			"a bad window":    func(c bucket.Charge) { s.client.Set(ctx, formatKeyName(c), "W"+strings.Repeat("\xff", 32), 0) },
			"a bad composite": func(c bucket.Charge) { s.client.Set(ctx, formatKeyName(c), "C"+strings.Repeat("\x01", 40), 0) },
		} {
			require.NoError(t, s.client.FlushAll(ctx).Err())
			bad, paired, good := storetest.Charge("bad", rule), storetest.Charge("paired", rule), storetest.Charge("good", rule)
			write(bad)
			before := s.client.Dump(ctx, formatKeyName(bad)).Val()
			got := takeAt(t, s, storetest.Start, []bucket.Charge{bad}, []bucket.Charge{paired, bad}, []bucket.Charge{good}, []bucket.Charge{paired})
			if got[0].Allowed || !got[0].Unreadable || got[0].RetryAfter <= 0 || got[1].Allowed || got[1].Index != 1 ||
				!got[2].Allowed || got[3].Remaining != 4 {
				t.Errorf("%s: unexpected batch results %+v", what, got)
			}
			if alone := takeAt(t, s, storetest.Start, []bucket.Charge{bad})[0]; alone.Allowed || !alone.Unreadable {
				t.Errorf("%s: result of a single request = %+v, expected an Unreadable denial", what, alone)
			}
			if s.client.Dump(ctx, formatKeyName(bad)).Val() != before || s.client.PTTL(ctx, formatKeyName(bad)).Val() == -1 {
				t.Errorf("%s was overwritten, or given no expiry", what)
			}
		}
	}
}
