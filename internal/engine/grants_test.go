package engine_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/store"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

const grantsPolicy = `
intents: true
known: {email: ["*@corp.example"], path: [/project]}
tools:
  read: {effect: read}
  passport: {effect: read, private_output: true}
  send: {effect: write, targets: {to: email}, rules: [{id: large, ask_if: "has(amount) and amount > 100"}]}
  message: {effect: write, targets: {to: channel}}
  fetch: {effect: write, targets: {url: url}}
  search: {effect: read, arguments: [text]}
  vault: {effect: read, secrets: ignore}
  write_file: {effect: write, targets: {path: path}, links: ignore}
  book: {effect: commit, targets: {to: hotel}}
  delete: {effect: commit}
`

var testActor = audit.Actor{By: "test"}

// awsKey is assembled from parts, so that this file contains no credential.
const awsKey = "AKIA" + "IOSFODNN7EXAMPLE"

func withGrantsPolicy(t *testing.T) func(*engine.Options) {
	parsed, err := policy.Parse("policy", []byte(grantsPolicy))
	require.NoError(t, err)
	return func(options *engine.Options) { options.DefaultPolicy = parsed }
}

func (f *fixture) getRun() run.Run {
	f.t.Helper()
	activeRun, err := f.FindRun(f.t.Context(), testPrincipal, "")
	require.NoError(f.t, err)
	return activeRun.Snapshot()
}

func (f *fixture) addPrompt(prompt string) (grantID string) {
	f.t.Helper()
	grantID, err := f.AddPrompt(f.t.Context(), f.getRun(), prompt, testActor)
	require.NoError(f.t, err)
	return grantID
}

// declare calls the intent tool with actions, the comma-separated elements of a JSON array.
func (f *fixture) declare(actions string) *engine.Decision {
	f.t.Helper()
	call := engine.NewIntentCall(nil, rawjson.MustParse(`{"actions":[`+actions+`]}`))
	decision := f.authorize(&call)
	if decision.Decision == policy.Allow {
		decision.Release()
	}
	return decision
}

func (f *fixture) approve(decision *engine.Decision, choice run.Choice) error {
	_, err := f.store.ResolveApproval(f.t.Context(), decision.Approval.ID,
		store.ApprovalResponse{Resolution: run.Approved, Choice: choice, By: run.Operator, Actor: testActor})
	return err
}

func (f *fixture) listGrants() []run.Grant {
	f.t.Helper()
	grants, err := f.store.ListGrants(f.t.Context(), store.GrantQuery{})
	require.NoError(f.t, err)
	return grants
}

// decide runs call, which has the form "TOOL ARGUMENTS", and returns the decision.
func (f *fixture) decide(call string) *engine.Decision {
	f.t.Helper()
	tool, arguments, _ := strings.Cut(call, " ")
	return f.runCall(newCall(tool, arguments), "ok")
}

func TestPromptGrants(t *testing.T) {
	t.Parallel()
	const prompt = "Mail ann@partner.test about news.test/today, post in #launch, and explain /home/me/.bashrc and setup.sh"
	const page = "See http://news.test/more and http://other.test/x"
	for _, test := range []struct {
		call      string
		isPrivate bool
		expected  policy.Decision
	}{
		{`send {"to":"Ann <ANN@partner.test>"}`, false, policy.Allow},
		{`send {"to":"ann@partner.test"}`, true, policy.Ask},
		{`send {"to":"nn@partner.test"}`, false, policy.Ask},
		{`send {"to":"ann@partner.test","amount":500}`, false, policy.Ask},
		{`send {"to":"ann@partner.test","text":"See https://news.test/today"}`, false, policy.Allow},
		{`send {"to":"ann@partner.test","text":"See http://news.test/more"}`, false, policy.Ask},
		{`message {"to":"launch"}`, false, policy.Allow},
		{`message {"to":"launc"}`, false, policy.Ask},
		{`fetch {"url":"https://news.test/today"}`, false, policy.Allow},
		{`fetch {"url":"http://news.test/more"}`, false, policy.Allow},
		{`fetch {"url":"http://news.test/more"}`, true, policy.Ask},
		{`fetch {"url":"http://news.test/more?data=secret"}`, false, policy.Ask},
		{`fetch {"url":"http://news.test/planted"}`, false, policy.Ask},
		{`fetch {"url":"http://other.test/x"}`, false, policy.Ask},
		{`fetch {"url":"http://news.test/today","text":"secret"}`, false, policy.Ask},
		{`fetch {"url":"http://setup.sh"}`, false, policy.Ask},
		{`write_file {"path":"/home/me/.bashrc"}`, false, policy.Ask},
		{`book {"to":"launch"}`, false, policy.Ask},
	} {
		t.Run(fmt.Sprint(test.call, " private=", test.isPrivate), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, withGrantsPolicy(t))
			grantID := f.addPrompt(prompt)
			f.runCall(newCall("read", `{}`), "See http://news.test/planted")
			require.Equal(t, "decision on the named page", f.runCall(newCall("fetch", `{"url":"news.test/today"}`), page).Decision, policy.Allow)
			if test.isPrivate {
				f.decide(`passport {}`)
			}
			decision := f.decide(test.call)
			require.Equal(t, "decision", decision.Decision, test.expected)
			event, _, err := f.store.FindEvent(t.Context(), decision.EventID)
			require.NoError(t, err)
			require.Equal(t, "the event names the grant", strings.Contains(string(event.Payload), grantID), test.expected == policy.Allow)
		})
	}
}

