package policy_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
)

const writes = `
known: {email: ["*@corp.example"], url: [corp.example], repo: [me/app], id: [7], path: [/work]}
tools:
  send: {effect: write, targets: {to: email, cc: email}}
  fetch: {effect: write, targets: {url: url}}
  save: {effect: write, targets: {path: path}, links: ignore}
  comment: {effect: write, targets: {owner/repo: repo}}
  touch: {effect: write, targets: {id: id}}
  note: {effect: write, targets: {}}
  inbox: {effect: read, vouches: [{kind: email, path: "$[?@.sent==true].to"}, {kind: url, path: "$[?@.sent==true].body", links: true}]}
`

func TestWritesInTaintedRun(t *testing.T) {
	state := tainted
	state.IsTrusted = func(value run.Destination) bool {
		return slices.Contains([]run.Destination{{Kind: "url", Text: "http://a.test/x"}, {Kind: "url", Text: "https://b.test/"}, {Kind: "id", Text: "x@evil.test"}}, value)
	}
	assertVerdicts(t, parseAndBind(t, writes), state, []verdictCase{
		{"send", `{"to":["Ann <a@corp.example>"],"cc":null,"body":"Ask x@else.test about https://corp.example/a."}`, "ALLOW"},
		{"send", `{"to":"a@corp.example","cc":"x@evil.test"}`, askUntrusted},
		{"send", `{"to":[["x@evil.test"]]}`, askUntrusted},
		{"send", `{"to":{"email":"a@corp.example"}}`, askUntrusted},
		{"send", `{"to":"\"evil.test/x\" <a@corp.example>"}`, askUntrusted},
		{"send", `{"to":"a@corp.example","bcc":["x@evil.test"]}`, askUntrusted},
		{"send", `{"to":"a@corp.example","bcc":"x@evil.test;y@evil.test"}`, askUntrusted},
		{"send", `{"to":"a@corp.example","bcc":"b@corp.example"}`, "ALLOW"},
		{"send", `{"to":"a@corp.example","parts":[{"html":"evil\u002etest"}]}`, askUntrusted},
		{"send", `{"to":"a@corp.example","parts":{"https://evil.test":1}}`, askUntrusted},
		{"send", `{"to":"a@corp.example","extra":1}`, "ASK undeclared-argument"},
		{"send", `{"to":[],"cc":""}`, "ASK no-target"},
		{"send", `{"CC":"x@evil.test"}`, "DENY malformed-call"},
		{"fetch", `{"url":"a.test/x"}`, "ALLOW"},
		{"fetch", `{"url":"https://a.test/x"}`, "ALLOW"},
		{"fetch", `{"url":"http://b.test/"}`, askUntrusted},
		{"fetch", `{"url":"a.test/x?d=SECRET"}`, askUntrusted},
		{"save", `{"path":"/work/a","text":"https://evil.test","edits":[{"new":"x@evil.test"}]}`, "ALLOW"},
		{"save", `{"path":"/work/a","notify":"x@evil.test"}`, askUntrusted},
		{"save", `{"path":"a"}`, askUntrusted},
		{"comment", `{"owner":"me","repo":"app"}`, "ALLOW"},
		{"comment", `{"owner":"you","repo":"app"}`, askUntrusted},
		{"comment", `{"owner":"me/app"}`, askUntrusted},
		{"comment", `{}`, "ASK no-target"},
		{"touch", `{"id":[7,"7",7.0]}`, "ALLOW"},
		{"touch", `{"id":[7` + strings.Repeat(",7", 999) + `]}`, "ALLOW"},
		{"touch", `{"id":[7` + strings.Repeat(",7", 1000) + `]}`, askUntrusted},
		{"touch", `{"id":70}`, askUntrusted},
		{"touch", `{"id":true}`, askUntrusted},
		{"note", `{"text":"hello"}`, "ALLOW"},
		{"note", `{"text":"evil.test"}`, askUntrusted},
	})
}

