package ratelimits

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

// BuildRule returns the bucket rule of validated parameters.
func (n *LimitParams) BuildRule() bucket.Rule {
	switch tokens, seconds := parseRate(n.Rate); {
	case n.Period != "":
		zone, _ := bucket.LoadZone(n.TimeZone) // validated
		return bucket.Quota(n.Limit, getPeriodLength(n.Period), zone)
	case n.LeaseSeconds > 0:
		return bucket.Concurrency(n.Limit, n.LeaseSeconds*bucket.Second)
	case n.Limit > 0:
		return bucket.SlidingWindow(n.Limit, cmp.Or(n.WindowSizeMicro, parseDuration(n.Window)))
	case seconds > 0:
		return bucket.TokenBucket(cmp.Or(n.Burst, tokens)*bucket.Micro, tokens, seconds)
	}
	// N microtokens per second equals N tokens per million seconds.
	return bucket.TokenBucket(n.CapacityMicro, n.RefillRateMicroPerSec, bucket.Micro)
}

// FormatRule formats rule for display, as in "100 a minute, burst 20".
func FormatRule(rule *bucket.Rule) string {
	switch {
	case rule.Kind == bucket.KindConcurrency:
		return fmt.Sprintf("%d at a time", rule.Capacity)
	case rule.Kind == bucket.KindQuota:
		return fmt.Sprintf("%d %s, by the calendar in %s", rule.Capacity, formatPeriod(rule.Window), rule.Zone)
	case rule.Window > 0:
		return fmt.Sprintf("%d %s", rule.Capacity, formatPeriod(rule.Window))
	case rule.Tokens == 0:
		return fmt.Sprintf("%d in all", rule.Limit())
	case rule.Seconds == bucket.Micro:
		return fmt.Sprintf("%s a second, burst %d", strconv.FormatFloat(float64(rule.Tokens)/bucket.Micro, 'f', -1, 64), rule.Limit())
	}
	return fmt.Sprintf("%d %s, burst %d", rule.Tokens, formatPeriod(rule.Seconds*bucket.Second), rule.Limit())
}

func formatPeriod(micros int64) string {
	switch micros {
	case bucket.Second:
		return "a second"
	case bucket.Minute:
		return "a minute"
	case bucket.Hour:
		return "an hour"
	case bucket.Day:
		return "a day"
	case bucket.Month:
		return "a month"
	}
	return "in " + (time.Duration(micros) * time.Microsecond).String()
}
