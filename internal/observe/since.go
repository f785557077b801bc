package observe

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sentinel/sentinel/internal/store"
)

// ErrInvalidSince is wrapped by each error of [ParseSince] that its text causes.
var ErrInvalidSince = errors.New("since must be a duration such as 24h or 7d, a date, an RFC 3339 time, or the id of a retained event")

// ParseSince returns the start of the period that text selects, or the zero time if text is "" or "0".
// A date is in UTC, and an event id selects the time after that event.
func ParseSince(ctx context.Context, source *store.Store, text string) (time.Time, error) {
	if text == "" || text == "0" {
		return time.Time{}, nil
	}
	if eventID, err := strconv.ParseInt(text, 10, 64); err == nil {
		event, found, err := source.FindEvent(ctx, eventID)
		if err == nil && !found {
			err = fmt.Errorf("%w; there is no event %d", ErrInvalidSince, eventID)
		}
		return event.At.Add(time.Microsecond), err
	}
	if days, hasSuffix := strings.CutSuffix(text, "d"); hasSuffix {
		if dayCount, err := strconv.ParseUint(days, 10, 16); err == nil {
			return time.Now().AddDate(0, 0, -int(dayCount)), nil
		}
	}
	if duration, err := time.ParseDuration(text); err == nil && duration >= 0 {
		return time.Now().Add(-duration), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if since, err := time.Parse(layout, text); err == nil {
			return since, nil
		}
	}
	return time.Time{}, ErrInvalidSince
}
