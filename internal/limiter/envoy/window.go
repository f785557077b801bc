package envoy

import (
	"strings"
	"time"

	servicev3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
)

const (
	secondsPerDay = 24 * 60 * 60
	// maxWindowSeconds limits an override's unit multiplied by its unit_multiplier.
	maxWindowSeconds = 365 * secondsPerDay
)

// window is the length in seconds of a fixed window. Windows are aligned to the Unix epoch, so a week
// begins on Thursday.
type window int64

const monthWindow window = 30 * secondsPerDay

// getWindow returns the window of unit, or zero if unit is invalid.
func getWindow(unit timeUnit) window {
	switch unit {
	case servicev3.RateLimitResponse_RateLimit_SECOND:
		return 1
	case servicev3.RateLimitResponse_RateLimit_MINUTE:
		return 60
	case servicev3.RateLimitResponse_RateLimit_HOUR:
		return 60 * 60
	case servicev3.RateLimitResponse_RateLimit_DAY:
		return secondsPerDay
	case servicev3.RateLimitResponse_RateLimit_WEEK:
		return 7 * secondsPerDay
	case servicev3.RateLimitResponse_RateLimit_MONTH:
		return monthWindow
	case servicev3.RateLimitResponse_RateLimit_YEAR:
		return 365 * secondsPerDay
	}
	return 0
}

// parseUnit returns the unit whose name is name in any case, or UNKNOWN.
func parseUnit(name string) timeUnit {
	return timeUnit(servicev3.RateLimitResponse_RateLimit_Unit_value[strings.ToUpper(name)])
}

// findEnd returns the time at which the window that contains now ends. If calendarMonths is set, a
// month is a calendar month in UTC.
func (w window) findEnd(now time.Time, calendarMonths bool) time.Time {
	if calendarMonths && w == monthWindow {
		year, month, _ := now.UTC().Date()
		return time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC)
	}
	return time.Unix((now.Unix()/int64(w)+1)*int64(w), 0)
}
