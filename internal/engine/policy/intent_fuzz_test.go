package policy

import (
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// FuzzIntentMatchesOnlyNamedTargets checks that no declaration allows a commit to a target that it does not name.
func FuzzIntentMatchesOnlyNamedTargets(f *testing.F) {
	for _, recipient := range []string{`"ann@corp.example"`, `"*"`, `["*@*", "Ann <ann@corp.example>"]`, `{"a":"*"}`, `null`, `[]`, `1.0`} {
		f.Add(`{"actions":[{"tool":"pay","arguments":{"to":` + recipient + `,"amount":10},"max_calls":2}]}`)
	}
	const unnamed = "kq7zv"
	entry := &Entry{Effect: Commit, hasTargetsKey: true, Targets: []Target{{Arguments: []string{"to"}, Kind: destination.Email}}}
	call := Call{Arguments: rawjson.MustParse(`{"to":"` + unnamed + `@other.example","amount":10}`)}
	isMatched := func(patterns rawjson.Value) bool {
		matcher := actionMatcher{entry: entry, call: call, remainingBudget: matchBudget}
		return matcher.matchesAction(patterns)
	}
	if !isMatched(call.Arguments) {
		f.Fatal("a declaration of the exact arguments does not match the call")
	}
	f.Fuzz(func(t *testing.T, declaration string) {
		arguments, err := rawjson.Parse([]byte(declaration))
		if err != nil || strings.Contains(strings.ToLower(declaration), unnamed) {
			return
		}
		plan, err := parsePlan(arguments)
		if err != nil {
			return
		}
		for _, action := range plan.Actions {
			if action.MaxCalls < 1 || action.MaxCalls > run.MaxActionCalls {
				t.Errorf("got max_calls %d from %s, expected 1 to %d", action.MaxCalls, declaration, run.MaxActionCalls)
			}
			if isMatched(action.Arguments) {
				t.Errorf("%s matches the call %s", action.Arguments, call.Arguments)
			}
		}
	})
}
