package envoy

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sentinel/sentinel/internal/config/envoyservice"
	"github.com/sentinel/sentinel/internal/testenv/assert"
)

// FuzzDomainFile checks that an error names the file, and that each descriptor of an accepted file is
// found by its own key and value.
func FuzzDomainFile(f *testing.F) {
	f.Add(shopFile)
	f.Add("domain: 1\ndescriptors:\n- &a {key: a, value: 'b*', share_threshold: yes, metadata: {c: [1e3, ~]}, rate_limit: {unit: DAY, replaces: [{name: d}]}}\n- {key: b, descriptors: [*a]}")
	f.Fuzz(func(t *testing.T, text string) {
		rules, err := LoadRules(newConfig(t, envoyservice.Config{}, map[string]string{"a.yaml": text}))
		if err != nil {
			if !strings.Contains(err.Error(), "a.yaml") {
				t.Errorf("got %v, expected it to name the file", err)
			}
			return
		}
		limitCount := 0
		for _, domain := range rules.domains {
			limitCount += assertReachable(t, domain)
		}
		assert.Equal(t, "limit count", limitCount, rules.LimitCount())
	})
}

// assertReachable asserts that each descendant of parent can be found, and returns the number of their rules.
func assertReachable(t *testing.T, parent *node) (ruleCount int) {
	for key, child := range parent.children {
		assert.Equal(t, "child of "+key.key, parent.findChild(key), child)
		if child.rule != nil {
			ruleCount++
			assert.Equal(t, "the metric label is UTF-8", utf8.ValidString(child.rule.label), true)
		}
		ruleCount += assertReachable(t, child)
	}
	return ruleCount
}

func FuzzWildcardMatchesRegexp(f *testing.F) {
	f.Add("a*b*b", "abb")
	f.Add("ab*ba", "aba")
	f.Fuzz(func(t *testing.T, pattern, value string) {
		expected, err := regexp.Compile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + `$`)
		if err == nil && strings.Contains(pattern, "*") && utf8.ValidString(value) {
			assert.Equal(t, "match", matchWildcard(strings.Split(pattern, "*"), value), expected.MatchString(value))
		}
	})
}