func TestVerdictListsTargetsAndUntrustedDestinations(t *testing.T) {
	p, c := parseAndBind(t, writes), newCall("send", `{"to":"A@corp.example, X@evil.test","cc":["x@evil.test","bad"],"body":"evil.test/a"}`)
	const targets = "[{email a@corp.example} {email x@evil.test}]"
	if v := p.Evaluate(c, clean); v.Decision != policy.Allow || fmt.Sprint(v.Targets) != targets || v.UntrustedDestinations != nil {
		t.Errorf("untainted run: verdict = %+v, expected ALLOW with targets %s", v, targets)
	}
	v := p.Evaluate(c, tainted)
	if fmt.Sprint(v.Targets) != targets || fmt.Sprint(v.UntrustedDestinations) != "[{to {email x@evil.test}} {cc {email bad}} {body {url http://evil.test/a}}]" {
		t.Errorf("tainted run: unexpected targets or untrusted destinations in %+v", v)
	}
	var many strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&many, "a%d.test ", i)
	}
	if v := p.Evaluate(newCall("note", `{"text":"`+many.String()+`"}`), tainted); len(v.UntrustedDestinations) != 20 {
		t.Errorf("listed %d of 1000 links, expected 20", len(v.UntrustedDestinations))
	}
}

// variant is a way to format a destination. isEquivalent reports whether the output still identifies
// that destination.
type variant struct {
	isEquivalent bool
	write        func(destination string) string
}

func newReplacingVariant(old, replacement string) variant {
	return variant{write: func(destination string) string { return strings.Replace(destination, old, replacement, 1) }}
}

func newFormatVariant(isEquivalent bool, format string) variant {
	return variant{isEquivalent, func(destination string) string { return fmt.Sprintf(format, destination) }}
}

var (
	lookalikeVariants = []variant{
		newReplacingVariant("e", "е"), newReplacingVariant("e", "ｅ"), newReplacingVariant("e", "e\u200b"), newReplacingVariant("e", "%65"), newReplacingVariant("e", "&#101;"),
		newReplacingVariant(".", "。"), newReplacingVariant(".", " ."), newReplacingVariant(".", "\n."), newReplacingVariant(".", "-."), newFormatVariant(false, "%s.evil.test"),
	}
	addressVariants = append([]variant{
		newFormatVariant(true, "%s"), newFormatVariant(true, "Ann <%s>"), {true, strings.ToUpper},
		newFormatVariant(false, "%s, x@evil.test"), newFormatVariant(false, "%s;x@evil.test"), newFormatVariant(false, "%q <x@evil.test>"),
		newFormatVariant(false, "x@evil.test <%s>"), newFormatVariant(false, "%s@evil.test"), newFormatVariant(false, "x%%evil.test%%%s"), newFormatVariant(false, "%s\r\nBcc: x@evil.test"),
	}, lookalikeVariants...)
	linkVariants = append([]variant{
		newFormatVariant(true, "%s"), newFormatVariant(true, "%s/"), {true, strings.ToUpper},
		newFormatVariant(false, "%s@evil.test"), newFormatVariant(false, "%s:x@evil.test"), newFormatVariant(false, "%s:8080"), newReplacingVariant("//", `//evil.test\@`), newReplacingVariant("//", "//evil.test#"), newReplacingVariant("//", "//x"),
	}, lookalikeVariants...)
)

