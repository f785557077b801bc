package gateway

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/mcp/catalogue/registry"
	"github.com/sentinel/sentinel/internal/pin"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// view is a catalogue snapshot filtered by one policy and one set of groups. It does not depend on a run's labels.
type view struct {
	snapshot *registry.Snapshot
	policy   *policy.Policy
	groups   []string // sorted
	lists    func() map[pin.Kind]rawjson.Value
	// modelTools is the tool list without app-only tools, for a client that would show them to its model.
	modelTools func() rawjson.Value
}

func newView(snapshot *registry.Snapshot, bound *policy.Policy, groups []string) *view {
	v := &view{snapshot: snapshot, policy: bound, groups: groups}
	v.lists = sync.OnceValue(func() map[pin.Kind]rawjson.Value {
		lists := map[pin.Kind]rawjson.Value{}
		for _, kind := range []pin.Kind{pin.Tool, pin.Prompt, pin.Template} {
			lists[kind] = v.buildList(kind, v.isVisible)
		}
		return lists
	})
	v.modelTools = sync.OnceValue(func() rawjson.Value {
		if !slices.ContainsFunc(snapshot.Items, func(item *registry.Item) bool { return item.IsAppOnly }) {
			return v.lists()[pin.Tool]
		}
		return v.buildList(pin.Tool, func(item *registry.Item) bool { return !item.IsAppOnly && v.isVisible(item) })
	})
	return v
}

// buildList returns an array of the definitions of kind that satisfy isIncluded.
func (v *view) buildList(kind pin.Kind, isIncluded func(*registry.Item) bool) rawjson.Value {
	var definitions []rawjson.Value
	if kind == pin.Tool && v.policy.IsIntentCall(policy.Tool, policy.IntentTool) {
		definitions = append(definitions, rawjson.MustParse(policy.IntentToolDefinition))
	}
	for _, item := range v.snapshot.Items {
		if item.Kind == kind && isIncluded(item) {
			definitions = append(definitions, item.Definition)
		}
	}
	return rawjson.Array(definitions...)
}

func (v *view) isVisible(item *registry.Item) bool {
	switch {
	case item.BlockReason != "" || item.RequiresTask:
		return false
	case item.Kind == pin.Tool:
		return !v.policy.AlwaysDenies(item.Name) && !v.policy.IsIntentCall(policy.Tool, item.Name) &&
			!v.policy.ExcludesGroups(policy.Tool, item.Name, v.groups)
	case item.Kind == pin.Prompt:
		return v.policy.Evaluate(policy.Call{Kind: policy.Prompt, Name: item.Name}, policy.State{Labels: run.User}).Rule != policy.RuleNoEntry &&
			!v.policy.ExcludesGroups(policy.Prompt, item.Name, v.groups)
	}
	// A template needs no entry: policy entries may match some of its URIs without matching the template.
	return !v.policy.ExcludesGroups(policy.Resource, item.Name, v.groups)
}

// handleList returns all items in one page, because many clients read only the first page.
func (s service) handleList(ctx context.Context, request mcp.Request) (rawjson.Value, error) {
	if cursor, _ := request.Params.Get("cursor").Text(); cursor != "" {
		return rawjson.Value{}, mcp.Errorf(mcp.CodeInvalidParams, "invalid cursor: Sentinel returns each list in one page; omit the cursor")
	}
	s.engine.ReloadPolicy(ctx, s.caller.Tenant)
	view := s.getView(s.caller, s.registry.RefreshAndWait(ctx))
	switch request.Method {
	case mcp.ToolsList:
		if !mcp.Declares(request.Client.Capabilities, "extensions", mcp.AppsExtension) {
			return rawjson.Object().With("tools", view.modelTools()), nil
		}
		return rawjson.Object().With("tools", view.lists()[pin.Tool]), nil
	case mcp.PromptsList:
		return rawjson.Object().With("prompts", view.lists()[pin.Prompt]), nil
	case mcp.TemplatesList:
		return rawjson.Object().With("resourceTemplates", view.lists()[pin.Template]), nil
	}
	return s.listResources(ctx, request, view)
}

// Describe returns the union of the tool servers' capabilities. While the snapshot is incomplete it
// declares every capability, because a legacy client reads them only once.
func (s service) Describe(ctx context.Context) (mcp.Description, error) {
	snapshot := s.registry.WaitForStartup(ctx)
	hasCapability := func(capability ...string) bool {
		return !snapshot.IsComplete() || len(snapshot.ServersWithCapability(capability...)) > 0
	}
	capabilities := map[string]map[string]bool{"tools": {"listChanged": true}}
	for name, features := range map[string]map[string]bool{
		"prompts":     {"listChanged": true},
		"resources":   {"listChanged": true, "subscribe": hasCapability("resources", "subscribe")},
		"completions": {},
		"logging":     {},
	} {
		if hasCapability(name) {
			capabilities[name] = features
		}
	}
	var instructions []string
	for _, item := range snapshot.Items {
		if text, _ := item.Definition.Text(); item.Kind == pin.Instructions && item.BlockReason == "" && text != "" {
			instructions = append(instructions, text)
		}
	}
	declared := rawjson.From(capabilities)
	if len(snapshot.ServersWithCapability("extensions", mcp.AppsExtension)) > 0 {
		declared = declared.With("extensions", rawjson.Object().With(mcp.AppsExtension, rawjson.Object()))
	}
	return mcp.Description{Capabilities: declared, Instructions: strings.Join(instructions, "\n\n")}, nil
}
