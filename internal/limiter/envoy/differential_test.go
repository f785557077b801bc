package envoy

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	servicev3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/sentinel/sentinel/internal/config/envoyservice"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/envoypeer"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

const (
	// peerVariable names a binary of envoyproxy/ratelimit.
	peerVariable = "TEST_ENVOY_RATELIMIT"
	// configsVariable names a directory of further configuration files, each of which is compared alone.
	configsVariable = "TEST_ENVOY_CONFIGS"
)

// peerSettings are equivalent settings of the two services.
type peerSettings struct {
	cfg envoyservice.Config
	env []string
}

func TestSameResponsesAsPeer(t *testing.T) {
	if os.Getenv(peerVariable) == "" {
		t.Skipf("%s does not name a binary of envoyproxy/ratelimit", peerVariable)
	}
	withHeaders := peerSettings{
		envoyservice.Config{ResponseHeaders: true, RequestHeaders: true, PerUnitHeaders: true},
		[]string{"LIMIT_RESPONSE_HEADERS_ENABLED=true", "LIMIT_REQUEST_HEADERS_ENABLED=true", "LIMIT_PER_UNIT_HEADERS_ENABLED=true"},
	}
	for seed, settings := range []peerSettings{
		{},
		withHeaders,
		{envoyservice.Config{DynamicMetadata: true}, []string{"RESPONSE_DYNAMIC_METADATA=true"}},
		{
			envoyservice.Config{QuotaMode: true, DynamicMetadata: true, ResponseHeaders: true},
			[]string{"QUOTA_MODE=true", "RESPONSE_DYNAMIC_METADATA=true", "LIMIT_RESPONSE_HEADERS_ENABLED=true"},
		},
		{
			envoyservice.Config{ShadowMode: true, CalendarMonths: true, ResponseHeaders: true, HeaderNames: envoyservice.HeaderNames{Reset: "X-Reset"}},
			[]string{"SHADOW_MODE=true", "USE_CALENDAR_MONTH_RATE_LIMIT=true", "LIMIT_RESPONSE_HEADERS_ENABLED=true", "LIMIT_RESET_HEADER=X-Reset"},
		},
	} {
		t.Run(fmt.Sprintf("seed %d", seed), func(t *testing.T) {
			g, files := newGenerator(seed), map[string]string{}
			for i := range 40 {
				text, err := json.Marshal(map[string]any{"domain": fmt.Sprint("domain", i), "descriptors": g.generateItems(3)})
				require.NoError(t, err)
				files[fmt.Sprintf("%d.yaml", i)] = string(text)
			}
			compareWithPeer(t, settings, files, g, 2000)
		})
	}
	files := map[string]string{"shop.yaml": shopFile}
	if directory := os.Getenv(configsVariable); directory != "" {
		paths, err := listFiles(directory, nil)
		require.NoError(t, err)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			files[filepath.Base(path)] = string(text)
		}
	}
	for name, text := range files {
		t.Run(name, func(t *testing.T) {
			compareWithPeer(t, withHeaders, map[string]string{name: text}, newGenerator(0), 300)
		})
	}
}

// compareWithPeer sends requestCount random requests to both services. Either both must reject files, or
// every response must be equal.
func compareWithPeer(t *testing.T, settings peerSettings, files map[string]string, g generator, requestCount int) {
	redis, cfg := testenv.StartRedis(t), newConfig(t, settings.cfg, files)
	peer := openClient(t, testenv.StartListeningServer(t, func(address string) *exec.Cmd {
		command := envoypeer.NewCommand(os.Getenv(peerVariable), cfg.ConfigDirectory, address, redis.Address)
		command.Env = append(command.Env, settings.env...)
		return command
	}))
	rules, err := LoadRules(cfg)
	if _, peerErr := peer.ShouldRateLimit(t.Context(), newRequest("undefined", "key=value")); (err == nil) != (peerErr == nil) {
		t.Fatalf("loading: got %v, and the peer %v", err, peerErr)
	}
	if err != nil {
		t.Logf("both services reject the files: %v", err)
		return
	}
	client, domains := startServer(t, cfg, openStore(t, redis.URL())).client, slices.Sorted(maps.Keys(rules.domains))
	var comparedCount, deniedCount int
	for comparedCount < requestCount {
		// Responses are comparable only within one second, so each series begins with no counters.
		second, domain := time.Now().Unix(), pickItem(g, domains...)
		require.NoError(t, redis.Client.FlushAll(t.Context()).Err())
		for range 40 {
			request := g.generateRequest(domain, rules.domains[domain])
			actual, expected := callService(t, client, request), callService(t, peer, request)
			if time.Now().Unix() != second {
				break
			}
			if !proto.Equal(actual, expected) {
				t.Fatalf("request:  %v\ngot:      %v\nexpected: %v", request, actual, expected)
			}
			comparedCount++
			if slices.ContainsFunc(actual.GetStatuses(), func(s *descriptorStatus) bool { return s.GetCode() == codeOverLimit }) {
				deniedCount++
			}
		}
	}
	t.Logf("%d equal responses, %d with a descriptor over its limit", comparedCount, deniedCount)
}

