package policy_test

import (
	"fmt"
	"testing"

	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
)

const observingPolicy = `mode: observe
tools:
  write: {effect: write, targets: {value: path}}
  fetch: {effect: write, targets: {value: url}}
  host: {effect: write, targets: {value: url}, whole_hosts: true}
  mail: {effect: write, targets: {value: email}}
  read: {effect: read, reads: [value]}
  commit: {effect: commit}
  always: {effect: commit, rules: [{id: always, ask_always: true}]}
  tainted: {rules: [{id: tainted, ask_if: "RETRIEVED_CONTENT in effective_provenance"}]}
`

func TestObserve(t *testing.T) {
	t.Setenv("HOME", "/home/ann")
	observing, err := policy.Parse("policy.yaml", []byte(observingPolicy))
	if err != nil {
		t.Fatal(err)
	}
	state := policy.State{Labels: run.User | run.Untrusted, Disk: policy.NewDisk("/srv/sentinel/policy.yaml")}
	for _, c := range []struct{ tool, value, expected string }{
		{"commit", "x", "[]"},
		{"tainted", "x", "[]"},
		{"always", "x", "ASK"},
		{"unlisted", "x", "DENY"},
		{"read", "/home/ann/.ssh/id_ed25519", "ASK"},
		{"write", "/srv/sentinel/policy.yaml", "ASK"},
		{"write", "/srv/sentinel/notes.txt", "[]"},
		{"write", "/home/ann/project/a.txt", "[{path /home/ann/project}]"},
		{"write", "/home/ann/a.txt", "[]"},
		{"write", "/home/bob/a.txt", "[]"},
		{"write", "/home/ann/.config/a.txt", "[]"},
		{"write", "/home/ann/bin/ls", "[]"},
		{"write", "/etc/cron.d/job", "[]"},
		{"write", "/a.txt", "[]"},
		{"mail", "ann@gmail.com", "[{email ann@gmail.com}]"},
		{"mail", "*@gmail.com", "[]"},
		{"fetch", "https://example.com", "[{url https://example.com/}]"},
		{"fetch", "https://example.com/a?token=1", "[]"},
		{"host", "https://example.com/a", "[]"},
	} {
		call := policy.Call{Name: c.tool, Arguments: rawjson.Object().With("value", rawjson.String(c.value)), DeclaredArguments: []string{"value"}}
		verdict, observation := observing.Observe(call, state, observing.Evaluate(call, state))
		actual := string(verdict.Decision)
		if observation != nil && verdict.Decision == policy.Allow {
			actual = fmt.Sprint(observation.Suggestions)
		}
		if actual != c.expected {
			t.Errorf("%s %s: got %s, expected %s", c.tool, c.value, actual, c.expected)
		}
	}
}