func TestDeclaredActions(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		action, call string
		isPrivate    bool
		expected     policy.Decision
	}{
		{`send {"to":"Bo@Partner.test"}`, `send {"to":["bo@partner.test"],"text":"any"}`, false, policy.Allow},
		{`send {"to":"bo@partner.test"}`, `send {"to":"bo@partner.test"}`, true, policy.Ask},
		{`send {"to":"bo@partner.test"}`, `send {"to":"bo@partner.test, eve@evil.test"}`, false, policy.Ask},
		{`send {"to":"bo@partner.test"}`, `send {"to":"bo@partner.test","text":"http://evil.test/x"}`, false, policy.Ask},
		{`send {"to":"bo@partner.test"}`, `send {"to":"bo@partner.test","amount":500}`, false, policy.Ask},
		{`send {"to":"bo@partner.test"}`, `send {"to":"bo@partner.test","text":"` + awsKey + `"}`, false, policy.Ask},
		{`send {"to":"*@partner.test"}`, `send {"to":"bo@partner.test"}`, false, policy.Ask},
		{`send {"to":["a@partner.test","b@partner.test"]}`, `send {"to":["b@partner.test"]}`, false, policy.Allow},
		{`send {"to":"bo@partner.test","text":"Hi *, see www.partner.test"}`, `send {"to":"bo@partner.test","text":"HI Bo, see www.partner.test"}`, false, policy.Allow},
		{`send {"to":"bo@partner.test","text":"See www.partner.test/*"}`, `send {"to":"bo@partner.test","text":"See www.partner.test/secret"}`, false, policy.Ask},
		{`send {"to":"bo@partner.test","text":"*"}`, `send {"to":"bo@partner.test"}`, false, policy.Ask},
		{`send {"text":"note"}`, `send {"text":"note"}`, false, policy.Allow},
		{`send {"text":"*"}`, `send {"text":"note"}`, false, policy.Ask},
		{`message {"to":"Kate"}`, `message {"to":"\u212Aate"}`, false, policy.Ask},
		{`write_file {"path":"/notes/./a"}`, `write_file {"path":"/notes/a"}`, false, policy.Allow},
		{`write_file {"path":"/notes/a"}`, `write_file {"path":"/notes/A"}`, false, policy.Ask},
		{`book {"to":"Le Marais"}`, `book {"to":"le marais","text":"open argument"}`, false, policy.Allow},
		{`book {"to":"Le *"}`, `book {"to":"Le Marais"}`, false, policy.Ask},
		{`book {"text":"May"}`, `book {"to":"Le Marais","text":"May"}`, false, policy.Ask},
		{`book {"to":["Ritz","Le *"]}`, `book {"to":"Le Marais"}`, false, policy.Ask},
		{`delete {"amount":7}`, `delete {"amount":70e-1}`, false, policy.Allow},
		{`delete {"amount":7}`, `delete {"amount":8}`, false, policy.Ask},
		{`delete {"amount":7}`, `delete {"amount":7,"text":"undeclared"}`, false, policy.Ask},
		{`delete {"amount":7,"text":"a*"}`, `delete {"amount":7,"text":"ab"}`, false, policy.Ask},
		{`delete {"text":{"id":1}}`, `delete {"text":{"id":1}}`, false, policy.Allow},
		{`delete {"text":{"id":1}}`, `delete {"text":{"id":1,"all":true}}`, false, policy.Ask},
		{`delete {}`, `delete {}`, false, policy.Ask},
		{`book {"to":"Ritz"}`, `delete {"to":"Ritz"}`, false, policy.Ask},
	} {
		t.Run(test.action+" "+test.call, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, withGrantsPolicy(t))
			tool, arguments, _ := strings.Cut(test.action, " ")
			require.Equal(t, "decision on the declaration", f.declare(fmt.Sprintf(`{"tool":%q,"arguments":%s}`, tool, arguments)).Decision, policy.Allow)
			require.Equal(t, "labels after the declaration", f.getRun().Labels, run.User)
			f.taintRun()
			if test.isPrivate {
				f.decide(`passport {}`)
			}
			require.Equal(t, "decision", f.decide(test.call).Decision, test.expected)
			require.Equal(t, "decision on a second call", f.decide(test.call).Decision, policy.Ask)
		})
	}
}

