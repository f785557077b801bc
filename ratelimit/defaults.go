package ratelimit

import (
	"cmp"

	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

// NewConfig returns a configuration that keeps counters in memory, for policies that set only their
// limits. To share the counters, set App.RedisURL in the result.
//
// A policy's EndpointID defaults to its key, PolicyVersion to 1, and FailMode to [FailClosed]. Its
// Algorithm defaults to [Quota] if it has a Period, to [Concurrency] if it has LeaseSeconds, to
// [SlidingWindow] if it has only a Limit, and otherwise to [TokenBucket].
func NewConfig(policies map[string]Policy) Config {
	cfg := Config{App: App{RedisURL: ratelimits.MemoryURL}, Policies: make(map[string]Policy, len(policies))}
	for id, policy := range policies {
		policy.EndpointID = cmp.Or(policy.EndpointID, id)
		policy.Algorithm = cmp.Or(policy.Algorithm, inferAlgorithm(&policy))
		policy.FailMode = cmp.Or(policy.FailMode, FailClosed)
		policy.PolicyVersion = cmp.Or(policy.PolicyVersion, 1)
		if policy.FailMode == FailClosed { // which never uses the fallback rate
			policy.FallbackRatePerProcessMicro = cmp.Or(policy.FallbackRatePerProcessMicro, bucket.Micro)
		}
		cfg.Policies[id] = policy
	}
	return cfg
}

func inferAlgorithm(policy *Policy) Algorithm {
	switch {
	case policy.Period != "":
		return Quota
	case policy.LeaseSeconds != 0:
		return Concurrency
	case policy.Limit != 0:
		return SlidingWindow
	}
	return TokenBucket
}
