// Package require contains the test assertions whose failure ends a test.
package require

import "testing"

// Equal ends tb unless actual, which label describes, equals expected.
func Equal[T comparable](tb testing.TB, label string, actual, expected T) {
	tb.Helper()
	if actual != expected {
		tb.Fatalf("%s: got %+v, expected %+v", label, actual, expected)
	}
}

// NoError ends tb unless err is nil.
func NoError(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
