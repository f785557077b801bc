package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/e2e/harness"
)

func TestExcludedToolsCannotBeCalled(t *testing.T) {
	t.Parallel()
	names := []string{"get_a", "get_secret", "delete"}
	tools := harness.NewToolServer(t, names...)
	for _, name := range names {
		tools.Handle(name, func(x *harness.Exchange) { x.ReplyText("called") })
	}
	for filter, expected := range map[string]string{
		`tools: {exclude: [delete]}`:                         "get_a get_secret",
		`tools: {include: ["get_*"], exclude: [get_secret]}`: "get_a",
		`tools: {include: []}`:                               "",
	} {
		testEnv := harness.NewTestEnv(t)
		testEnv.WriteFile("policy.yaml", `tools: {"*": {effect: read}}`)
		file := testEnv.WriteFile("a.yaml", fmt.Sprintf("{policy: policy.yaml, servers: [{name: a, prefix: p_, url: %q, %s}]}", tools.URL, filter))
		client := testEnv.StartStdio("-c", file).Initialize(`{}`)
		var called []string
		for _, name := range names {
			if client.Call("p_"+name, `{}`) == "called" {
				called = append(called, name)
			}
		}
		assertEqual(t, strings.Join(called, " "), expected)
	}
}
