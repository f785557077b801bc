package proxy

import (
	"context"
	"maps"
	"math"
	"net/http"
	"slices"

	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/limiter/httplimit"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// The routes of the check API.
const (
	checkPath   = "/v1/check"
	reservePath = "/v1/reserve"
	peekPath    = "/v1/peek"
	settlePath  = "/v1/settle"
	renewPath   = "/v1/renew"
)

// IsCheckAPIPath reports whether path is a route of the check API.
func IsCheckAPIPath(path string) bool {
	return slices.Contains([]string{checkPath, reservePath, peekPath, settlePath, renewPath}, path)
}

// callRoute returns the response of the route at path to body.
func (c *CheckAPI) callRoute(path string, body []byte) (rawjson.Value, error) {
	ctx := context.Background() // the store's timeout bounds each call
	switch path {
	case reservePath:
		return c.handleChecks(ctx, body, c.limiter.Reserve)
	case peekPath:
		return c.handleChecks(ctx, body, c.limiter.PeekList)
	case settlePath:
		return c.handleSettle(ctx, body)
	case renewPath:
		return c.handleRenew(ctx, body)
	}
	return c.handleChecks(ctx, body, c.limiter.CheckList)
}

func (c *CheckAPI) handleChecks(ctx context.Context, body []byte, decide func(context.Context, []limiter.Check) (limiter.Outcome, error)) (rawjson.Value, error) {
	parsed, err := parseCheckBody(body)
	if err != nil {
		return rawjson.Value{}, err
	}
	checks, err := c.limiter.BuildChecks(parsed.requests)
	if err != nil {
		return rawjson.Value{}, err
	}
	outcome, err := decide(ctx, checks)
	if err != nil {
		return rawjson.Value{}, err
	}
	verdict := c.limiter.NewListVerdict(checks, &outcome)
	members := appendDecision(make([]rawjson.Member, 0, 9), &outcome.Decision)
	members = append(members, rawjson.Member{Name: "headers", Value: encodeHeaders(&verdict)})
	if verdict.OverCapacity {
		members = append(members, rawjson.Member{Name: "detail", Value: rawjson.String(verdict.Detail())})
	}
	if parsed.isList {
		members = append(members, rawjson.Member{Name: "results", Value: encodeResults(checks, outcome.Results)})
	}
	if outcome.Reservation != "" {
		members = append(members, rawjson.Member{Name: "reservation", Value: rawjson.String(outcome.Reservation)})
	}
	if outcome.RenewInterval > 0 {
		members = append(members, rawjson.Member{Name: "renew_after_ms", Value: rawjson.Int(outcome.RenewInterval.Milliseconds())})
	}
	return rawjson.Object(members...), nil
}

func (c *CheckAPI) handleSettle(ctx context.Context, body []byte) (rawjson.Value, error) {
	reservation, settlement, err := parseSettleBody(body)
	if err != nil {
		return rawjson.Value{}, err
	}
	isSettled, err := c.limiter.Settle(ctx, reservation, settlement)
	return rawjson.Object().With("settled", jsonBool[isSettled]), err
}

func (c *CheckAPI) handleRenew(ctx context.Context, body []byte) (rawjson.Value, error) {
	reservation, err := parseRenewBody(body)
	if err != nil {
		return rawjson.Value{}, err
	}
	isRenewed, err := c.limiter.Renew(ctx, reservation)
	return rawjson.Object().With("renewed", jsonBool[isRenewed]), err
}

var (
	jsonBool = map[bool]rawjson.Value{true: rawjson.From(true), false: rawjson.From(false)}
	jsonNull = rawjson.From(nil)
)

func appendDecision(members []rawjson.Member, d *limiter.Decision) []rawjson.Member {
	retryAfter := jsonNull // null if a retry cannot succeed
	if d.Allowed || d.RetryAfter > 0 {
		retryAfter = rawjson.Int(int64(math.Ceil(d.RetryAfter.Seconds())))
	}
	return append(members,
		rawjson.Member{Name: "allowed", Value: jsonBool[d.Allowed]},
		rawjson.Member{Name: "reason", Value: rawjson.String(string(d.Reason))},
		rawjson.Member{Name: "remaining", Value: rawjson.Int(d.Remaining)},
		rawjson.Member{Name: "retry_after_seconds", Value: retryAfter})
}

func encodeHeaders(v *httplimit.Verdict) rawjson.Value {
	header := make(http.Header, 4)
	v.SetHeaders(header)
	members := make([]rawjson.Member, 0, len(header))
	for _, name := range slices.Sorted(maps.Keys(header)) {
		members = append(members, rawjson.Member{Name: name, Value: rawjson.String(header[name][0])})
	}
	return rawjson.Object(members...)
}

func encodeResults(checks []limiter.Check, results []limiter.Decision) rawjson.Value {
	items := make([]rawjson.Value, len(checks))
	for i := range checks {
		members := appendDecision([]rawjson.Member{
			{Name: "endpoint_id", Value: rawjson.String(checks[i].Endpoint.ID)},
			{Name: "tenant", Value: rawjson.String(checks[i].Caller.Tenant)},
		}, &results[i])
		items[i] = rawjson.Object(append(members,
			rawjson.Member{Name: "limit", Value: rawjson.Int(results[i].Limit)},
			rawjson.Member{Name: "reset_seconds", Value: rawjson.Int(int64(math.Ceil(results[i].Reset.Seconds())))})...)
	}
	return rawjson.Array(items...)
}
