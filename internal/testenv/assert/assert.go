// Package assert contains the test assertions after whose failure a test continues.
package assert

import (
	"strings"
	"testing"
)

// Equal fails tb unless actual, which label describes, equals expected.
func Equal[T comparable](tb testing.TB, label string, actual, expected T) {
	tb.Helper()
	if actual != expected {
		tb.Errorf("%s: got %+v, expected %+v", label, actual, expected)
	}
}

// Contains fails tb unless text, which label describes, contains each of expectedParts.
func Contains(tb testing.TB, label, text string, expectedParts ...string) {
	tb.Helper()
	for _, expected := range expectedParts {
		if !strings.Contains(text, expected) {
			tb.Errorf("%s: got %.2000q, expected it to contain %q", label, text, expected)
		}
	}
}
