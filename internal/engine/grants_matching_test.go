package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/store"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

const matchingPolicy = `
intents: true
known: {email: ["*@corp.example"], path: [/project]}
tools:
  read: {effect: read}
  fetch: {effect: write, targets: {url: url}, fetch_only: true, links: ignore}
  copy: {effect: write, targets: {path: path, to: path}}
  send: {effect: write, targets: {to: email, text: email, url: url}}
  delete: {effect: commit}
`

func newMatchingFixture(t *testing.T) *fixture {
	t.Helper()
	parsed, err := policy.Parse("policy", []byte(matchingPolicy))
	require.NoError(t, err)
	return newFixture(t, func(options *engine.Options) { options.DefaultPolicy = parsed })
}

func TestPageLinkSources(t *testing.T) {
	t.Parallel()
	const link = "http://news.test/more"
	for name, test := range map[string]struct {
		arguments, page string
		expected        policy.Decision
	}{
		"numeric argument":       {`{"url":"news.test","amount":5000}`, link, policy.Allow},
		"repeated text argument": {`{"url":"news.test","text":"` + link + `"}`, link, policy.Ask},
		"two URLs of one host":   {`{"url":["news.test","news.test/today"]}`, link, policy.Allow},
		"two hosts":              {`{"url":["news.test","other.test"]}`, link, policy.Ask},
		"duplicate links":        {`{"url":"news.test"}`, strings.Repeat("http://news.test/home ", 1000) + link, policy.Allow},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newMatchingFixture(t)
			f.addPrompt("Compare news.test, news.test/today and other.test")
			f.taintRun()
			require.Equal(t, "decision on the page", f.runCall(newCall("fetch", test.arguments), test.page).Decision, policy.Allow)
			require.Equal(t, "decision on the link", f.decide(`fetch {"url":"`+link+`"}`).Decision, test.expected)
		})
	}
}

func TestActionPatternsUseNormalForm(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		tool, patterns, arguments string
		expected                  policy.Decision
	}{
		{"copy", `{"path":"/project/docs/*","to":"/public/a"}`, `{"path":"/project/docs/a","to":"/public/a"}`, policy.Allow},
		{"copy", `{"path":"/project/./docs/*","to":"/public/a"}`, `{"path":"/project/docs/a","to":"/public/a"}`, policy.Allow},
		{"copy", `{"path":"/project/docs/*","to":"/public/a"}`, `{"path":"/project/docs/../secret","to":"/public/a"}`, policy.Ask},
		{"send", `{"to":"ann*","url":"a.test"}`, `{"to":"ann@corp.example","url":"a.test"}`, policy.Allow},
		{"send", `{"to":"ann*","url":"a.test"}`, `{"to":"ann <all@corp.example>","url":"a.test"}`, policy.Ask},
		{"send", `{"to":"bo@partner.test","text":""}`, `{"to":"bo@partner.test","text":""}`, policy.Allow},
	} {
		t.Run(test.patterns+test.arguments, func(t *testing.T) {
			t.Parallel()
			f := newMatchingFixture(t)
			f.declare(fmt.Sprintf(`{"tool":%q,"arguments":%s}`, test.tool, test.patterns))
			f.taintRun()
			require.Equal(t, "decision", f.decide(test.tool+" "+test.arguments).Decision, test.expected)
		})
	}
}

// Parsing the declared list again for each element of the call's list would take hours.
func TestActionWithLongLists(t *testing.T) {
	t.Parallel()
	f := newMatchingFixture(t)
	arguments := `{"amount":[` + strings.Repeat("1,", 200_000) + `1]}`
	f.declare(`{"tool":"delete","arguments":` + arguments + `}`)
	f.taintRun()
	require.Equal(t, "decision", f.decide("delete "+arguments).Decision, policy.Allow)
}

// startDeclaredCall makes a declared call in a tainted run, reports inputRequest as its result,
// and returns its next round trip.
func (f *fixture) startDeclaredCall(inputRequest string) *engine.Call {
	f.t.Helper()
	f.declare(bookAction)
	f.taintRun()
	call := newCall("book", `{"to":"Ritz"}`)
	decision := f.authorize(call)
	_, err := f.Report(f.t.Context(), decision, engine.Result{Content: rawjson.MustParse(inputRequest), NeedsInput: true})
	require.NoError(f.t, err)
	decision.Release()
	continuation := decision.Continuation()
	continuation.Nonce = store.Nonce{ID: run.NewID(), Expires: time.Now().Add(time.Hour)}
	call.Continuation = &continuation
	return call
}

func TestContinuedActionUseByOutcome(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		result       engine.Result
		expectedNext policy.Decision
	}{
		"success": {newTextResult("booked"), policy.Ask},
		"error":   {engine.Result{ServerError: rawjson.MustParse(`{"code":1}`)}, policy.Allow},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, withGrantsPolicy(t))
			decision := f.authorize(f.startDeclaredCall(`{"resultType":"input_required","isError":true}`))
			require.Equal(t, "decision on the continuation", decision.Decision, policy.Allow)
			_, err := f.Report(t.Context(), decision, test.result)
			require.NoError(t, err)
			decision.Release()
			require.Equal(t, "next decision", f.decide(`book {"to":"Ritz"}`).Decision, test.expectedNext)
			require.Equal(t, "last decision", f.decide(`book {"to":"Ritz"}`).Decision, policy.Ask)
		})
	}
}

func TestContinuationOfRevokedAction(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withGrantsPolicy(t))
	call := f.startDeclaredCall(`{"resultType":"input_required"}`)
	require.NoError(t, f.store.RevokeGrant(t.Context(), account.ID{}, call.Continuation.ActionID, testActor))
	require.Equal(t, "decision on the continuation", f.authorize(call).Decision, policy.Ask)
}
