package ratelimits

import (
	"maps"
	"math"
	"slices"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/lazyregexp"
	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// Algorithm is the rate-limiting algorithm of a policy.
type Algorithm string

// FailMode is the behaviour of a policy during a store failure.
type FailMode string

// Identity is the kind of client identity that keys a policy's buckets.
type Identity string

// The values of [Algorithm], [FailMode] and [Identity].
const (
	TokenBucket   Algorithm = "token_bucket"
	SlidingWindow Algorithm = "sliding_window"
	Quota         Algorithm = "quota"
	Concurrency   Algorithm = "concurrency"

	FailClosed FailMode = "fail_closed"
	FailOpen   FailMode = "fail_open"

	TenantJWT  Identity = "tenant_jwt"
	APIKey     Identity = "api_key"
	Anonymous  Identity = "anonymous"
	NoIdentity Identity = "none" // the default if the policy's key needs no credential
)

var algorithms = []Algorithm{TokenBucket, SlidingWindow, Quota, Concurrency}

// maxWindows bounds the distinct window lengths among a policy's plans and tenants, because a request
// is counted once for each length.
const maxWindows = 8

// MaxEndpoints is the maximum number of policies in one request.
const MaxEndpoints = 16

var endpointIDPattern = lazyregexp.New(`^[a-z0-9._-]+$`)

// Policy is the rate-limit configuration of one endpoint.
type Policy struct {
	EndpointID                  string    `key:"endpoint_id"`
	Identity                    Identity  `key:"identity"`
	Algorithm                   Algorithm `key:"algorithm"`
	FailMode                    FailMode  `key:"fail_mode"`
	FallbackRatePerProcessMicro int64     `key:"fallback_rate_per_process_micro"`
	PolicyVersion               int64     `key:"policy_version"`
	Shadow                      bool      `key:"shadow"`

	Key            strictdecode.Strings `key:"key"`
	AllowAddresses strictdecode.Strings `key:"allow_addresses"`
	DenyAddresses  strictdecode.Strings `key:"deny_addresses"`

	Rate  string `key:"rate"`
	Burst int64  `key:"burst"`

	CapacityMicro         int64 `key:"capacity_micro"`
	RefillRateMicroPerSec int64 `key:"refill_rate_micro_per_sec"`

	Limit           int64  `key:"limit"`
	WindowSizeMicro int64  `key:"window_size_micro"`
	Window          string `key:"window"`

	Period       string `key:"period"`
	TimeZone     string `key:"time_zone"`
	LeaseSeconds int64  `key:"lease_seconds"`

	Plans   map[string]Limits `key:"plans"`
	Tenants map[string]Limits `key:"tenants"`
}

// GetBaseParams returns the limit that applies without a plan or a tenant override.
func (p *Policy) GetBaseParams() LimitParams {
	return LimitParams{
		Rate: p.Rate, Burst: p.Burst, CapacityMicro: p.CapacityMicro, RefillRateMicroPerSec: p.RefillRateMicroPerSec,
		Limit: p.Limit, WindowSizeMicro: p.WindowSizeMicro, Window: p.Window,
		Period: p.Period, TimeZone: p.TimeZone, LeaseSeconds: p.LeaseSeconds,
	}
}

func (p *Policy) validateSettings(at strictdecode.Value, id string) {
	switch idAt := at.At("endpoint_id"); {
	case !endpointIDPattern.MatchString(id):
		at.Errorf("an endpoint id must contain only lower-case letters, digits and . _ -")
	case !isSet(idAt, p.EndpointID):
		idAt.Errorf("is required; set it to %q", id)
	case p.EndpointID != id:
		idAt.Errorf("must be %q, the policy's key in policies", id)
	}
	p.validateIdentity(at)
	ValidateAddressLists(at, p.AllowAddresses, p.DenyAddresses)
	validateChoice(at.At("algorithm"), p.Algorithm, algorithms...)
	validateChoice(at.At("fail_mode"), p.FailMode, FailClosed, FailOpen)
	validateRange(at.At("fallback_rate_per_process_micro"), p.FallbackRatePerProcessMicro, 1, math.MaxInt64)
	validateRange(at.At("policy_version"), p.PolicyVersion, 1, math.MaxInt64)

	base := p.GetBaseParams()
	base.validateParams(at, p.Algorithm)
	p.WindowSizeMicro, p.LeaseSeconds = base.WindowSizeMicro, base.LeaseSeconds
	p.Plans = p.validateOverrides(at.At("plans"), p.Plans)
	p.Tenants = p.validateOverrides(at.At("tenants"), p.Tenants)
	if count := len(p.ListWindowLengths()); count > maxWindows {
		at.Errorf("has %d distinct window lengths among its plans and tenants; use at most %d", count, maxWindows)
	}
}

// validateOverrides validates plan or tenant overrides, and returns a copy with the inherited parameters
// filled in.
func (p *Policy) validateOverrides(at strictdecode.Value, overrides map[string]Limits) map[string]Limits {
	if len(overrides) > 0 && p.Identity == Anonymous {
		at.Errorf("does not apply to an anonymous policy, whose clients have no tenant or plan; remove it")
		return nil
	}
	// An error in the base parameters is not reported again for each override.
	base, baseErrors := p.GetBaseParams(), strictdecode.NewEmptyDocument()
	base.validateParams(baseErrors, p.Algorithm)
	isBaseValid := baseErrors.Err() == nil

	overrides = maps.Clone(overrides)
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		params, at := LimitParams(overrides[name]), at.At(name)
		if !authn.IsValidName(name) {
			at.Errorf("a name cannot be blank, start or end with a space, or contain control characters")
		}
		if params == (LimitParams{}) && at.Kind() != strictdecode.Mapping {
			at.Errorf("sets no limit parameters; set rate, burst or limit, or remove it")
			continue
		}
		params.validateFlags(at)
		params.inheritFrom(at, base)
		if isBaseValid {
			params.validateParams(at, p.Algorithm)
		}
		overrides[name] = Limits(params)
	}
	return overrides
}

// MaxCost returns the largest request cost that p, which must be validated, admits under any plan.
func (p *Policy) MaxCost() (maximum int64) {
	all := []Limits{Limits(p.GetBaseParams())}
	for _, limits := range slices.AppendSeq(slices.AppendSeq(all, maps.Values(p.Plans)), maps.Values(p.Tenants)) {
		rule := (*LimitParams)(&limits).BuildRule()
		maximum = max(maximum, rule.Limit())
	}
	return maximum
}

// ListWindowLengths returns the distinct lengths of the windows, periods or leases of p, the base length first.
func (p *Policy) ListWindowLengths() []int64 {
	lengths := map[int64]bool{}
	for _, overrides := range []map[string]Limits{p.Plans, p.Tenants} {
		for _, limits := range overrides {
			lengths[(*LimitParams)(&limits).BuildRule().Window] = true
		}
	}
	baseLength := new(p.GetBaseParams()).BuildRule().Window
	delete(lengths, baseLength)
	return append([]int64{baseLength}, slices.Sorted(maps.Keys(lengths))...)
}

// BuildFallbackRule returns the rule of the fallback bucket. Its capacity is one second of refill and at
// least one token, because a smaller bucket would deny every request.
func (p *Policy) BuildFallbackRule() bucket.Rule {
	rate := min(p.FallbackRatePerProcessMicro, bucket.MaxCapacity)
	return bucket.TokenBucket(max(rate, bucket.Micro), rate, bucket.Micro)
}
