package engine_test

import (
	"context"
	"testing"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

const localPageURL = "http://localhost:3000/"

func newCleanBrowserFixture(t *testing.T) *fixture {
	parsed, err := policy.Parse("policy", []byte(`{use: [playwright], known: {url: [corp.example, "https://exact.example/"]}}`))
	require.NoError(t, err)
	return newFixture(t, func(options *engine.Options) { options.DefaultPolicy = parsed.Bind(nil) })
}

// newBrowserFixture returns a fixture whose run is tainted and whose open page is on loopback.
func newBrowserFixture(t *testing.T) *fixture {
	f := newCleanBrowserFixture(t)
	f.reportPage(localPageURL)
	return f
}

func newBrowserCall(tool, arguments string) *engine.Call {
	call := newCall("browser_"+tool, arguments)
	call.Process = engine.ServerProcess{Name: "browser"}
	return call
}

func newTypeCall() *engine.Call { return newBrowserCall("type", `{"target":"e2","text":"hello"}`) }

func formatPageSection(url string) string { return "### Page\n- Page URL: " + url }

func (f *fixture) reportPage(url string) {
	f.t.Helper()
	require.Equal(f.t, "decision on snapshot", f.runCall(newBrowserCall("snapshot", `{}`), formatPageSection(url)).Decision, policy.Allow)
}

func (f *fixture) finishCall(decision *engine.Decision, result engine.Result) {
	f.t.Helper()
	_, err := f.Report(f.t.Context(), decision, result)
	require.NoError(f.t, err)
	decision.Release()
}

func TestInputRunsOnlyOnTrustedHost(t *testing.T) {
	f := newBrowserFixture(t)
	for url, expected := range map[string]policy.Decision{
		localPageURL: policy.Allow, "http://127.0.0.2/": policy.Allow, "https://[::1]:8443/a": policy.Allow,
		"https://corp.example/a": policy.Allow, "https://corp.example:8443/": policy.Ask, "https://exact.example/": policy.Ask,
		"http://localhost.evil.test/": policy.Ask, "http://127.0.0.1.evil.test/": policy.Ask, "about:blank": policy.Ask,
	} {
		f.reportPage(url)
		require.Equal(t, url, f.runCall(newTypeCall(), "").Decision, expected)
	}
}

func TestInputOnTrustedHostIsStillChecked(t *testing.T) {
	f := newBrowserFixture(t)
	for _, test := range []struct{ tool, arguments, expectedRule string }{
		{"type", `{"target":"e2","text":"` + awsKey + `"}`, policy.RuleCredential},
		{"click", `{"target":"text=Approve"}`, policy.RuleCommit},
		{"drag", `{"startTarget":"e1","endTarget":"#bin"}`, policy.RuleCommit},
		{"fill_form", `{"fields":[{"target":"e1"},{"target":"#password"}]}`, policy.RuleCommit},
		{"click", `{"target":"e2","script":"1"}`, policy.RuleCommit},
		{"evaluate", `{"function":"() => 1"}`, policy.RuleCommit},
		{"file_upload", `{"paths":["/a"]}`, policy.RuleCommit},
		{"fill_form", `{"fields":[{"target":"e1"},{"target":"f1e2"}]}`, ""},
	} {
		require.Equal(t, test.tool+test.arguments, f.runCall(newBrowserCall(test.tool, test.arguments), "").Rule, test.expectedRule)
	}
}

func TestVisitDoesNotTrustHostAndApprovalOffersIt(t *testing.T) {
	f := newCleanBrowserFixture(t)
	const url = "https://shop.example/"
	navigate, input := newBrowserCall("navigate", `{"url":"`+url+`"}`), newTypeCall()
	require.Equal(t, "decision in a clean run", f.runCall(navigate, formatPageSection(url)).Decision, policy.Allow)
	decision := f.runCall(input, "")
	require.Equal(t, "decision", decision.Decision, policy.Ask)
	require.Equal(t, "first option", decision.GrantOptions[0].Description, "every URL on shop.example")
}

func TestOpenPageBecomesUnknown(t *testing.T) {
	for name, invalidatePage := range map[string]func(f *fixture, input *engine.Call){
		"tab change": func(f *fixture, _ *engine.Call) {
			f.runCall(newBrowserCall("tabs", `{"action":"select","index":1}`), formatPageSection(localPageURL))
		},
		"error": func(f *fixture, _ *engine.Call) {
			f.finishCall(f.authorize(newTypeCall()), engine.Result{Content: rawjson.MustParse(`{"isError":true,"content":[{"text":""}]}`)})
		},
		"timeout, even after a later result": func(f *fixture, _ *engine.Call) {
			f.finishCall(f.authorize(newBrowserCall("navigate_back", `{}`)), engine.Result{Failure: audit.Timeout})
			f.reportPage(localPageURL)
		},
		"call in flight": func(f *fixture, _ *engine.Call) {
			f.t.Cleanup(f.authorize(newBrowserCall("navigate_back", `{}`)).Release)
		},
		"overlapping results": func(f *fixture, _ *engine.Call) {
			first := f.authorize(newBrowserCall("snapshot", `{}`))
			f.runCall(newBrowserCall("navigate_back", `{}`), formatPageSection("https://evil.test/"))
			f.finishCall(first, newTextResult(formatPageSection(localPageURL)))
		},
		"call of another tenant": func(f *fixture, _ *engine.Call) {
			decision, err := f.Authorize(f.t.Context(), authn.Principal{Role: authn.Tenant, Tenant: "other"}, newBrowserCall("snapshot", `{}`))
			require.NoError(f.t, err)
			f.finishCall(decision, newTextResult(formatPageSection(localPageURL)))
		},
		"restart":       func(_ *fixture, input *engine.Call) { input.Process.RestartCount++ },
		"remote server": func(_ *fixture, input *engine.Call) { input.Process = engine.ServerProcess{} },
	} {
		t.Run(name, func(t *testing.T) {
			f, input := newBrowserFixture(t), newTypeCall()
			require.Equal(t, "decision before", f.runCall(newTypeCall(), "").Decision, policy.Allow)
			invalidatePage(f, input)
			require.Equal(t, "decision after", f.runCall(input, "").Decision, policy.Ask)
		})
	}
}

// With _meta.raw, the server omits its headings, so a console message can start the result.
func TestResultOfCallWithUnreviewedArgumentNamesNoPage(t *testing.T) {
	f := newCleanBrowserFixture(t)
	f.runCall(newBrowserCall("console_messages", `{"_meta":{"raw":true}}`), formatPageSection(localPageURL))
	require.Equal(t, "decision", f.runCall(newTypeCall(), "").Decision, policy.Ask)
}

func TestNavigationWaitsForInputInFlight(t *testing.T) {
	f := newBrowserFixture(t)
	input := f.authorize(newTypeCall())
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := f.Authorize(cancelled, testPrincipal, newBrowserCall("navigate_back", `{}`))
	if err == nil || err.Error() != "the call was cancelled while waiting for the browser lock" {
		t.Fatalf("got error %v, expected a cancelled wait", err)
	}
	f.finishCall(input, newTextResult(""))
	require.Equal(t, "decision", f.runCall(newBrowserCall("navigate_back", `{}`), "").Decision, policy.Allow)
}