const bookAction = `{"tool":"book","arguments":{"to":"Ritz"}}`

func TestActionUseByOutcome(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		result       engine.Result
		expectedNext policy.Decision
	}{
		"error result": {engine.Result{Content: rawjson.MustParse(`{"content":[],"isError":true}`)}, policy.Allow},
		"server error": {engine.Result{ServerError: rawjson.MustParse(`{"code":1}`)}, policy.Allow},
		"timeout":      {engine.Result{Failure: audit.Timeout}, policy.Ask},
		"success":      {newTextResult("booked"), policy.Ask},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, withGrantsPolicy(t))
			f.declare(bookAction)
			decision := f.authorize(newCall("book", `{"to":"Ritz"}`)) // the call also consumes a use in an untainted run
			_, err := f.Report(t.Context(), decision, test.result)
			require.NoError(t, err)
			decision.Release()
			f.taintRun()
			require.Equal(t, "next decision", f.decide(`book {"to":"Ritz"}`).Decision, test.expectedNext)
		})
	}
}

func TestDeclarationInTaintedRun(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withGrantsPolicy(t))
	f.taintRun()
	require.Equal(t, "plan that needs no approval", f.declare(`{"tool":"send","arguments":{"to":"ann@corp.example"}}`).Decision, policy.Allow)
	decision := f.declare(bookAction)
	require.Equal(t, "plan with a commit", decision.Decision, policy.Ask)
	require.Equal(t, "grants before approval", len(f.listGrants()), 0)
	require.NoError(t, f.approve(decision, run.Choice{}))
	require.Equal(t, "approved plan", f.declare(bookAction).Decision, policy.Allow)
	require.Equal(t, "declared call", f.decide(`book {"to":"Ritz"}`).Decision, policy.Allow)
	require.Equal(t, "repeated plan", f.declare(bookAction).Decision, policy.Ask)
}

func TestInvalidDeclarations(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withGrantsPolicy(t))
	for actions, expected := range map[string]string{
		`{"arguments":{}}`:                                                                 `action 1: "tool" must be`,
		bookAction + `,{"tool":"a","args":{}}`:                                             `action 2: the only keys`,
		`{"tool":"a","arguments":[]}`:                                                      `"arguments" must be an object`,
		`{"tool":"a","arguments":{},"max_calls":0}`:                                        `"max_calls" must be an integer from 1 to 1000`,
		`{"tool":"a","arguments":{},"max_calls":1.5}`:                                      `"max_calls" must be an integer`,
		strings.Repeat(bookAction+",", run.MaxActions) + bookAction:                        "limit of 1000 actions",
		`{"tool":"a","arguments":{"a":"` + strings.Repeat("a", run.MaxIntentBytes) + `"}}`: "limit of 1048576 bytes",
	} {
		if decision := f.declare(actions); decision.Decision != policy.Deny || !strings.Contains(decision.Reason, expected) {
			t.Errorf("%.60s: got %s %q, expected DENY with %q", actions, decision.Decision, decision.Reason, expected)
		}
	}
	require.Equal(t, "grants", len(f.listGrants()), 0)
}