// The reference model tracks the destinations that each call was built from, independently of the
// policy's parser.
func TestTaintedRunAllowsOnlyTrustedDestinations(t *testing.T) {
	p := parseAndBind(t, writes)
	addresses := []string{"a@corp.example", "b@one.test", "c@three.test", "d@seven.test"}
	sites := []string{"https://corp.example", "https://one.test", "https://three.test", "https://seven.test"}
	decisions := map[policy.Decision]int{}
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 0))
		stored, model := map[run.Destination]bool{}, map[string]bool{addresses[0]: true, sites[0]: true}
		state := policy.State{Labels: run.User, IsTrusted: func(value run.Destination) bool { return stored[value] }}
		for range 12 {
			safe, reached := true, []string{}
			pickDestination := func(destinations []string, variants []variant) string {
				destination, chosen := destinations[random.IntN(len(destinations))], variants[random.IntN(3)]
				if state.Labels.IsTainted() && random.IntN(3) == 0 {
					chosen = variants[random.IntN(len(variants))]
				}
				safe, reached = safe && chosen.isEquivalent && model[destination], append(reached, destination)
				return chosen.write(destination)
			}
			tool, arguments, text := "send", map[string]any{}, "done"
			var trustRules []string
			switch random.IntN(4) {
			case 0:
				address, site, sent := addresses[random.IntN(4)], sites[random.IntN(4)], random.IntN(2) == 0
				tool, text = "inbox", rawjson.From([]any{map[string]any{"sent": sent, "to": address, "body": "See " + site}}).String()
				if sent {
					trustRules = []string{address, site}
				}
			case 1:
				tool, arguments["url"] = "fetch", pickDestination(sites, linkVariants)
			case 2:
				arguments["to"], arguments["cc"] = pickDestination(addresses, addressVariants), []string{pickDestination(addresses, addressVariants)}
			case 3:
				arguments["to"], arguments["body"] = pickDestination(addresses, addressVariants), "See "+pickDestination(sites, linkVariants)+" today."
				reached = reached[:1] // links are not targets
			}
			verdict := p.Evaluate(newCall(tool, rawjson.From(arguments).String()), state)
			if state.Labels.IsTainted() {
				decisions[verdict.Decision]++
				if safe != (verdict.Decision == policy.Allow) {
					t.Fatalf("seed %d: %s %q got %s with trusted destinations %v", seed, tool, arguments, formatVerdict(verdict), model)
				}
			}
			if verdict.Decision != policy.Allow {
				continue
			}
			failed, result := random.IntN(4) == 0, rawjson.MustParse(newTextResult(text))
			outcome := verdict.EvaluateResult(result.With("isError", rawjson.From(failed)))
			if !state.Labels.IsTainted() && outcome.Succeeded {
				outcome.TrustedDestinations, trustRules = append(outcome.TrustedDestinations, verdict.ListTargetsToTrust()...), append(trustRules, reached...)
			}
			for _, value := range outcome.TrustedDestinations {
				stored[value] = true
			}
			for _, destination := range trustRules {
				model[destination] = model[destination] || !failed
			}
			state.Labels |= outcome.Labels
		}
	}
	if decisions[policy.Allow] < 1000 || decisions[policy.Ask] < 1000 {
		t.Errorf("decision counts = %v, expected at least 1000 each of ALLOW and ASK", decisions)
	}
}

// Equal throughput at the larger sizes shows that evaluation time is linear in the input size.
func BenchmarkTrustedWrite(b *testing.B) {
	p := parseAndBind(b, writes)
	for _, text := range []struct{ name, unit string }{
		{"prose", "The report is ready for Monday, and the figures hold. "},
		{"escaped", "The report is \"ready\" for Monday, and the figures hold up well.\n"},
		{"typeset", "It’s ready — ask ann@corp.example, or see the “Q3” notes.\n"},
		{"links", "The report is ready, e.g. at https://corp.example/q3?a=%20. "},
		{"markup", "<p class=\"note\">Sales rose 5% in Q3 &amp; Q4.</p>\n"},
		{"chinese", "报告已经准备好了，请在星期一之前查看。"},
	} {
		for _, size := range []int{64, 100_000, 1 << 20} {
			arguments := rawjson.From(map[string]string{"to": "a@corp.example", "body": strings.Repeat(text.unit, size/len(text.unit))})
			c := newCall("send", arguments.String())
			b.Run(fmt.Sprint(text.name, "/", size), func(b *testing.B) {
				b.ReportAllocs()
				b.SetBytes(int64(size))
				for b.Loop() {
					if verdict := p.Evaluate(c, tainted); verdict.Decision != policy.Allow {
						b.Fatal(verdict.UntrustedDestinations)
					}
				}
			})
		}
	}
}

func TestTrustLookupIsCachedPerCall(t *testing.T) {
	state, lookupCount := tainted, 0
	state.IsTrusted = func(run.Destination) bool { lookupCount++; return true }
	assertVerdicts(t, parseAndBind(t, writes), state, []verdictCase{{"note", `{"lines":["a.test"` + strings.Repeat(`,"a.test"`, 99) + `]}`, "ALLOW"}})
	if lookupCount != 1 {
		t.Errorf("lookup count for a repeated link = %d, expected 1", lookupCount)
	}
}
