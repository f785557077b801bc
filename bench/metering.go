package main

import (
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/ratelimit"
)

const meteringConfig = `
app: {redis_url: %q, redis_timeout_ms: 5000, jwt_algorithm_allowlist: [HS256]}
policies:
  bucket: &bucket {endpoint_id: bucket, algorithm: token_bucket, rate: 1000000000/day, fail_mode: fail_closed,
    fallback_rate_per_process_micro: 1, policy_version: 1}
  metered: {<<: *bucket, endpoint_id: metered}
  keyed: {<<: *bucket, endpoint_id: keyed, identity: api_key}
  quota: {endpoint_id: quota, algorithm: quota, limit: 1000000000000, period: month, fail_mode: fail_closed,
    fallback_rate_per_process_micro: 1, policy_version: 1}
proxy:
  listen: %s
  upstream: http://%s
  routes:`

const httpRoutes = `
    - {match: /bucket, endpoint_id: bucket}
    - {match: /quota, endpoint_id: quota}
    - {match: /keyed, endpoint_id: keyed}
    - {match: /usage, endpoint_id: metered, cost: 5, cost_from: llm_usage, max_cost: 100}
`

const (
	libraryCallers = 64
	libraryTenants = 10_000
	// usageText is the upstream's response to /usage.
	usageText = `{"ok":true,"usage":{"total_tokens":3}}`
)

// The features that the metering suite compares. The first is the baseline.
const (
	bucketFeature = iota
	quotaFeature
	reservationFeature
	apiKeyFeature
	featureCount
)

// featureCalls has one operation for each feature, or nil if an interface lacks the feature.
type featureCalls [featureCount]func(caller int) error

var (
	featureNames   = [featureCount]string{"Token bucket", "Quota", "Reserve and settle", "API key"}
	featureTargets = [featureCount]float64{quotaFeature: 0.9, reservationFeature: 0.45}
)

func runMeteringSuite(b *bench) error {
	printTable("Metering: the token bucket in thousand operations per second, and each feature's rate as a ratio to it",
		append([]string{"Interface"}, featureNames[:]...)...)
	return runOnBothStores(func(store benchStore) error {
		if err := b.measureLibraryFeatures("Library, "+store.name, store.url); err != nil {
			return err
		}
		err := runWithProxy("ok", meteringConfig+httpRoutes, store.url, func(servers proxyServers) error { return b.measureHTTPFeatures(store.name, servers) })
		if err != nil {
			return err
		}
		return b.measureGRPCFeatures(store)
	})
}

func (b *bench) measureFeatures(row string, callerCount int, calls featureCalls) error {
	if !b.isRowSelected(row) {
		return nil
	}
	var candidates []candidate
	for feature, call := range calls {
		if call != nil {
			candidates = append(candidates, candidate{featureNames[feature], call})
		}
	}
	rates, err := b.compareRates(callerCount, candidates...)
	if err != nil {
		return fmt.Errorf("%s: %w", row, err)
	}
	cells := []string{row, formatThousands(rates[0])}
	for feature := quotaFeature; feature < featureCount; feature++ {
		cell := ""
		if index := slices.IndexFunc(candidates, func(c candidate) bool { return c.name == featureNames[feature] }); index >= 0 {
			cell = formatRatio(rates[index], rates[0], featureTargets[feature])
		}
		cells = append(cells, cell)
	}
	printRow(cells...)
	return nil
}

func (b *bench) measureLibraryFeatures(row, storeURL string) error {
	cfg := ratelimit.NewConfig(map[string]ratelimit.Policy{
		"bucket": {Rate: strconv.Itoa(highLimit) + "/day"},
		"quota":  {Limit: highLimit, Period: "month"},
	})
	cfg.App.RedisURL, cfg.App.RedisTimeoutMS = ratelimit.Secret(storeURL), 5000
	guard, err := ratelimit.New(b.ctx, cfg, ratelimit.WithLogger(slog.New(slog.DiscardHandler)), ratelimit.WithRegisterer(prometheus.NewRegistry()))
	if err != nil {
		return err
	}
	defer guard.Close()
	keys, bucketIDs := newTenants(libraryTenants), []string{"bucket"}
	newCall := func(limit limitFunc) func(int) error { return limit.newCandidate("", keys, true).call }
	return b.measureFeatures(row, libraryCallers, featureCalls{
		bucketFeature: newCall(func(tenant string) (bool, error) { return checkDecision(guard.Allow(b.ctx, "bucket", tenant)) }),
		quotaFeature:  newCall(func(tenant string) (bool, error) { return checkDecision(guard.Allow(b.ctx, "quota", tenant)) }),
		reservationFeature: newCall(func(tenant string) (bool, error) {
			reservation, err := guard.Reserve(b.ctx, ratelimit.Request{EndpointIDs: bucketIDs, Tenant: tenant, Cost: 5})
			if allowed, err := checkDecision(reservation.Decision, err); !allowed {
				return false, err
			}
			return guard.Settle(b.ctx, reservation.ID, 3)
		}),
	})
}