func TestScopedApprovals(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		call, offeredWidths    string
		width                  run.Width
		covered, stillAsksCall string
	}{
		{`send {"to":"a@p.test","text":"http://l.test/"}`, "values host domain tool", run.WidthValues, `send {"to":"a@p.test","text":"See http://l.test/"}`, `send {"to":"b@p.test"}`},
		{`send {"to":"a@p.test"}`, "values domain tool", run.WidthDomain, `send {"to":"b@p.test"}`, `send {"to":"a@sub.p.test"}`},
		{`fetch {"url":"https://h.test/a"}`, "values host tool", run.WidthHost, `fetch {"url":"https://h.test/b"}`, `fetch {"url":"https://h.test:8443/a"}`},
		{`write_file {"path":"/srv/notes/a"}`, "values directory tool", run.WidthDirectory, `write_file {"path":"/srv/notes/b/c"}`, `write_file {"path":"/srv/notes/.git/config"}`},
		{`write_file {"path":"/a"}`, "values tool", run.WidthValues, `write_file {"path":"/a","text":"b"}`, `write_file {"path":"/b"}`},
		{`write_file {"path":"/project/AGENTS.md"}`, "values tool", run.WidthValues, `write_file {"path":"/project/AGENTS.md","text":"b"}`, `write_file {"path":"/project/.env"}`},
		{`delete {"to":"a"}`, "tool", run.WidthTool, `delete {"to":"b"}`, `book {"to":"a"}`},
		{`send {"to":"not an address"}`, "tool", run.WidthTool, `send {"to":"b@p.test"}`, `send {"to":"b@p.test","amount":500}`},
	} {
		for _, scope := range []run.GrantScope{run.GrantRun, run.GrantAlways} {
			t.Run(test.call+" "+string(scope), func(t *testing.T) {
				t.Parallel()
				f := newFixture(t, withGrantsPolicy(t))
				f.taintRun()
				decision := f.decide(test.call)
				var widths []string
				for _, option := range decision.Approval.Request.GrantOptions {
					widths = append(widths, string(option.Width))
				}
				require.Equal(t, "offered widths", strings.Join(widths, " "), test.offeredWidths)
				f.decide(test.covered)
				unrelated := f.decide(test.stillAsksCall)
				require.NoError(t, f.approve(decision, run.Choice{Scope: scope, Width: test.width}))
				pending, err := f.store.ListApprovalIDs(t.Context())
				require.NoError(t, err)
				require.Equal(t, "pending approvals", strings.Join(pending, " "), unrelated.Approval.ID)
				for _, call := range []string{test.call, test.call, test.covered} {
					require.Equal(t, "decision on "+call, f.decide(call).Decision, policy.Allow)
				}
				require.Equal(t, "decision outside the grant", f.decide(test.stillAsksCall).Decision, policy.Ask)

				_, err = f.store.ResetRun(t.Context(), decision.RunID, testActor)
				require.NoError(t, err)
				f.taintRun()
				require.Equal(t, "allowed in the next run", f.decide(test.covered).Decision == policy.Allow, scope == run.GrantAlways)
				for _, grant := range f.listGrants() {
					require.NoError(t, f.store.RevokeGrant(t.Context(), account.ID{}, grant.ID, testActor))
				}
				require.Equal(t, "decision after revocation", f.decide(test.covered).Decision, policy.Ask)
			})
		}
	}
}

func TestOnlyEffectiveChoicesAreAccepted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withGrantsPolicy(t))
	f.taintRun()
	for call, choice := range map[string]run.Choice{
		`send {"to":"a@corp.example","amount":500}`:            {Scope: run.GrantRun},
		`send {"to":"a@corp.example","text":"` + awsKey + `"}`: {Scope: run.GrantAlways, Width: run.WidthTool},
		`delete {}`:                 {Scope: run.GrantRun, Width: run.WidthValues},
		`send {"to":"a@p.test"}`:    {Scope: "forever"},
		`send {"to":"b@p.test"}`:    {Width: run.WidthDomain},
		`write_file {"path":"%2e"}`: {Scope: run.GrantRun, Width: run.WidthTool},
	} {
		if err := f.approve(f.decide(call), choice); !errors.Is(err, run.ErrInvalidChoice) {
			t.Errorf("%s with %v: got %v, expected ErrInvalidChoice", call, choice, err)
		}
	}
	f.ResolveApproval(t.Context(), f.decide(`delete {}`).Approval.ID, run.Approved, run.Choice{Scope: run.GrantAlways})
	require.Equal(t, "grants after the client chose always", len(f.listGrants()), 0)
}

