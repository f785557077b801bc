package sandbox

import (
	"strings"
	"testing"
)

// FuzzNormalizeHost checks that a normal form has the same host and port, and no other syntax.
func FuzzNormalizeHost(f *testing.F) {
	for _, seed := range []string{"A.example.", "a.example:0443", "[::ffff:192.0.2.1]:80", "[2001:db8::1]", "localhost:1", "a.example/b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		normal, err := NormalizeHost(text)
		if err != nil {
			return
		}
		original, _ := parseAllowedHost(text)
		if reparsed, err := parseAllowedHost(normal); err != nil || reparsed != original {
			t.Errorf("%q: got %+v with error %v, expected %+v", normal, reparsed, err, original)
		}
		if strings.Trim(normal, "abcdefghijklmnopqrstuvwxyz0123456789-_.:[]") != "" {
			t.Errorf("got %q, expected only the characters of a host and a port", normal)
		}
	})
}