func (b *bench) measureHTTPFeatures(store string, servers proxyServers) error {
	var pool callerPool
	defer pool.closeAll()
	sentinel, proxy, getAPIKey := servers.sentinel, servers.proxy, pool.createAPIKeys(servers.sentinel)
	if pool.err != nil {
		return pool.err
	}
	newGet := func(address, path string, getToken func(int) string) func(int) error {
		return pool.dialCallers(address, frontendJob{"GET " + path, "", http.StatusOK, ""}, getToken).sendRequest
	}
	dialCheckAPI := func(path, endpointID string) callerGroup {
		job := frontendJob{"POST " + path, `{"endpoint_id":"` + endpointID + `","tenant":"TENANT","cost":5}`, http.StatusOK, `"allowed":true`}
		return pool.dialCallers(sentinel, job, func(int) string { return serviceToken })
	}
	rows := []struct {
		name  string
		calls featureCalls
	}{
		{"Check API", featureCalls{
			dialCheckAPI("/v1/check", "bucket").sendRequest, dialCheckAPI("/v1/check", "quota").sendRequest, dialCheckAPI("/v1/reserve", "bucket").reserveAndSettle,
		}},
		{"Reverse proxy", featureCalls{
			newGet(proxy, "/bucket", signCallerJWT), newGet(proxy, "/quota", signCallerJWT), newGet(proxy, "/usage", signCallerJWT), newGet(proxy, "/keyed", getAPIKey),
		}},
		{"Forward auth", featureCalls{
			newGet(sentinel, "/v1/auth/bucket", signCallerJWT), newGet(sentinel, "/v1/auth/quota", signCallerJWT), nil, newGet(sentinel, "/v1/auth/keyed", getAPIKey),
		}},
	}
	if pool.err != nil {
		return pool.err
	}
	for _, row := range rows {
		if err := b.measureFeatures(row.name+", "+store, frontendConnections, row.calls); err != nil {
			return err
		}
	}
	return nil
}

// callerPool owns the connections of its callers, and keeps the first error of dialling one.
type callerPool struct {
	callers []*frontendCaller
	err     error
}

// callerGroup has a caller for each tenant.
type callerGroup []*frontendCaller

// dialCallers returns callers that have each sent job once. The result is valid only if p.err is nil.
func (p *callerPool) dialCallers(address string, job frontendJob, getToken func(caller int) string) callerGroup {
	group := make(callerGroup, frontendConnections)
	for i := 0; i < len(group) && p.err == nil; i++ {
		if group[i], p.err = job.dialWithToken(address, formatTenant(i), getToken(i)); p.err == nil {
			p.callers = append(p.callers, group[i])
		}
	}
	return group
}

// createAPIKeys creates a key for each caller's tenant. The result is valid only if p.err is nil.
func (p *callerPool) createAPIKeys(address string) (getKey func(caller int) string) {
	group := p.dialCallers(address, frontendJob{"POST /keys", `{"tenant":"TENANT"}`, http.StatusCreated, ""}, func(int) string { return operatorToken })
	return func(caller int) string { return group[caller].readField("key") }
}

func signCallerJWT(caller int) string { return signJWT(formatTenant(caller)) }

func (p *callerPool) closeAll() {
	for _, caller := range p.callers {
		_ = caller.conn.Close()
	}
}

func (g callerGroup) sendRequest(caller int) error { return g[caller].sendRequest() }

func (g callerGroup) reserveAndSettle(caller int) error {
	reserver := g[caller]
	if err := reserver.sendRequest(); err != nil {
		return err
	}
	job := frontendJob{"POST /v1/settle", `{"reservation":"` + reserver.readField("reservation") + `","cost":3}`, http.StatusOK, `"settled":true`}
	settler := frontendCaller{frontendJob: job, conn: reserver.conn, reader: reserver.reader, request: job.formatRequest("", serviceToken)}
	return settler.sendRequest()
}

// readField returns the string at key in the latest response, or "" if there is none.
func (c *frontendCaller) readField(key string) string {
	value, _ := rawjson.Parse(c.responseBody.Bytes())
	text, _ := value.Get(key).Text()
	return text
}
