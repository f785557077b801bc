package ratelimits

import (
	"math"
	"slices"
	"time"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// MaxWindowProduct is the maximum of limit × window_size_micro, so that a Lua number represents the
// product exactly.
const MaxWindowProduct = 1 << 52

// MaxLeaseSeconds is the maximum of lease_seconds.
const MaxLeaseSeconds = 86_400

const (
	defaultLeaseSeconds = 60
	// maxRateProduct is the maximum of a rate's count × its period in seconds, so that a Lua number
	// represents the product exactly.
	maxRateProduct = 1<<53 - 1

	maxMicroField = 1 << 30
	maxTokens     = bucket.MaxCapacity / bucket.Micro
)

// Limits is the limit parameters of a policy, a plan or a tenant override. It is an alias so that
// package ratelimit can declare an identical type.
type Limits = struct {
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

	Unlimited bool `key:"unlimited"`
	Blocked   bool `key:"blocked"`
}

// LimitParams is [Limits] with methods.
type LimitParams Limits

// inheritFrom copies from base the parameters that an override omits. The two _micro keys are not
// inherited, because a refill rate of zero is a valid setting.
func (n *LimitParams) inheritFrom(at strictdecode.Value, base LimitParams) {
	if !n.usesMicrotokens(at) {
		setDefault(at.At("rate"), &n.Rate, base.Rate)
		setDefault(at.At("burst"), &n.Burst, base.Burst)
	}
	setDefault(at.At("limit"), &n.Limit, base.Limit)
	if !isSet(at.At("window"), n.Window) && !isSet(at.At("window_size_micro"), n.WindowSizeMicro) {
		n.Window, n.WindowSizeMicro = base.Window, base.WindowSizeMicro
	}
	setDefault(at.At("period"), &n.Period, base.Period)
	setDefault(at.At("time_zone"), &n.TimeZone, base.TimeZone)
	setDefault(at.At("lease_seconds"), &n.LeaseSeconds, base.LeaseSeconds)
}

func (n *LimitParams) usesMicrotokens(at strictdecode.Value) bool {
	return isSet(at.At("capacity_micro"), n.CapacityMicro) || isSet(at.At("refill_rate_micro_per_sec"), n.RefillRateMicroPerSec)
}

func (n *LimitParams) validateParams(at strictdecode.Value, algorithm Algorithm) {
	n.rejectOtherKeys(at, algorithm)
	switch algorithm {
	case TokenBucket:
		switch plain, micro := isSet(at.At("rate"), n.Rate) || isSet(at.At("burst"), n.Burst), n.usesMicrotokens(at); {
		case plain && micro:
			at.Errorf("has conflicting limit parameters; set either rate and burst, or capacity_micro and refill_rate_micro_per_sec")
		case micro:
			n.validateMicrotokens(at)
		default:
			n.validateRate(at)
		}
	case SlidingWindow:
		n.validateWindow(at)
	case Quota:
		n.validateQuota(at)
	case Concurrency:
		validateRange(at.At("limit"), n.Limit, 1, maxTokens)
		setDefault(at.At("lease_seconds"), &n.LeaseSeconds, defaultLeaseSeconds)
		validateRange(at.At("lease_seconds"), n.LeaseSeconds, 1, MaxLeaseSeconds)
	}
}

// rejectOtherKeys reports each key that is set and does not apply to algorithm.
func (n *LimitParams) rejectOtherKeys(at strictdecode.Value, algorithm Algorithm) {
	if !slices.Contains(algorithms, algorithm) {
		return
	}
	reject := func(key string, hasValue bool, validFor ...Algorithm) {
		if (hasValue || at.At(key).IsPresent()) && !slices.Contains(validFor, algorithm) {
			at.At(key).Errorf("does not apply to %s; remove it or change the algorithm", algorithm)
		}
	}
	reject("rate", n.Rate != "", TokenBucket)
	reject("burst", n.Burst != 0, TokenBucket)
	reject("capacity_micro", n.CapacityMicro != 0, TokenBucket)
	reject("refill_rate_micro_per_sec", n.RefillRateMicroPerSec != 0, TokenBucket)
	reject("limit", n.Limit != 0, SlidingWindow, Quota, Concurrency)
	reject("window_size_micro", n.WindowSizeMicro != 0, SlidingWindow)
	reject("window", n.Window != "", SlidingWindow)
	reject("period", n.Period != "", Quota)
	reject("time_zone", n.TimeZone != "", Quota)
	reject("lease_seconds", n.LeaseSeconds != 0, Concurrency)
}

func (n *LimitParams) validateQuota(at strictdecode.Value) {
	validateRange(at.At("limit"), n.Limit, 1, bucket.MaxCapacity)
	validateChoice(at.At("period"), n.Period, "second", "minute", "hour", "day", "month")
	if _, err := bucket.LoadZone(n.TimeZone); err != nil {
		at.At("time_zone").Errorf("%v", err)
	}
}

func (n *LimitParams) validateRate(at strictdecode.Value) {
	rate, burst := at.At("rate"), at.At("burst")
	switch tokens, seconds := parseRate(n.Rate); {
	case !isSet(rate, n.Rate):
		rate.Errorf(`is required, such as "100/min"; or give capacity_micro and refill_rate_micro_per_sec`)
	case seconds == 0:
		rate.Errorf(`must be an integer, a slash and one of %s, such as "100/min" or "5/15min"`, durationHint)
	case seconds > maxDuration/bucket.Second:
		rate.Errorf("must have a period of at most %d days", maxDuration/bucket.Day)
	case tokens > min(maxTokens, maxRateProduct/seconds):
		rate.Errorf("must be at most %d tokens per period", min(maxTokens, maxRateProduct/seconds))
	case tokens == 0 && !isSet(burst, n.Burst):
		burst.Errorf("is required, because a rate of 0 never refills")
	}
	if isSet(burst, n.Burst) {
		validateRange(burst, n.Burst, 1, maxTokens)
	}
}

func (n *LimitParams) validateMicrotokens(at strictdecode.Value) {
	capacity, rate := at.At("capacity_micro"), at.At("refill_rate_micro_per_sec")
	if isSet(capacity, n.CapacityMicro) && n.CapacityMicro < bucket.Micro {
		capacity.Errorf("must be at least %d, which is one token", bucket.Micro)
	} else {
		validateMicroRange(capacity, n.CapacityMicro, bucket.Micro)
	}
	if at.IsPresent() && !rate.IsPresent() {
		rate.Errorf("is required; %d is one token a second, and 0 never refills", bucket.Micro)
	}
	validateMicroRange(rate, n.RefillRateMicroPerSec, 0)
}

func validateMicroRange(at strictdecode.Value, value, minimum int64) {
	if value > maxMicroField {
		at.Errorf("must be at most %d; for a larger value, use rate and burst", maxMicroField)
	}
	validateRange(at, value, minimum, math.MaxInt64)
}

func (n *LimitParams) validateWindow(at strictdecode.Value) {
	window, limit := at.At("window_size_micro"), at.At("limit")
	length := parseDuration(n.Window)
	switch text := at.At("window"); {
	case !isSet(text, n.Window):
		setDefault(window, &n.WindowSizeMicro, time.Minute.Microseconds())
		validateRange(window, n.WindowSizeMicro, 1000, MaxWindowProduct)
		length = n.WindowSizeMicro
	case isSet(window, n.WindowSizeMicro):
		text.Errorf("conflicts with window_size_micro; set one of them")
	case length == 0:
		text.Errorf(`must be one of %s, such as "1h" or "15min"`, durationHint)
	case length > maxDuration:
		text.Errorf("must be at most %d days", maxDuration/bucket.Day)
	}
	validateRange(limit, n.Limit, 1, math.MaxInt64)
	if maximum := MaxWindowProduct / max(1, length); maximum > 0 && n.Limit > maximum {
		limit.Errorf("must be at most %d for this window, since limit × window_size_micro must not exceed 2^52; for a larger limit, use algorithm: quota", maximum)
	}
}
