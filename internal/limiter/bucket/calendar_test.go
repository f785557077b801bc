package bucket

import (
	"testing"
	"time"
)

func mustLoadZone(t *testing.T, name string) *time.Location {
	zone, err := LoadZone(name)
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

func TestFindPeriodEnd(t *testing.T) {
	for _, test := range []struct {
		zone          string
		period        int64
		now, expected string
	}{
		{"UTC", Month, "2027-01-31T23:59:59Z", "2027-02-01T00:00:00Z"},
		{"UTC", Month, "2027-12-01T00:00:00Z", "2028-01-01T00:00:00Z"},
		{"UTC", Month, "2028-02-29T12:00:00Z", "2028-03-01T00:00:00Z"},
		{"UTC", Day, "2028-02-28T12:00:00Z", "2028-02-29T00:00:00Z"},
		{"UTC", Day, "2100-02-28T12:00:00Z", "2100-03-01T00:00:00Z"},
		{"Asia/Kathmandu", Hour, "2027-05-05T10:10:00+05:45", "2027-05-05T11:00:00+05:45"},
		{"America/New_York", Day, "2024-03-10T00:00:00-05:00", "2024-03-11T00:00:00-04:00"},
		{"America/New_York", Day, "2024-11-03T00:00:00-04:00", "2024-11-04T00:00:00-05:00"},
		{"America/New_York", Hour, "2024-11-03T01:30:00-04:00", "2024-11-03T01:00:00-05:00"},
		{"America/New_York", Month, "2024-03-01T00:00:00-05:00", "2024-04-01T00:00:00-04:00"},
		// The clock skips midnight, steps back from midnight, and steps back to midnight.
		{"America/Santiago", Day, "2024-09-07T12:00:00-04:00", "2024-09-08T01:00:00-03:00"},
		{"America/Santiago", Day, "2024-04-06T23:30:00-03:00", "2024-04-07T00:00:00-04:00"},
		{"America/Havana", Day, "2024-11-03T00:30:00-04:00", "2024-11-04T00:00:00-05:00"},
		{"America/Asuncion", Month, "2023-09-15T00:00:00-04:00", "2023-10-01T01:00:00-03:00"},
		// The clock shifts by half an hour.
		{"Australia/Lord_Howe", Hour, "2024-10-06T01:10:00+10:30", "2024-10-06T02:30:00+11:00"},
		{"Australia/Lord_Howe", Hour, "2024-04-07T01:10:00+11:00", "2024-04-07T02:00:00+10:30"},
		{"Pacific/Apia", Day, "2011-12-29T12:00:00-10:00", "2011-12-31T00:00:00+14:00"},
	} {
		now, _ := time.Parse(time.RFC3339, test.now)
		expected, _ := time.Parse(time.RFC3339, test.expected)
		rule := Quota(1, test.period, mustLoadZone(t, test.zone))
		if got := time.UnixMicro(rule.FindPeriodEnd(now.UnixMicro())); !got.Equal(expected) {
			t.Errorf("%+v: got %s", test, got.In(rule.Zone))
		}
	}
}

// The years are after each zone's table of transitions, and include the end of a leap year.
func TestPeriodsPartitionTheCalendar(t *testing.T) {
	for _, name := range []string{"Europe/Berlin", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Pacific/Chatham", "Asia/Beirut"} {
		for period, layout := range map[int64]string{Hour: "2006-01-02 15", Day: time.DateOnly, Month: "2006-01"} {
			rule := Quota(1, period, mustLoadZone(t, name))
			format := func(micros int64) string { return time.UnixMicro(micros).In(rule.Zone).Format(layout) }
			for start := time.Date(2040, 9, 1, 0, 0, 0, 0, time.UTC).UnixMicro(); format(start) < "2041-05"; {
				end := rule.FindPeriodEnd(start)
				isRepeatedHour := period == Hour && time.UnixMicro(end).In(rule.Zone).Minute() == 0
				hasOneLabel := format(end-1) == format(start) || period == Hour && name == "Pacific/Chatham"
				if end <= start || rule.FindPeriodEnd(end-1) != end || !hasOneLabel || format(end) == format(start) && !isRepeatedHour {
					t.Fatalf("%s: the period %s ends at %s", name, format(start), time.UnixMicro(end).In(rule.Zone))
				}
				start = end
			}
		}
	}
}

func TestLoadZoneRejectsHostSpecificNames(t *testing.T) {
	for _, name := range []string{"Local", "localtime", "../UTC", "/etc/localtime", "Europe//Berlin", "Mars/Olympus", "+02:00"} {
		if _, err := LoadZone(name); err == nil {
			t.Errorf("LoadZone(%q) succeeded, expected an error", name)
		}
	}
}
