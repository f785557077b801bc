package store

// ProgressFunc receives the number of items that a long operation has processed, and their total, which is
// -1 if unknown. It may be nil.
type ProgressFunc func(doneCount, totalCount int64)

// Report calls f, unless it is nil.
func (f ProgressFunc) Report(doneCount, totalCount int64) {
	if f != nil {
		f(doneCount, totalCount)
	}
}

// CountEventsBetween returns the number of events with ids in (afterID, throughID].
func CountEventsBetween(afterID, throughID int64) int64 { return (throughID - afterID) % failoverIDGap }
