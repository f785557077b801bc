package store

import "strings"

// formatInList returns an IN list of size placeholders. The size is fixed, so that one prepared statement
// serves any smaller number of values; see [appendPadded].
func formatInList(size int) string {
	return `(?` + strings.Repeat(`, ?`, size-1) + `)`
}

// appendPadded appends values, which has from 1 to size elements, to args. It repeats them to fill the list.
func appendPadded[T any](args []any, values []T, size int) []any {
	for i := range size {
		args = append(args, values[i%len(values)])
	}
	return args
}
