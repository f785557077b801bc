package engine_test

import (
	"testing"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/store"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

const fetchablePolicy = `
known: {email: [ann@corp.example]}
tools:
  request: {effect: write, targets: {url: url}}
  post: {effect: write, targets: {url: url}}
  notify: {effect: write, targets: {url: url}, trusted_output: true}
  fetch: {effect: write, targets: {url: url}, fetch_only: true}
  send: {effect: write, targets: {to: email}}
  search: {effect: read, vouches: [{kind: url, path: $, fetch_only: true}]}
  lookup: {effect: read, vouches: [{kind: url, path: $}]}
`

func TestFetchedURLIsNotTrustedForOtherData(t *testing.T) {
	t.Parallel()
	parsed, err := policy.Parse("policy", []byte(fetchablePolicy))
	require.NoError(t, err)
	const url = "http://site.example/a"
	for _, first := range []struct {
		tool, arguments  string
		expectedWithData policy.Decision
	}{
		{"request", `{"url":"` + url + `"}`, policy.Ask},
		{"fetch", `{"url":"` + url + `","amount":5000}`, policy.Ask},
		{"search", `{}`, policy.Ask},
		{"request", `{"url":"` + url + `","amount":5000}`, policy.Ask},
		{"request", `{"url":"` + url + `","to":"GET"}`, policy.Ask},
		{"request", `{"url":"` + url + `","text":""}`, policy.Ask},
		{"request", `{"url":"` + url + `","text":{}}`, policy.Ask},
		{"request", `{"url":"` + url + `","text":{"method":"GET"}}`, policy.Ask},
		{"post", `{"url":"` + url + `","text":"a report"}`, policy.Ask},
		{"notify", `{"url":"` + url + `","text":"a report"}`, policy.Allow},
		{"request", `{"text":["a report"],"url":"` + url + `"}`, policy.Allow},
		{"request", `{"url":"` + url + `","text":"a report"}`, policy.Allow},
		{"lookup", `{}`, policy.Allow},
	} {
		expectedWithOtherKeys := policy.Ask
		if first.tool == "notify" || first.tool == "lookup" {
			expectedWithOtherKeys = policy.Allow
		}
		for _, isDetached := range []bool{false, true} {
			f := newFixture(t, func(options *engine.Options) { options.DefaultPolicy = parsed })
			principal := testPrincipal
			if isDetached {
				task, err := f.store.OpenRun(t.Context(), store.Task{Tenant: authn.DefaultTenant, MaxActive: 1})
				require.NoError(t, err)
				principal = authn.Principal{Tenant: task.Tenant, RunID: task.ID}
				_, err = f.reportDetached(f.authorizeDetached(principal, newCall(first.tool, first.arguments), engine.Detached{}).ID, url)
				require.NoError(t, err)
			} else {
				f.runCall(newCall(first.tool, first.arguments), url)
			}
			searchDecision, err := f.Authorize(t.Context(), principal, newCall("search", `{}`)) // taints the run after a trusted output
			require.NoError(t, err)
			_, err = f.Report(t.Context(), searchDecision, newTextResult(""))
			require.NoError(t, err)
			searchDecision.Release()
			for _, next := range []struct {
				tool, arguments string
				expected        policy.Decision
			}{
				{"request", `{"url":"` + url + `","text":"secret"}`, first.expectedWithData},
				{"request", `{"url":"` + url + `"}`, policy.Allow},
				{"request", `{"url":"` + url + `","text":{"method":"POST","body":"secret"}}`, expectedWithOtherKeys},
				{"request", `{"url":"` + url + `","text":"secret","path":true}`, expectedWithOtherKeys},
				{"post", `{"url":"` + url + `","text":""}`, expectedWithOtherKeys},
				{first.tool, first.arguments, policy.Allow},
				{"fetch", `{"url":"https://site.example/a","amount":9}`, policy.Allow},
				{"fetch", `{"url":"` + url + `?secret"}`, policy.Ask},
				{"send", `{"to":"ann@corp.example","text":"See ` + url + `"}`, policy.Allow},
			} {
				decision, err := f.Authorize(t.Context(), principal, newCall(next.tool, next.arguments))
				require.NoError(t, err)
				if decision.Decision == policy.Allow {
					decision.Release()
				}
				if decision.Decision != next.expected {
					t.Errorf("%s %s after %s %s (detached: %t): got %s, expected %s",
						next.tool, next.arguments, first.tool, first.arguments, isDetached, decision.Decision, next.expected)
				}
			}
		}
	}
}
