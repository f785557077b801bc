package httplimit

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter"
)

// HeaderNames returns the names of the rate-limit headers of format.
func HeaderNames(format ratelimits.Dialect) []string {
	switch format {
	case ratelimits.IETFHeaders:
		return []string{"RateLimit-Policy", "RateLimit"}
	case ratelimits.NoHeaders:
		return nil
	}
	return []string{"X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset"}
}

// SetHeaders adds the response headers of v to header.
func (v *Verdict) SetHeaders(header http.Header) {
	// SetHeaders runs for every response, so it uses canonical names and one backing array for the values.
	switch v.headerFormat {
	case ratelimits.XRateLimitHeaders:
		values := []string{strconv.FormatInt(v.Limit, 10), strconv.FormatInt(v.Remaining, 10), FormatSeconds(v.Reset)}
		header["X-Ratelimit-Limit"] = values[0:1:1]
		header["X-Ratelimit-Remaining"] = values[1:2:2]
		header["X-Ratelimit-Reset"] = values[2:3:3]
	case ratelimits.IETFHeaders:
		values := []string{v.ietfPolicies, v.ietfLimit}
		header["Ratelimit-Policy"] = values[0:1:1]
		header["Ratelimit"] = values[1:2:2]
	}
	if v.RetryAfter > 0 {
		header.Set("Retry-After", FormatSeconds(v.RetryAfter))
	}
	if v.Status == http.StatusUnauthorized {
		header.Set("WWW-Authenticate", "Bearer")
	}
	if v.setCookie != "" {
		header.Add("Set-Cookie", v.setCookie)
		DisableSharedCaching(header)
	}
}

// formatIETFPolicies returns the RateLimit-Policy field, with one item for each enforced
// endpoint. No endpoint id needs escaping.
func formatIETFPolicies(endpoints []*limiter.Endpoint, client *limiter.Caller) string {
	items := make([]string, 0, 4)
	for _, e := range endpoints {
		rate := e.Rate(client)
		if e.Shadow || rate.Requests == 0 {
			continue
		}
		item := `"` + e.ID + `";q=` + strconv.FormatInt(rate.Requests, 10)
		if rate.Period > 0 {
			item += ";w=" + FormatSeconds(rate.Period)
		}
		items = append(items, item)
	}
	return strings.Join(items, ", ")
}

// formatIETFLimit returns the RateLimit field for d. Its w parameter must not exceed Retry-After.
func formatIETFLimit(endpointID string, d *limiter.Decision, cost int64) string {
	field := `"` + endpointID + `";a=` + strconv.FormatInt(d.Remaining, 10)
	if window := cmp.Or(d.RetryAfter, d.Reset); window > 0 {
		field += ";w=" + FormatSeconds(window)
	}
	if cost > 1 && !d.OverCapacity {
		field += ";c=" + strconv.FormatInt(cost, 10)
	}
	return field
}
