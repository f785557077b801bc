package engine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/store"
)

// ErrPromptTooLong is returned for a prompt that exceeds [run.MaxPromptBytes].
var ErrPromptTooLong = fmt.Errorf("the prompt exceeds the limit of %d bytes", run.MaxPromptBytes)

// AddPrompt makes the destinations that prompt names trusted in the run target, and returns the
// grant's id. Only keyed hashes of the prompt's tokens are stored. prompt must be text that the user
// wrote, from a caller that no agent controls. AddPrompt fails with [ErrPromptTooLong],
// [run.ErrTooManyPrompts], [run.ErrEnded] or a store error.
func (e *Engine) AddPrompt(ctx context.Context, target run.Run, prompt string, actor audit.Actor) (grantID string, err error) {
	if len(prompt) > run.MaxPromptBytes {
		return "", ErrPromptTooLong
	}
	return e.store.AddPrompt(ctx, target, destination.ExtractPromptTokens(prompt), actor)
}

// runLookup reads the trusted destinations and grants of one run for one evaluation. It implements
// [policy.Grants]. A failed read returns an empty result and sets err.
type runLookup struct {
	ctx     context.Context
	store   *store.Store
	run     run.Run
	server  string         // see [Call.Server]
	prompts *store.Prompts // nil until the first use
	err     error

	continuation  *Continuation // nil for the first round trip of a call
	trustsReports bool          // see [Engine.isolatesReports]
}

func (l *runLookup) isTrusted(value run.Destination) bool {
	return l.hasValue(value) || l.trustsReports && l.hasValue(markAsReported(value))
}

func (l *runLookup) hasValue(value run.Destination) bool {
	isTrusted, err := l.store.IsTrusted(l.ctx, l.run, value)
	l.err = cmp.Or(l.err, err)
	return isTrusted
}

func (l *runLookup) FindApproved(coverages []run.Coverage) string {
	limitToServer(coverages, l.server)
	id, err := l.store.FindApprovedGrant(l.ctx, l.run.Account(), l.run.ID, coverages)
	l.err = cmp.Or(l.err, err)
	return id
}

// limitToServer sets the Server of each element of coverages that has [run.WidthTool].
func limitToServer(coverages []run.Coverage, server string) {
	for i := range coverages {
		if coverages[i].Width == run.WidthTool {
			coverages[i].Server = server
		}
	}
}

func (l *runLookup) FindPrompt(token run.Destination) string {
	if l.prompts == nil {
		prompts, err := l.store.LoadPrompts(l.ctx, l.run)
		l.prompts, l.err = &prompts, cmp.Or(l.err, err)
	}
	return l.prompts.FindToken(token)
}

func (l *runLookup) ListActions(tool string) (actions []run.Action) {
	var err error
	if l.continuation == nil {
		actions, err = l.store.ListActions(l.ctx, l.run, tool)
	} else if l.continuation.ActionID != "" {
		actions, err = l.store.ListActionsByID(l.ctx, l.run, tool, l.continuation.ActionID)
	}
	l.err = cmp.Or(l.err, err)
	return actions
}

// listPageLinks returns the links in page that point to the fetched host, if a prompt of the run names
// that host.
func (e *Engine) listPageLinks(ctx context.Context, decision *Decision, page rawjson.Value) ([]run.Destination, error) {
	host := decision.FetchedHost
	if host == "" {
		return nil, nil
	}
	lookup := runLookup{ctx: ctx, store: e.store, run: decision.run.Snapshot()}
	if lookup.FindPrompt(run.Destination{Kind: destination.PromptHost, Text: host}) == "" {
		return nil, lookup.err
	}
	return policy.ListPageLinks(page, host), nil
}

// NewIntentCall returns a call of [policy.IntentTool] with arguments.
func NewIntentCall(catalogue Catalogue, arguments rawjson.Value) Call {
	return Call{
		Call:      policy.Call{Kind: policy.Tool, Name: policy.IntentTool, Arguments: arguments},
		Catalogue: catalogue,
		Audit:     AuditFields{Name: policy.IntentTool, Arguments: arguments, DeclaredArguments: []string{"actions"}},
	}
}

// grantsPlan reports whether the decision stores the actions of a declaration: the decision is ALLOW,
// and either the run is untainted or an approver has approved the plan.
func (d *Decision) grantsPlan() bool {
	return d.Plan != nil && d.Decision == policy.Allow && (!d.evaluatedLabels.IsTainted() || d.approved)
}

// FormatPlanResult returns the result of an allowed call of [policy.IntentTool]. The front end
// sends it instead of calling a tool server, and does not call [Engine.Report].
func (d *Decision) FormatPlanResult() string { return d.Plan.FormatResult(d.grantsPlan()) }
