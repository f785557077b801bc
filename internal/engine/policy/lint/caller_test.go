package lint_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/policy/lint"
	"github.com/sentinel/sentinel/internal/rawjson"
)

func TestCheckCallerReferences(t *testing.T) {
	servers := []policy.Server{{Name: "db", Tools: rawjson.MustParse(`[{"name":"query","inputSchema":{"properties":{"user":{}}}}]`).Items()}}
	formatRule := func(condition string) string { return fmt.Sprintf("rules: [{id: a, deny_if: '%s'}]", condition) }
	noClaims, userClaim, bothClaims := lint.CallerClaims{}, lint.CallerClaims{HasUser: true}, lint.CallerClaims{HasUser: true, HasGroups: true}
	for _, test := range []struct {
		entry    string
		claims   lint.CallerClaims
		expected string
	}{
		{formatRule(`user == "root"`), noClaims, ""},
		{formatRule(`user == "root"`), userClaim, "write $.user for the argument"},
		{formatRule(`$.user == "root"`), userClaim, ""},
		{formatRule(`@user == "root"`), userClaim, ""},
		{formatRule(`claims.department == "a"`), noClaims, "neither app.user_claim nor app.groups_claim is set"},
		{formatRule(`claims.department == "a"`), userClaim, ""},
		{formatRule(`groups == "a"`), userClaim, "app.groups_claim is not set"},
		{"allow_groups: [dba]", userClaim, "hidden for every caller"},
		{"allow_groups: [dba]", bothClaims, ""},
	} {
		var report lint.Report
		report.CheckCallerReferences(parsePolicy(t, []byte("tools: {query: {effect: read, "+test.entry+"}}")), servers, test.claims)
		if actual := fmt.Sprint(report.Warnings); !strings.Contains(actual, test.expected) || (test.expected == "") != (len(report.Warnings) == 0) {
			t.Errorf("warnings for %s with %+v = %s, expected %q", test.entry, test.claims, actual, test.expected)
		}
	}
}
