package ratelimits

import (
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/strictdecode"
)

func TestAlgorithmKeys(t *testing.T) {
	// Each expected text is a part of the error, or else of the base limit, the plans' limits and the warnings.
	for keys, expected := range map[string]string{
		"token_bucket, rate: 5/15min":                                                        "5 in 15m0s, burst 5",
		"token_bucket, rate: 5/second, plans: {pro: {rate: 7/h}}":                            "5 a second, burst 5; 7 an hour, burst 7; no warning",
		"token_bucket, rate: 5/minute, burst: 2, plans: {pro: {rate: 9/s}}":                  `policies.a.plans.pro sets rate "9/s" without burst`,
		"token_bucket, rate: 5/min, burst: 9, plans: {pro: {rate: 9/s}}":                     "no warning",
		"token_bucket, rate: 5/0s":                                                           "policies.a.rate: must be an integer",
		"token_bucket, rate: 5/month":                                                        "policies.a.rate: must be an integer",
		"token_bucket, rate: 5/99999999999999999999day":                                      "at most 366 days",
		"token_bucket, rate: 1000000000/365day":                                              "at most 285616414 tokens",
		"token_bucket, rate: 5/s, period: day":                                               "policies.a.period: does not apply to token_bucket",
		"sliding_window, limit: 3, window: 1h, plans: {pro: {limit: 4}}":                     "3 an hour; 4 an hour",
		"sliding_window, limit: 3, plans: {pro: {window: 1day}}":                             "3 a minute; 3 a day",
		"sliding_window, limit: 3, window: 1h, window_size_micro: 5000":                      "conflicts with window_size_micro",
		"sliding_window, limit: 3, window: 500ms":                                            "policies.a.window: must be one of",
		"sliding_window, limit: 1738, window: 30day":                                         "at most 1737",
		"quota, limit: 3, period: day, time_zone: Asia/Tokyo, plans: {pro: {period: month}}": "3 a month, by the calendar in Asia/Tokyo",
		"quota, limit: 1000000000000001, period: day":                                        "policies.a.limit: must be at most 1000000000000000",
		"quota, limit: 3":                                 "policies.a.period: is required",
		"quota, limit: 3, period: week":                   "policies.a.period: is not a supported value",
		"quota, limit: 3, period: day, time_zone: Local":  "policies.a.time_zone:",
		"concurrency, limit: 3, plans: {pro: {limit: 9}}": "3 at a time; 9 at a time",
		"concurrency, limit: 3, lease_seconds: 0":         "policies.a.lease_seconds: must be at least 1",
	} {
		const common = "policies: {a: {endpoint_id: a, fail_mode: fail_open, fallback_rate_per_process_micro: 1, policy_version: 1, algorithm: "
		root, err := strictdecode.Parse("sentinel.yaml", []byte(common+keys+"}}"))
		if err != nil {
			t.Fatal(err)
		}
		var c Config
		root.Decode(&c)
		warnings := append(c.ListBurstWarnings(), "no warning")
		c.Resolve(root, func(string) string { return "" })
		if err := root.Err(); err != nil {
			if !strings.Contains(err.Error(), expected) {
				t.Errorf("%s: error = %v, expected %q", keys, err, expected)
			}
			continue
		}
		policy := c.Policies["a"]
		got := FormatRule(new(new(policy.GetBaseParams()).BuildRule()))
		for _, plan := range policy.Plans {
			got += "; " + FormatRule(new((*LimitParams)(&plan).BuildRule()))
		}
		got += "; " + warnings[0]
		if !strings.Contains(got, expected) {
			t.Errorf("%s: got %q, expected %q", keys, got, expected)
		}
	}
}
