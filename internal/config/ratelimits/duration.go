package ratelimits

import (
	"strconv"
	"strings"

	"github.com/sentinel/sentinel/internal/limiter/bucket"
)

// maxDuration is the longest period of a rate or a window, in microseconds: 366 days.
const maxDuration = 366 * bucket.Day

// durationHint describes the syntax that [parseDuration] accepts.
const durationHint = "s, min, hour or day, with an optional multiple"

// parseDuration parses a unit with an optional multiple, such as "hour" or "15min", into microseconds. It
// returns 0 if text is malformed, and a value above maxDuration if the duration is too long.
func parseDuration(text string) int64 {
	text = strings.TrimSpace(text)
	unit := strings.TrimLeft(text, "0123456789")
	multiple := uint64(1)
	if digits := text[:len(text)-len(unit)]; digits != "" {
		multiple, _ = strconv.ParseUint(digits, 10, 26) // saturates, at more seconds than maxDuration
	}
	switch strings.TrimSpace(unit) {
	case "s", "sec", "second", "seconds":
		return int64(multiple) * bucket.Second
	case "m", "min", "minute", "minutes":
		return int64(multiple) * bucket.Minute
	case "h", "hour", "hours":
		return int64(multiple) * bucket.Hour
	case "d", "day", "days":
		return int64(multiple) * bucket.Day
	}
	return 0
}

// parseRate parses a rate such as "5000/s" or "5/15min". It returns zero seconds if text is malformed.
func parseRate(text string) (tokens, seconds int64) {
	count, period, _ := strings.Cut(text, "/")
	parsed, err := strconv.ParseUint(strings.TrimSpace(count), 10, 63)
	if err != nil {
		return 0, 0
	}
	return int64(parsed), parseDuration(period) / bucket.Second
}

// getPeriodLength returns the nominal length of a quota's period in microseconds, or 0 if period is
// not a period's name.
func getPeriodLength(period string) int64 {
	if period == "month" {
		return bucket.Month
	}
	return parseDuration(period)
}
