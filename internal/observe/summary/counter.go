package summary

import (
	"cmp"
	"slices"
)

const (
	// maxEntries limits each list of a [Summary].
	maxEntries = 1000
	// maxCounterKeys bounds the memory of a counter, since agents choose the destinations.
	maxCounterKeys = 50_000
)

// counter counts pairs of strings. Counts are exact up to maxCounterKeys distinct pairs. Beyond that,
// it evicts the less frequent half, so that a frequent pair is still reported. The zero value is empty.
type counter struct{ counts map[[2]string]int64 }

// Entry is a pair of strings and its count.
type Entry struct {
	First  string `json:"a"`
	Second string `json:"b"`
	Count  int64  `json:"n"`
}

func (c *counter) addEntry(entry Entry) {
	if c.counts == nil {
		c.counts = map[[2]string]int64{}
	}
	if len(c.counts) > maxCounterKeys {
		for _, evicted := range c.sortEntries()[maxCounterKeys/2:] {
			delete(c.counts, [2]string{evicted.First, evicted.Second})
		}
	}
	c.counts[[2]string{entry.First, entry.Second}] += entry.Count
}

// sortEntries returns the entries in descending order of count.
func (c *counter) sortEntries() []Entry {
	entries := make([]Entry, 0, len(c.counts))
	for key, count := range c.counts {
		entries = append(entries, Entry{key[0], key[1], count})
	}
	slices.SortFunc(entries, func(a, b Entry) int {
		if a.Count != b.Count {
			return cmp.Compare(b.Count, a.Count)
		}
		return cmp.Or(cmp.Compare(a.First, b.First), cmp.Compare(a.Second, b.Second))
	})
	return entries
}

func (c *counter) listMostFrequent() []Entry { return c.sortEntries()[:min(len(c.counts), maxEntries)] }
