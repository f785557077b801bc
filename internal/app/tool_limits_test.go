package app

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

func TestToolLimitKeys(t *testing.T) {
	root, err := strictdecode.Parse("sentinel.yaml", []byte(`policies:
  shared: &base {endpoint_id: shared, key: global, algorithm: token_bucket, rate: 1/day, plans: {banned: {blocked: true}},
    fail_mode: fail_closed, fallback_rate_per_process_micro: 1, policy_version: 1}
  user: {<<: *base, endpoint_id: user, key: [tenant, "claim:sub"]}`))
	if err != nil {
		t.Fatal(err)
	}
	var policies ratelimits.Config
	root.Decode(&policies)
	policies.Resolve(root, func(string) string { return "" })
	limits, err := limiter.New(t.Context(), policies, limiter.Options{Log: slog.New(slog.DiscardHandler), Registerer: prometheus.NewRegistry()})
	if err != nil || root.Err() != nil {
		t.Fatal(err, root.Err())
	}
	defer limits.Close()
	tools := toolLimits{&config.Config{Config: policies}, limits}
	assertError := func(err error, expected string) {
		t.Helper()
		if (err == nil) != (expected == "") || err != nil && !strings.Contains(err.Error(), expected) {
			t.Errorf("error = %v, expected %q", err, expected)
		}
	}
	assertError(tools.Check("shared"), "")
	assertError(tools.Check("user"), "must be tenant or global")
	assertError(tools.Charge(t.Context(), "shared", authn.Principal{Tenant: "a", Plan: "banned"}), "blocks this tenant")
	assertError(tools.Charge(t.Context(), "shared", authn.Principal{Tenant: "a"}), "")
	assertError(tools.Charge(t.Context(), "shared", authn.Principal{Tenant: "b"}), "over its rate limit")
}