// callService returns the response to request, without the whitespace that protobuf's text format
// varies between binaries.
func callService(t *testing.T, client servicev3.RateLimitServiceClient, request *rateLimitRequest) *rateLimitResponse {
	response, err := client.ShouldRateLimit(t.Context(), request)
	require.NoError(t, err)
	for _, d := range response.GetDynamicMetadata().GetFields()["descriptors"].GetListValue().GetValues() {
		if fields := d.GetStructValue().GetFields(); fields["limit"] != nil {
			fields["limit"] = structpb.NewStringValue(strings.Join(strings.Fields(fields["limit"].GetStringValue()), " "))
		}
	}
	return response
}

// generator makes random configurations and requests. Its values contain no underscore, with which the
// peer confuses distinct descriptors.
type generator struct{ *rand.Rand }

func newGenerator(seed int) generator { return generator{rand.New(rand.NewPCG(uint64(seed), 1))} }

func pickItem[T any](g generator, items ...T) T { return items[g.IntN(len(items))] }

func (g generator) generateItems(depth int) (items []map[string]any) {
	isUsed := map[entry]bool{}
	for range 1 + g.IntN(4) {
		e := entry{pickItem(g, "user", "path", backendKey, modelKey), pickItem(g, "", "", "a", "ab", "a*", "*b", "a*b*a", "*")}
		if isUsed[e] {
			continue
		}
		isUsed[e] = true
		item := map[string]any{
			"key": e.key, "value": e.value, "shadow_mode": g.IntN(6) == 0, "quota_mode": g.IntN(4) == 0,
			"share_threshold": strings.Contains(e.value, "*") && g.IntN(2) == 0,
			"metadata":        map[string]any{pickItem(g, "tier", "route"): pickItem[any](g, 1, true, "text", []any{"a", 2.5})},
		}
		if g.IntN(5) > 0 {
			item["rate_limit"] = g.generateLimit()
		}
		if depth > 1 && g.IntN(3) == 0 {
			item["descriptors"] = g.generateItems(depth - 1)
		}
		items = append(items, item)
	}
	return items
}

func (g generator) generateLimit() map[string]any {
	limit := map[string]any{"name": pickItem(g, "", "first", "second")}
	if g.IntN(8) == 0 {
		limit["unlimited"] = true
	} else {
		limit["unit"] = pickItem(g, "second", "MINUTE", "Hour", "day", "week", "month", "year")
		limit["requests_per_unit"] = pickItem[int64](g, 0, 1, 2, 3, 5, 10, 30, 1<<32-1)
	}
	if replaced := pickItem(g, "first", "second"); replaced != limit["name"] && g.IntN(4) == 0 {
		limit["replaces"] = []any{map[string]any{"name": replaced}}
	}
	return limit
}

func (g generator) generateRequest(domain string, root *node) *rateLimitRequest {
	request := &rateLimitRequest{Domain: domain, HitsAddend: pickItem[uint32](g, 0, 0, 0, 1, 2, 7)}
	if g.IntN(40) == 0 {
		request.Domain = "undefined"
	}
	for range 1 + g.IntN(4) {
		request.Descriptors = append(request.Descriptors, g.generateDescriptor(root))
	}
	return request
}

func (g generator) generateDescriptor(root *node) *descriptor {
	d := &descriptor{IsNegativeHits: g.IntN(12) == 0}
	for n := root; len(n.children) > 0 && (n == root || g.IntN(4) > 0); {
		n = n.children[pickItem(g, slices.SortedFunc(maps.Keys(n.children), func(a, b entry) int {
			return strings.Compare(a.key+"="+a.value, b.key+"="+b.value)
		})...)]
		value := strings.ReplaceAll(n.value, "*", pickItem(g, "", "b", "x", "*"))
		if n.value == "" || g.IntN(8) == 0 {
			value = pickItem(g, "", "a", "x")
		}
		d.Entries = append(d.Entries, &descriptorEntry{Key: n.key, Value: value})
	}
	if g.IntN(20) == 0 {
		d.Entries = append(d.Entries, &descriptorEntry{Key: "extra", Value: "a"})
	}
	// The peer merges the counters of two units whose windows begin together, so an override keeps the unit.
	unit, limit := typev3.RateLimitUnit_MINUTE, uint64(5)
	if r := root.findRule(d.Entries); r != nil && r.limit != nil {
		unit, limit = typev3.RateLimitUnit(r.limit.GetUnit()), uint64(r.limit.GetRequestsPerUnit())
	}
	if g.IntN(4) == 0 {
		d.HitsAddend = wrapperspb.UInt64(pickItem(g, 0, 1, 3, limit/2, limit))
	}
	if g.IntN(10) == 0 {
		d.Limit = &commonv3.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: pickItem[uint32](g, 0, 2, 20), Unit: unit}
	}
	return d
}
