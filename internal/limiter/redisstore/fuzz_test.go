package redisstore

import (
	"fmt"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/config/redisurl"
	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/limiter/storetest"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

// formatURL formats d, which must not use TLS, as a URL.
func formatURL(d *redisurl.Deployment) string {
	path := "/" + url.PathEscape(d.Group) + fmt.Sprint("/", d.Database)
	if d.Topology == redisurl.FailoverGroup {
		options := url.Values{"sentinel_username": {d.SentinelCredentials.User}, "sentinel_password": {d.SentinelCredentials.Password}}
		path += "?" + strings.ReplaceAll(options.Encode(), "+", "%20")
	}
	return fmt.Sprintf("redis%s://%s@%s%s", d.Topology, url.UserPassword(d.Credentials.User, d.Credentials.Password),
		strings.Join(d.Addresses, ","), strings.ReplaceAll(path, "@", "%40"))
}

func FuzzURLRoundTrip(f *testing.F) {
	for _, seed := range []string{
		"redis://cache", " valkeys://app:p%2F@ss:@[::1]:7/3/\n", "redis+cluster://:pw@a,b_1:7001, 10.0.0.3/0",
		"rediss+sentinel://a,b:1/main?skip_verify=true", "redis+sentinel://a/m/2?sentinel_password=+1", "redis://u:1?x@a",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if unescaped, _ := url.PathUnescape(text); strings.Contains(text+unescaped, "_file") {
			t.Skip("it would read a file")
		}
		d, err := redisurl.Parse(text)
		if err != nil {
			return
		}
		d.TLS = nil
		if again, err := redisurl.Parse(formatURL(d)); err != nil || !reflect.DeepEqual(again, d) {
			t.Errorf("round trip of %+v through URL %q returned %+v, %v", d, formatURL(d), again, err)
		}
	})
}

func FuzzPasswordIsReadExactlyAndNeverQuoted(f *testing.F) {
	for _, seed := range []string{"", "p/ss", "a@b:c", "100%", "a+b c", "?x=1#", "1/2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		password := "hunter2" + text + "hunter2"
		if d, err := redisurl.Parse("redis://" + url.UserPassword("app", password).String() + "@cache"); err != nil || d.Credentials != (redisurl.Credentials{User: "app", Password: password}) {
			t.Errorf("Parse with an encoded password = %+v, %v, expected the same credentials", d, err)
		}
		switch d, err := redisurl.Parse("redis://app:" + password + "@cache"); {
		case err != nil && strings.Contains(err.Error(), "hunter2"):
			t.Errorf("the error contains the password: %v", err)
		case err == nil && !reflect.DeepEqual(d.Addresses, []string{"cache:6379"}):
			t.Errorf("part of it became the host: %+v", d)
		}
	})
}

func FuzzGetInfoField(f *testing.F) {
	f.Add("# Memory\r\nmaxmemory_policy:noeviction\r\ntotal_maxmemory:5", "0")
	f.Fuzz(func(t *testing.T, before, value string) {
		if strings.Contains("\n"+before, "\nmaxmemory:") || strings.Contains(value, "\n") {
			t.Skip("the field is not written once")
		}
		if got := getInfoField(before+"\r\nmaxmemory:"+value+"\r\nrole:master\r\n", "maxmemory"); got != strings.TrimSpace(value) {
			t.Errorf("getInfoField = %q, expected %q", got, strings.TrimSpace(value))
		}
	})
}

var fuzzedRules = []bucket.Rule{bucket.TokenBucket(5*bucket.Micro, 1, 60), bucket.SlidingWindow(5, 60*second)}

func assertPlausible(t *testing.T, result bucket.Result) {
	t.Helper()
	if result.Remaining < 0 || result.Remaining > result.Limit || result.RetryAfter < 0 || result.Reset < 0 {
		t.Errorf("result %+v has a field out of range", result)
	}
}

func FuzzDecodeReply(f *testing.F) {
	f.Add(int64(bucket.Micro), appendDoubles(nil, 1, 1, 0, 0))
	f.Add(int64(0), appendDoubles(nil, 0, bucket.Unreadable, 0, second))
	f.Add(int64(5*bucket.Micro), appendDoubles(nil, 0, 5, -second, 59*second))
	f.Add(int64(-7), []byte("OK"))
	f.Add(int64(1), appendDoubles(nil, 9, -1<<62, 1<<62, -1))
	f.Fuzz(func(t *testing.T, used int64, packed []byte) {
		for _, reply := range []any{[]any{used, string(packed)}, []any{string(packed), used}, []any{used, nil}, used, nil} {
			b, charges := newBatch(batchKey{}), []bucket.Charge{storetest.Charge("a", fuzzedRules[0]), storetest.Charge("b", fuzzedRules[1])}
			first, last := b.add(operation{}, charges), b.add(operation{}, charges)
			if b.decodeReply(reply) == nil {
				assertPlausible(t, first.getResult(charges, nil))
				assertPlausible(t, last.getResult(charges, nil))
			}
			b.releaseBatch()
		}
	})
}

func FuzzCorruptValueAffectsOnlyItsKey(f *testing.F) {
	const now = storetest.Start
	f.Add(appendDoubles([]byte("T"), 2*bucket.Micro, now-second))
	f.Add(appendDoubles([]byte("W"), 5, now-second, 2, now-61*second, 1, now-30*second, 2))
	f.Add(appendDoubles([]byte("W"), 1, now-second, 1, now-61*second, 900))
	f.Add(appendDoubles([]byte("W"), 9, 1<<53-1, -1, 1<<62, 9))
	f.Add(appendDoubles([]byte("W"), 9, now-second, 9, -3600*second, 0))
	f.Add(appendDoubles(append(appendDoubles([]byte("C"), now+second), 17, 0, 'T'), bucket.Micro, now))
	f.Add([]byte("9000000:1798762744272509"))
	s := openStore(f, testenv.StartRedis(f).URL(), longTimeout)
	f.Fuzz(func(t *testing.T, stored []byte) {
		for _, rule := range fuzzedRules {
			corrupt, neighbour := storetest.Charge("corrupt", rule), storetest.Charge("neighbour", rule)
			require.NoError(t, s.client.Del(t.Context(), formatKeyName(neighbour)).Err())
			require.NoError(t, s.client.Set(t.Context(), formatKeyName(corrupt), stored, 0).Err())
			got := takeAt(t, s, now, []bucket.Charge{corrupt}, []bucket.Charge{neighbour})
			assertPlausible(t, got[0])
			if expected := (storetest.Model{}).Take(now, neighbour); got[1] != expected {
				t.Errorf("its neighbour got %+v, expected %+v", got[1], expected)
			}
			// A denial may add an inherited window state to the stored value, but modifies no existing state.
			after := s.client.Get(t.Context(), formatKeyName(corrupt)).Val()
			if got[0].Unreadable && after != string(stored) || !got[0].Allowed && !strings.HasPrefix(string(stored), "C") && !strings.Contains(after, string(stored)) {
				t.Errorf("a denial changed the value from %x to %x", stored, after)
			}
		}
	})
}
