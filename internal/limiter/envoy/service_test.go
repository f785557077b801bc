package envoy

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/sentinel/sentinel/internal/config/envoyservice"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/limiter/memstore"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

// shopFile uses long windows, so that none ends during a test.
const shopFile = `
domain: shop
descriptors:
  - key: user
    rate_limit: {name: standard, unit: year, requests_per_unit: 2}
    descriptors:
      - key: action
        rate_limit: {unit: year, requests_per_unit: 3}
  - {key: user, value: staff, rate_limit: {unlimited: yes}}
  - {key: user, value: banned, rate_limit: {unit: year, requests_per_unit: 0}}
  - {key: user, value: exempt}
  - {key: region, rate_limit: {unit: MONTH, requests_per_unit: 10}}
  - {key: path, value: "/files/*", share_threshold: true, rate_limit: {unit: year, requests_per_unit: 5}}
  - {key: path, value: "/*/items/*", value_to_metric: true, rate_limit: {unit: year, requests_per_unit: 7}}
  - {key: trial, shadow_mode: true, rate_limit: {unit: year, requests_per_unit: 1}}
  - {key: contract, rate_limit: {unit: year, requests_per_unit: 100, replaces: [{name: standard}]}}
  - {key: flag, value: True, rate_limit: {unit: year, requests_per_unit: 4}}
  - {key: flag, value: 007, rate_limit: {unit: year, requests_per_unit: 6}}
  - key: backend_name
    quota_mode: true
    metadata: {routing: {weight: 2}}
    rate_limit: {unit: year, requests_per_unit: 1}
`

func startShop(t *testing.T, cfg envoyservice.Config, store limiter.Store) fixture {
	return startServer(t, newConfig(t, cfg, map[string]string{"shop.yaml": shopFile}), store)
}

// formatResponse returns the overall code and each status's remaining count and limit. An exclamation
// mark follows a status that is over its limit.
func formatResponse(response *rateLimitResponse) string {
	text := response.GetOverallCode().String()
	for _, s := range response.GetStatuses() {
		text += fmt.Sprint(" ", s.GetLimitRemaining())
		if s.GetCurrentLimit() != nil {
			text += fmt.Sprint("/", s.GetCurrentLimit().GetRequestsPerUnit())
		}
		if s.GetCode() == codeOverLimit {
			text += "!"
		}
	}
	return text
}

func (f fixture) assertResponse(t *testing.T, request *rateLimitRequest, expected string) {
	t.Helper()
	assert.Equal(t, request.String(), formatResponse(callService(t, f.client, request)), expected)
}

func newShopRequest(descriptorTexts ...string) *rateLimitRequest {
	return newRequest("shop", descriptorTexts...)
}

// withHits sets the hits of the first descriptor of request. Negative hits are a refund.
func withHits(request *rateLimitRequest, hits int64) *rateLimitRequest {
	request.Descriptors[0].HitsAddend, request.Descriptors[0].IsNegativeHits = wrapperspb.UInt64(uint64(max(hits, -hits))), hits < 0
	return request
}

func withOverride(request *rateLimitRequest, limit uint32, unit typev3.RateLimitUnit, multiplier uint32) *rateLimitRequest {
	request.Descriptors[0].Limit = &commonv3.RateLimitDescriptor_RateLimitOverride{
		RequestsPerUnit: limit, Unit: unit, UnitMultiplier: wrapperspb.UInt32(multiplier),
	}
	return request
}

func TestDecisions(t *testing.T) {
	for name, getURL := range map[string]func(*testing.T) string{
		"memory":  func(*testing.T) string { return ratelimits.MemoryURL },
		"redis":   func(t *testing.T) string { return testenv.StartRedis(t).URL() },
		"cluster": func(t *testing.T) string { return testenv.StartRedisCluster(t).URL() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startShop(t, envoyservice.Config{}, openStore(t, getURL(t)))
			f.checkSequence(t)
			f.checkConcurrentCalls(t)
		})
	}
}

