package policy_test

import (
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
)

const callerRules = `
tools:
  user: {effect: read, rules: [{id: r, deny_if: 'user != "alice"'}]}
  explicit: {effect: read, rules: [{id: r, deny_if: '$.user != user or @user != "alice"'}]}
  group: {effect: read, rules: [{id: r, deny_if: '"contractor" in groups'}]}
  pattern: {effect: read, rules: [{id: r, deny_if: 'any_matches(groups, "^contractor")'}]}
  guarded: {effect: read, rules: [{id: r, deny_if: 'has(groups) and "contractor" in groups'}]}
  claim: {effect: read, rules: [{id: r, deny_if: '"mfa" not in claims.amr or claims["https://corp.example/level"] < 2'}]}
`

func TestConditionsReadCaller(t *testing.T) {
	p := parseAndBind(t, callerRules)
	alice := policy.Caller{User: "alice", IsConfigured: true, Attributes: account.Attributes{
		Groups: []string{}, Claims: rawjson.MustParse(`{"amr":["pwd","mfa"],"https://corp.example/level":2}`),
	}}
	assertVerdicts(t, p, policy.State{Labels: run.User, Caller: alice}, []verdictCase{
		{"user", `{}`, "ALLOW"}, {"user", `{"user":"alice"}`, "DENY r"},
		{"explicit", `{"user":"alice"}`, "ALLOW"}, {"explicit", `{"user":"bob"}`, "DENY r"},
		{"group", `{}`, "ALLOW"}, {"pattern", `{}`, "ALLOW"}, {"claim", `{}`, "ALLOW"},
	})
	assertVerdicts(t, p, policy.State{Labels: run.User, Caller: policy.Caller{IsConfigured: true}}, []verdictCase{
		{"user", `{}`, "DENY r"}, {"user", `{"user":"alice"}`, "DENY r"}, {"explicit", `{"user":"alice"}`, "DENY r"},
		{"group", `{}`, "DENY r"}, {"group", `{"groups":[]}`, "DENY r"}, {"pattern", `{}`, "DENY r"}, {"guarded", `{}`, "ALLOW"},
		{"claim", `{"claims":{"amr":["mfa"],"https://corp.example/level":2}}`, "DENY r"},
	})
}

func TestCallerNamesKeepOtherMeanings(t *testing.T) {
	p := parseAndBind(t, callerRules)
	assertVerdicts(t, p, clean, []verdictCase{
		{"user", `{"user":"alice"}`, "ALLOW"}, {"user", `{"user":"bob"}`, "DENY r"},
		{"pattern", `{"groups":["staff"]}`, "ALLOW"}, {"pattern", `{}`, "ALLOW"},
	})
	undeclared := policy.Call{Name: "user", Arguments: rawjson.MustParse(`{"user":"alice"}`)}
	if verdict := p.Evaluate(undeclared, clean); verdict.Decision != policy.Deny || !strings.Contains(verdict.Reason, "$.user") {
		t.Errorf("undeclared argument: got %s (%s), expected a denial that suggests $.user", verdict.Decision, verdict.Reason)
	}
	withConfig := parseAndBind(t, `{config: {user: root}, tools: {t: {effect: read, rules: [{id: r, deny_if: "name == user"}]}}}`)
	assertVerdicts(t, withConfig, policy.State{Labels: run.User, Caller: policy.Caller{User: "alice", IsConfigured: true}}, []verdictCase{
		{"t", `{"name":"root"}`, "DENY r"}, {"t", `{"name":"alice"}`, "ALLOW"},
	})
}

func TestInvalidCallerReferencesAndGroupsAreRejected(t *testing.T) {
	for entry, expected := range map[string]string{
		`{allow_groups: []}`:                          "at least one group",
		`{allow_groups: }`:                            "allow_groups",
		`{allow_groups: null}`:                        "allow_groups",
		`{allow_groups: [" "]}`:                       "is blank",
		`{rules: [{id: r, deny_if: "@tenant == 1"}]}`: "expected user, groups or claims",
		`{rules: [{id: r, deny_if: "a == claims"}]}`:  "claims.NAME",
		`{rules: [{id: r, deny_if: "a == $.user"}]}`:  "move it to the left side",
		`{rules: [{id: r, deny_if: "has($)"}]}`:       "an argument's name",
	} {
		if _, err := policy.Parse("policy.yaml", []byte("tools: {t: "+entry+"}")); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: got %v, expected an error with %q", entry, err, expected)
		}
	}
}
