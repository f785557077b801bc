package ratelimits

import (
	"regexp"
	"testing"
)

func FuzzParseRate(f *testing.F) {
	for _, seed := range []string{"5000/s", " 1 / day\n", "0/min", "007/hour", "1/h", "5/15min", "5/0s", "1/99999999999999999999day", "-1/s", "1.5/s", "1/s/s", "9999999999999999999/s"} {
		f.Add(seed)
	}
	pattern := regexp.MustCompile(`^[^!-~]*[0-9]+[^!-~]*/[^!-~]*[0-9]*[^!-~]*[a-z]+[^!-~]*$`)
	f.Fuzz(func(t *testing.T, text string) {
		if tokens, seconds := parseRate(text); tokens < 0 || seconds < 0 || seconds > 0 && !pattern.MatchString(text) {
			t.Errorf("got %d in %d s from %q, expected non-negative numbers from a well-formed rate", tokens, seconds, text)
		}
	})
}
