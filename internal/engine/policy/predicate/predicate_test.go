package predicate_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/engine/policy/predicate"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

func newConfig(tb testing.TB) (c predicate.Config) {
	tb.Helper()
	root, err := strictdecode.Parse("config.yaml", []byte(`{cap: 0.3, names: [a, b], word: abc, limits: {daily: [5]}, strict: true}`))
	if err != nil {
		tb.Fatal(err)
	}
	root.Decode(&c)
	if root.Err() != nil {
		tb.Fatal(root.Err())
	}
	return c
}

var evaluations = []struct{ source, arguments, expected string }{
	{`amount == 1000`, `{"amount":"1000"}`, "true"},
	{`amount in {1000}`, `{"amount":"1000"}`, "true"},
	{`amount in {"1000"}`, `{"amount":1e3}`, "true"},
	{`amount == "1000"`, `{"amount":"1e3"}`, "false"},
	{`amount == 1000`, `{"amount":"many"}`, "false"},
	{`amount == 1000`, `{"amount":" 1_000"}`, "error"},
	{`amount == 1000`, `{"amount":"１０００"}`, "error"},
	{`amount != 1000`, `{"amount":"NaN"}`, "error"},
	{`amount not in {1000}`, `{"amount":[1000]}`, "error"},
	{`amount > cap`, `{"amount":0.30000000000000001}`, "true"},
	{`amount > "100"`, `{"amount":"20"}`, "false"},
	{`amount > "100"`, `{"amount":"Infinity"}`, "error"},
	{`amount >= -1.5`, `{"amount":true}`, "error"},
	{`id == 9007199254740993`, `{"id":9007199254740992}`, "false"},
	{`day < "2027-01-01"`, `{"day":"2026-12-31"}`, "true"},
	{`flag == 1`, `{"flag":true}`, "false"},
	{`flag == true`, `{"flag":1}`, "false"},
	{`flag == true`, `{"flag":"true"}`, "error"},
	{`flag`, `{"flag":1}`, "error"},
	{`flag`, `{"flag":null}`, "error"},
	{`not flag and strict`, `{"flag":false,"strict":false}`, "true"},
	{`true or false and false`, `{}`, "true"},
	{`(true or false) and false`, `{}`, "false"},
	{`not x == 1`, `{"x":2}`, "true"},
	{`not x == 1`, `{}`, "error"},
	{`has(x) and x > 1`, `{"x":null}`, "false"},
	{`has(a.b[1])`, `{"a":{"b":[0]}}`, "false"},
	{`has(a.force)`, `{"a":"{\"force\":true}"}`, "error"},
	{`has(a.force)`, `{"a":{"Force":true}}`, "error"},
	{`a.b[1]["c-d"] == limits.daily[0]`, `{"a":{"b":[0,{"c-d":5}]}}`, "true"},
	{`x in names`, `{"x":"b"}`, "true"},
	{`x in {word, 'it\'s',}`, `{"x":"it's"}`, "true"},
	{`x in {}`, `{"x":1}`, "false"},
	{`x in url_host`, `{"x":"a","url":"https://a.test"}`, "error"},
	{`USER in effective_provenance and "PRIVATE" not in effective_provenance`, `{}`, "true"},
	{`effective_provenance == {USER}`, `{}`, "true"},
	{`"Bücher.example" in recipient_domains`, `{"to":"a@b.test","cc":["b@xn--bcher-kva.example"]}`, "true"},
	{`has(recipient_domain)`, `{"to":""}`, "false"},
	{`matches(recipient_domain, "\.test$")`, `{"to":"a@a.example, b@B.TEST"}`, "true"},
	{`matches(x, "^\d+$")`, `{"x":"12\n"}`, "false"},
	{`matches(x, word)`, `{"x":["abc"]}`, "error"},
	{`under(path, "/docs/")`, `{"path":"/docs/a/../b"}`, "true"},
	{`under(path, "/docs")`, `{"path":"/docs/../etc/passwd"}`, "false"},
	{`under(path, "/docs")`, `{"path":"/docs-private"}`, "false"},
	{`under(path, "/")`, `{"path":"/a"}`, "true"},
	{`under(path, "/docs")`, `{"path":"docs/a"}`, "error"},
	{strings.Repeat("(", 64) + "true" + strings.Repeat(")", 64), `{}`, "true"},
	{strings.Repeat("false or ", 1000) + "true", `{}`, "true"},
}

func TestEvaluation(t *testing.T) {
	for _, c := range evaluations {
		compiled, err := predicate.Compile(c.source, newConfig(t))
		if err != nil {
			t.Errorf("%s: %v", c.source, err)
			continue
		}
		matched, err := compiled.Matches(predicate.Input{Arguments: rawjson.MustParse(c.arguments), Labels: run.User})
		got := strconv.FormatBool(matched)
		if err != nil {
			got = "error"
		}
		if got != c.expected {
			t.Errorf("%s on %s: got %s (%v), expected %s", c.source, c.arguments, got, err, c.expected)
		}
	}
}