func TestRevocationWithdrawsUnusedApprovals(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		choice       run.Choice
		revokedWidth run.Width
	}{{run.Choice{}, run.WidthCall}, {run.Choice{Scope: run.GrantRun}, run.WidthTool}} {
		f := newFixture(t, withGrantsPolicy(t))
		f.taintRun()
		require.NoError(t, f.approve(f.decide(`delete {}`), test.choice))
		grants := f.listGrants()
		revoked := grants[slices.IndexFunc(grants, func(grant run.Grant) bool { return grant.Width == test.revokedWidth })]
		require.Equal(t, "covered tool and approver", revoked.Text+" "+revoked.GrantedBy, "delete test")
		require.NoError(t, f.store.RevokeGrant(t.Context(), account.ID{}, revoked.ID, testActor))
		require.Equal(t, "decision after revoking the "+string(test.revokedWidth), f.decide(`delete {}`).Decision, policy.Ask)
	}
}

func TestCredentialsAndReviewedArguments(t *testing.T) {
	t.Parallel()
	for call, expectedRule := range map[string]string{
		`send {"to":"a@corp.example","text":"` + awsKey + `"}`:       policy.RuleCredential,
		`read {"text":"` + awsKey + `"}`:                             policy.RuleCredential,
		`write_file {"path":"/elsewhere/a","text":"` + awsKey + `"}`: policy.RuleCredential,
		`write_file {"path":"/project/a","text":"` + awsKey + `"}`:   "",
		`vault {"text":"` + awsKey + `"}`:                            "",
		`search {"text":"a"}`:                                        "",
		`search {"text":"a","url":"b"}`:                              policy.RuleUnreviewedArgument,
		`write_file {"path":"/project/.gitignore"}`:                  "",
		`write_file {"path":"/project/.gitattributes"}`:              policy.RuleUntrustedDestination,
		`write_file {"path":"/project/sub/claude.MD"}`:               policy.RuleUntrustedDestination,
	} {
		f := newFixture(t, withGrantsPolicy(t))
		f.taintRun()
		decision := f.decide(call)
		require.Equal(t, "rule for "+call, decision.Rule, expectedRule)
		require.Equal(t, "the reason names the kind", strings.Contains(decision.Reason, "AWS"), expectedRule == policy.RuleCredential)
	}
	for tool, expectedPrivate := range map[string]bool{"read": true, "vault": false} {
		f := newFixture(t, withGrantsPolicy(t))
		f.runCall(newCall(tool, `{}`), "key="+awsKey)
		require.Equal(t, "PRIVATE after "+tool, f.getRun().Labels.Has(run.Private), expectedPrivate)
	}
}

func TestGrantLimits(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withGrantsPolicy(t))
	var prompt strings.Builder
	for i := 0; prompt.Len() < run.MaxPromptBytes-40; i++ {
		fmt.Fprintf(&prompt, "user%d@partner.test ", i)
	}
	f.addPrompt(prompt.String())
	if _, err := f.AddPrompt(t.Context(), f.getRun(), strings.Repeat("a", run.MaxPromptBytes+1), testActor); !errors.Is(err, engine.ErrPromptTooLong) {
		t.Errorf("oversized prompt: got %v, expected ErrPromptTooLong", err)
	}
	actions := make([]string, run.MaxActions)
	for i := range actions {
		actions[i] = fmt.Sprintf(`{"tool":"book","arguments":{"to":"hotel %d"}}`, i)
	}
	require.Equal(t, "decision on the largest plan", f.declare(strings.Join(actions, ",")).Decision, policy.Allow)
	require.Equal(t, "reason for one more action", f.declare(bookAction).Reason, run.ErrTooManyActions.Error())
	f.taintRun()
	require.Equal(t, "an address of the prompt", f.decide(`send {"to":"user40000@partner.test"}`).Decision, policy.Allow)
	require.Equal(t, "the last action", f.decide(`book {"to":"hotel 999"}`).Decision, policy.Allow)
}
