package summary

import (
	"strconv"
	"testing"
)

func TestCounterKeepsFrequentKeysInBoundedMemory(t *testing.T) {
	var builder Builder
	for i := range 2 * maxCounterKeys {
		builder.destinations.addEntry(Entry{"url", strconv.Itoa(i), 1})
		if i > maxCounterKeys && i%1000 == 0 {
			builder.destinations.addEntry(Entry{"url", "frequent", 1})
		}
	}
	keyCount, built := len(builder.destinations.counts), builder.Build()
	if keyCount > maxCounterKeys+1 || len(built.Destinations) != maxEntries || !built.IsTruncated || built.Destinations[0] != (Entry{"url", "frequent", 49}) {
		t.Errorf("got %d keys and %d entries, the first %+v; expected a truncated list that starts with 49 calls of frequent", keyCount, len(built.Destinations), built.Destinations[0])
	}
	var merged Builder
	merged.AddSummary(built)
	if !merged.Build().IsTruncated {
		t.Error("got IsTruncated false after adding a truncated summary, expected true")
	}
}
