package engine_test

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/keys"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/store"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

const testPolicy = `
known: {email: ["*@corp.example"]}
tools:
  read: {effect: read}
  clock: {effect: read, trusted_output: true}
  contacts: {effect: read, vouches: [{kind: email, path: "$.email"}]}
  search: {effect: read, rate_limit: search}
  send: {effect: write, targets: {to: email}, rules: [{id: no-root, deny_if: "to == 'root@corp.example'"}]}
  write_file: {effect: write, targets: {path: path}}
  delete_file: {effect: commit, targets: {path: path}}
  delete: {effect: commit}
`

var testPrincipal = authn.Principal{Role: authn.Tenant, Tenant: authn.DefaultTenant}

// countingLimiter admits a fixed number of calls.
type countingLimiter struct{ remaining atomic.Int64 }

func (*countingLimiter) Check(string) error { return nil }

func (l *countingLimiter) Charge(context.Context, string, authn.Principal) error {
	if l.remaining.Add(-1) < 0 {
		return errors.New("over its rate limit")
	}
	return nil
}

// fixture is an engine on a separate SQLite store, under testPolicy.
type fixture struct {
	*engine.Engine
	t        *testing.T
	store    *store.Store
	options  engine.Options
	registry *prometheus.Registry
}

func newFixture(t *testing.T, configure ...func(*engine.Options)) *fixture {
	t.Helper()
	directory, ring := t.TempDir(), keys.Derive(authn.NewToken("key"))
	testStore, err := store.OpenSQLite(t.Context(), filepath.Join(directory, "store.db"), ring)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, testStore.Close()) })
	parsed, err := policy.Parse("policy", []byte(testPolicy))
	require.NoError(t, err)
	limiter := new(countingLimiter)
	limiter.remaining.Store(1)
	options := engine.Options{
		Store: testStore, Keys: ring, Logger: slog.New(slog.DiscardHandler),
		DefaultPolicy: parsed, Disk: policy.NewDisk(), Limiter: limiter, PathLockFile: filepath.Join(directory, "paths.lock"),
		RunScope: run.ScopeCredential, RunIdleTimeout: time.Hour,
		Approvers: []run.Approver{run.Operator, run.Client}, ApprovalTimeout: time.Minute,
	}
	for _, apply := range configure {
		apply(&options)
	}
	return startEngine(t, options)
}

// startEngine starts an engine. Two engines with the same options simulate two processes that share a
// store.
func startEngine(t *testing.T, options engine.Options) *fixture {
	t.Helper()
	registry := prometheus.NewRegistry()
	options.Registerer = registry
	started, err := engine.New(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(started.Close)
	return &fixture{Engine: started, t: t, store: options.Store, options: options, registry: registry}
}

func newCall(tool, arguments string) *engine.Call {
	parsed, declared := rawjson.MustParse(arguments), []string{"to", "text", "path", "url", "amount"}
	return &engine.Call{
		Call:  policy.Call{Kind: policy.Tool, Name: tool, Arguments: parsed, DeclaredArguments: declared, Listed: true},
		Audit: engine.AuditFields{Name: tool, Arguments: parsed, DeclaredArguments: declared},
	}
}

func newTextResult(text string) engine.Result {
	return engine.Result{Content: rawjson.From(map[string]any{"content": []any{map[string]string{"type": "text", "text": text}}})}
}

func (f *fixture) authorize(call *engine.Call) *engine.Decision {
	f.t.Helper()
	decision, err := f.Authorize(f.t.Context(), testPrincipal, call)
	require.NoError(f.t, err)
	return decision
}

// runCall authorizes call and, if it is allowed, reports resultText as its result.
func (f *fixture) runCall(call *engine.Call, resultText string) *engine.Decision {
	f.t.Helper()
	decision := f.authorize(call)
	if decision.Decision == policy.Allow {
		defer decision.Release()
		_, err := f.Report(f.t.Context(), decision, newTextResult(resultText))
		require.NoError(f.t, err)
	}
	return decision
}

func (f *fixture) taintRun() {
	f.t.Helper()
	require.Equal(f.t, "decision on read", f.runCall(newCall("read", `{}`), "untrusted").Decision, policy.Allow)
}

// countDecisions returns sentinel_tool_decisions_total for decision.
func (f *fixture) countDecisions(decision policy.Decision) float64 {
	f.t.Helper()
	families, err := f.registry.Gather()
	require.NoError(f.t, err)
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			if family.GetName() == "sentinel_tool_decisions_total" && metric.GetLabel()[0].GetValue() == string(decision) {
				return metric.GetCounter().GetValue()
			}
		}
	}
	return 0
}