func (f fixture) checkSequence(t *testing.T) {
	withRequestHits := newShopRequest("region=west", "region=east")
	withRequestHits.HitsAddend = 4
	for _, step := range []struct {
		request  *rateLimitRequest
		expected string
	}{
		// Every descriptor counts, even in a denied request.
		{newShopRequest("user=ann", "region=north"), "OK 1/2 9/10"},
		{newShopRequest("user=ann", "region=north"), "OK 0/2 8/10"},
		{newShopRequest("user=ann", "region=north"), "OVER_LIMIT 0/2! 7/10"},
		{withHits(newShopRequest("user=ann"), 0), "OVER_LIMIT 0/2!"},
		{withHits(newShopRequest("user=ann"), -2), "OK 1/2"},
		{withHits(newShopRequest("user=ann"), -9), "OK 2/2"},
		{newShopRequest("user=ann", "user=ann", "user=ann"), "OVER_LIMIT 1/2 0/2 0/2!"},
		{withHits(withRequestHits, 9), "OK 1/10 6/10"},
		{withHits(newShopRequest("region=east"), math.MaxInt64), "OVER_LIMIT 0/10!"},

		// A descriptor must match at its full depth, and an exact value hides the default's children.
		{newShopRequest("user=bob,action=buy", "user=bob,action=buy,extra=1", "user=staff,action=buy"), "OK 2/3 0 0"},
		{newShopRequest("user=staff", "user=exempt", "unknown=1"), "OK 4294967295 0 0"},
		{withHits(newShopRequest("user=banned"), 0), "OVER_LIMIT 0/0!"},
		{newShopRequest("flag=True", "flag=true", "flag=007", "flag=7"), "OK 3/4 0 5/6 0"},
		{newShopRequest("path=/files/a", "path=/files/items/b", "path=/v1/items/", "path=/v2/items/", "path=/items/"), "OK 4/5 3/5 6/7 6/7 0"},
		{newShopRequest("trial=a", "trial=a"), "OK 0/1 0/1"},
		{newShopRequest("user=ann", "contract=a"), "OK 0 99/100"},
		{newShopRequest("user=a_action_b,action=c", "user=a,action=b_action_c", "user=a\x06action\x01b", "user=a,action=b"), "OK 2/3 2/3 1/2 2/3"},

		// An override shares the counter of a configured limit with the same window.
		{withOverride(newShopRequest("user=ann"), 10, typev3.RateLimitUnit_YEAR, 1), "OK 6/10"},
		{withOverride(newShopRequest("user=ann"), 10, typev3.RateLimitUnit_DAY, 200), "OK 9/10"},
		{withOverride(newShopRequest("unknown=1"), 10, typev3.RateLimitUnit_YEAR, 1), "OK 9/10"},
		{withOverride(newRequest("undefined", "user=ann"), 10, typev3.RateLimitUnit_YEAR, 1), "OK 0"},

		// In quota mode, one backend with capacity allows the request.
		{newShopRequest("backend_name=a"), "OK 0/1"},
		{newShopRequest("backend_name=a", "backend_name=b"), "OK 0/1! 0/1"},
		{newShopRequest("backend_name=a", "backend_name=b", "region=south"), "OVER_LIMIT 0/1! 0/1! 9/10"},
	} {
		f.assertResponse(t, step.request, step.expected)
	}
}

func (f fixture) checkConcurrentCalls(t *testing.T) {
	var allowedCount atomic.Int64
	var group sync.WaitGroup
	for range 300 {
		group.Go(func() {
			response, err := f.client.ShouldRateLimit(t.Context(), newShopRequest("contract=concurrent"))
			assert.Equal(t, "error", err, nil)
			if response.GetOverallCode() == codeOK {
				allowedCount.Add(1)
			}
		})
	}
	group.Wait()
	assert.Equal(t, "allowed calls", allowedCount.Load(), 100)
}

func formatHeaderValues(headers []*headerValue) (text string) {
	for _, header := range headers {
		text += header.GetKey() + "=" + header.GetValue() + " "
	}
	return text
}

func TestHeadersAndMetadata(t *testing.T) {
	cfg := envoyservice.Config{ResponseHeaders: true, RequestHeaders: true, PerUnitHeaders: true, DynamicMetadata: true, ShadowMode: true}
	f := startShop(t, cfg, memstore.New())
	response := callService(t, f.client, withHits(newShopRequest("region=a", "user=ann", "backend_name=b", "user=staff"), 11))
	assert.Equal(t, "statuses", formatResponse(response), "OK 0/10! 1/2 0/1 4294967295")
	expected := fmt.Sprintf("RateLimit-Limit=10 RateLimit-Remaining=0 RateLimit-Reset=%d ", response.GetStatuses()[0].GetDurationUntilReset().GetSeconds())
	assert.Equal(t, "request headers", formatHeaderValues(response.GetRequestHeadersToAdd()), expected)
	assert.Equal(t, "response headers", formatHeaderValues(response.GetResponseHeadersToAdd()),
		"RateLimit-Limit-Months=10 RateLimit-Remaining-Months=0 RateLimit-Limit-Years=1 RateLimit-Remaining-Years=0 "+expected)
	assert.Equal(t, "metadata", fmt.Sprint(response.GetDynamicMetadata().AsMap()),
		"map[descriptors:[map[entries:[region=a] hitsAddend:11] map[entries:[user=ann]] map[entries:[backend_name=b]] map[entries:[user=staff]]] "+
			"domain:shop metadata:map[routing:map[weight:2]] passedBackends:[map[backend_name:b model_name_override:]]]")
}

