package bucket

import (
	"fmt"
	"path"
	"sync"
	"time"
	_ "time/tzdata" // for hosts that have no time zone database
)

// The nominal lengths of calendar periods, in microseconds. Month is the Gregorian average.
const (
	Second = 1_000_000
	Minute = 60 * Second
	Hour   = 60 * Minute
	Day    = 24 * Hour
	Month  = 2_629_746 * Second
)

// zones maps a name to its only *time.Location, so that equal rules compare equal.
var zones sync.Map

// LoadZone returns the time zone that has an IANA name. The empty name is UTC.
func LoadZone(name string) (*time.Location, error) {
	if zone, isLoaded := zones.Load(name); isLoaded {
		return zone.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || !isPortableZoneName(name) {
		return nil, fmt.Errorf("%q is not an IANA time zone name, such as Europe/Berlin or UTC", name)
	}
	stored, _ := zones.LoadOrStore(name, zone)
	return stored.(*time.Location), nil
}

// isPortableZoneName excludes the names that select the host's own zone, which can differ between
// replicas, and alternative spellings of a file's path.
func isPortableZoneName(name string) bool {
	return name == "" || name != "Local" && name[0] >= 'A' && name[0] <= 'Z' && path.Clean(name) == name
}

// FindPeriodEnd returns the end of the period of quota r that contains now. Both are Unix times in
// microseconds.
//
// A day or month ends when the local date first leaves it, so a midnight that is skipped or repeated
// ends exactly one period. An hour ends whenever the local clock shows a full hour, or jumps over one.
func (r *Rule) FindPeriodEnd(now int64) int64 {
	if r.HasFixedPeriods() {
		return now - now%r.Window + r.Window
	}
	at := time.UnixMicro(now).In(r.Zone)
	localEnd := r.findLocalEnd(at)
	for {
		_, offset := at.Zone()
		end := localEnd - int64(offset)*Second
		if end <= at.UnixMicro() { // a transition skipped localEnd
			return at.UnixMicro()
		}
		_, transition := at.ZoneBounds()
		if !transition.After(at) || end < transition.UnixMicro() {
			return end
		}
		at = transition
		if r.Window == Hour && at.Minute() == 0 {
			return at.UnixMicro()
		}
	}
}

// findLocalEnd returns the local clock reading at which the period of at ends, as if it were a UTC time.
func (r *Rule) findLocalEnd(at time.Time) int64 {
	year, month, day := at.Date()
	switch r.Window {
	case Month:
		return time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
	case Day:
		return time.Date(year, month, day+1, 0, 0, 0, 0, time.UTC).UnixMicro()
	}
	return time.Date(year, month, day, at.Hour()+1, 0, 0, 0, time.UTC).UnixMicro()
}