var compileErrors = map[string]string{
	``:                                  "found the end",
	`x >`:                               "found the end",
	`x = 1`:                             "write ==",
	`a && b`:                            "write and",
	`x == "a`:                           "close the quote",
	`x == “a”`:                          "straight quotes",
	`1 < x`:                             "x is not declared in config",
	`x > cpa`:                           `did you mean "cap"`,
	`x == True`:                         `did you mean "true"`,
	`x in {a, b}`:                       "a is not declared in config",
	`x in {names}`:                      "only scalar constants",
	`x in "abc"`:                        "not a list",
	`x in word`:                         "not a list",
	`x > limits.weekly`:                 "config does not declare limits.weekly",
	`RETRIEVED in effective_provenance`: `did you mean "RETRIEVED_CONTENT"`,
	`RETRIEVED_CONTENT`:                 "not a condition",
	`x < 1 < 2`:                         `"<" at column 7`,
	`x > 1e999999999`:                   "finite",
	`x[-1]`:                             "an index",
	`match(x, "a")`:                     `did you mean "matches"`,
	`matches(x, "(")`:                   "missing closing )",
	`matches(x, 1)`:                     "quoted text",
	`under(x, "docs")`:                  "absolute",
	`has(x`:                             "expected )",
	strings.Repeat("(", 65) + "true" + strings.Repeat(")", 65): "64 levels",
	strings.Repeat("not ", 65) + "true":                        "64 levels",
	strings.Repeat("(", 1<<20):                                 "64 KiB",
}

func TestCompileErrorMessages(t *testing.T) {
	for source, expected := range compileErrors {
		if _, err := predicate.Compile(source, newConfig(t)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%.80s: got %v, expected %q", source, err, expected)
		}
	}
}

// FuzzPredicate checks that a condition and its negation return opposite results, or both fail.
func FuzzPredicate(f *testing.F) {
	for _, c := range evaluations {
		f.Add(c.source[:min(len(c.source), 200)], c.arguments)
	}
	declared := newConfig(f)
	f.Fuzz(func(t *testing.T, source, text string) {
		plain, err := predicate.Compile(source, declared)
		negated, negatedErr := predicate.Compile("not ("+source+")", declared)
		arguments, jsonErr := rawjson.Parse([]byte(text))
		if err != nil || negatedErr != nil || jsonErr != nil || strings.Contains(source, "recipient_domain") {
			return
		}
		a, errA := plain.Matches(predicate.Input{Arguments: arguments, Labels: run.User})
		b, errB := negated.Matches(predicate.Input{Arguments: arguments, Labels: run.User})
		if (errA == nil) != (errB == nil) || errA == nil && a == b {
			t.Errorf("%s: result %v (error: %v), negated result %v (error: %v)", source, a, errA, b, errB)
		}
	})
}

func TestRecipientEvaluationAllocationsAndLimit(t *testing.T) {
	p, err := predicate.Compile(`matches(body, "secret") and recipient_domain != "d0.test" or "x.test" in recipient_domains`, nil)
	if err != nil {
		t.Fatal(err)
	}
	newMailArguments := func(domains int, body string) rawjson.Value {
		to := make([]string, domains)
		for i := range to {
			to[i] = "a@d" + strconv.Itoa(i) + ".test"
		}
		return rawjson.From(map[string]any{"to": to, "body": body})
	}
	countAllocations := func(domains int) float64 {
		arguments := newMailArguments(domains, "hello")
		return testing.AllocsPerRun(1, func() {
			if matched, err := p.Matches(predicate.Input{Arguments: arguments, Labels: run.User}); matched || err != nil {
				t.Errorf("%d domains: Matches = %v, %v, expected false, nil", domains, matched, err)
			}
		})
	}
	if smallCount, largeCount := countAllocations(20), countAllocations(200); largeCount > 20*smallCount {
		t.Errorf("%v allocations for 20 domains, and %v for 200", smallCount, largeCount)
	}
	if matched, err := p.Matches(predicate.Input{Arguments: newMailArguments(1000, "a secret"), Labels: run.User}); !matched || err != nil {
		t.Errorf("1000 domains: Matches = %v, %v, expected true, nil", matched, err)
	}
	if _, err := p.Matches(predicate.Input{Arguments: newMailArguments(1001, "a secret"), Labels: run.User}); err == nil || !strings.Contains(err.Error(), "1000 domains") {
		t.Errorf("1001 domains: Matches error = %v, expected the domain limit error", err)
	}
}