func TestWindowEnds(t *testing.T) {
	now := time.Date(2028, time.February, 28, 13, 45, 10, 5e8, time.UTC)
	for unit, expected := range map[string]string{
		"second": "2028-02-28 13:45:11", "minute": "2028-02-28 13:46:00", "hour": "2028-02-28 14:00:00", "day": "2028-02-29 00:00:00",
		"week": "2028-03-02 00:00:00", "month": "2028-03-27 00:00:00", "year": "2028-12-17 00:00:00",
	} {
		assert.Equal(t, unit, getWindow(parseUnit(unit)).findEnd(now, false).UTC().Format(time.DateTime), expected)
	}
	assert.Equal(t, "calendar month", monthWindow.findEnd(now, true).Format(time.DateTime), "2028-03-01 00:00:00")

	for _, calendarMonths := range []bool{false, true} {
		f := startShop(t, envoyservice.Config{CalendarMonths: calendarMonths}, memstore.New())
		before := time.Now()
		response := callService(t, f.client, newShopRequest("region=a"))
		reset, end := response.GetStatuses()[0].GetDurationUntilReset().GetSeconds(), monthWindow.findEnd(before, calendarMonths).Unix()
		if reset > end-before.Unix() || reset < end-time.Now().Unix() {
			t.Errorf("calendar_months %t: the reset is in %d s, expected %d s", calendarMonths, reset, end-before.Unix())
		}
	}
}

func TestInvalidRequests(t *testing.T) {
	f := startShop(t, envoyservice.Config{}, memstore.New())
	for name, test := range map[string]struct {
		request  *rateLimitRequest
		expected codes.Code
	}{
		"no domain":            {newRequest("", "user=secret"), codes.InvalidArgument},
		"no descriptors":       {newShopRequest(), codes.InvalidArgument},
		"too many descriptors": {newShopRequest(slices.Repeat([]string{"user=secret"}, maxDescriptors+1)...), codes.InvalidArgument},
		"no unit":              {withOverride(newShopRequest("user=secret"), 1, typev3.RateLimitUnit_UNKNOWN, 1), codes.InvalidArgument},
		"window too long":      {withOverride(newShopRequest("user=secret"), 1, typev3.RateLimitUnit_YEAR, math.MaxUint32), codes.InvalidArgument},
		"too large":            {newShopRequest("user=secret" + strings.Repeat("x", maxRequestBytes)), codes.ResourceExhausted},
	} {
		_, err := f.client.ShouldRateLimit(t.Context(), test.request)
		if status.Code(err) != test.expected || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, expected %v without the value", name, err, test.expected)
		}
	}
	f.assertResponse(t, newShopRequest("user=secret"), "OK 1/2")
}

func TestLargestRequestOnRedis(t *testing.T) {
	f, texts := startShop(t, envoyservice.Config{}, openStore(t, testenv.StartRedis(t).URL())), make([]string, maxDescriptors)
	for i := range texts {
		texts[i] = fmt.Sprint("user=", i)
	}
	f.assertResponse(t, newShopRequest(texts...), "OK"+strings.Repeat(" 1/2", maxDescriptors))
}

func TestSetRulesKeepsCounts(t *testing.T) {
	f := startShop(t, envoyservice.Config{}, memstore.New())
	f.assertResponse(t, newShopRequest("contract=a"), "OK 99/100")
	rules, err := LoadRules(newConfig(t, envoyservice.Config{}, map[string]string{"shop.yaml": strings.Replace(shopFile, ": 100", ": 50", 1)}))
	require.NoError(t, err)
	f.service.SetRules(rules)
	f.assertResponse(t, newShopRequest("contract=a"), "OK 48/50")
}

// fullStore is a memory store that has no capacity for a descriptor whose value contains "new".
type fullStore struct{ *memstore.Store }

func (s fullStore) Evaluate(ctx context.Context, mode bucket.Mode, charges []bucket.Charge, usages []bucket.Usage) (bool, error) {
	if slices.ContainsFunc(charges, func(c bucket.Charge) bool { return strings.Contains(c.Key.ID, "new") }) {
		return false, memstore.ErrFull
	}
	return s.Store.Evaluate(ctx, mode, charges, usages)
}

func TestFullStoreStillLimits(t *testing.T) {
	f := startShop(t, envoyservice.Config{}, fullStore{memstore.New()})
	f.assertResponse(t, newShopRequest("user=ann", "user=new1", "region=new1"), "OK 1/2 1/2 9/10")
	f.assertResponse(t, newShopRequest("user=ann", "user=new2", "user=new3"), "OVER_LIMIT 0/2 0/2 0/2!")
}

func TestDetailedLabelsAreBounded(t *testing.T) {
	f := startShop(t, envoyservice.Config{}, memstore.New())
	selectLabel := func(text string) string {
		checks, err := f.service.rules.Load().matchRequest(newShopRequest(text))
		require.NoError(t, err)
		return f.service.metrics.selectLabel("shop", &checks[0])
	}
	assert.Equal(t, "default label", selectLabel("user=ann,action=buy"), "user.action")
	assert.Equal(t, "long value", selectLabel("path=/v1/items/"+strings.Repeat("x", maxDetailedLabelBytes)), "path_/*/items/*")
	for i := range maxDetailedLabels {
		assert.Equal(t, "detailed label", selectLabel(fmt.Sprint("path=/v1/items/", i)), fmt.Sprint("path_/v1/items/", i))
	}
	assert.Equal(t, "new value at the bound", selectLabel("path=/v1/items/x"), "path_/*/items/*")
	assert.Equal(t, "known value at the bound", selectLabel("path=/v1/items/0"), "path_/v1/items/0")
}
