package gateway

import (
	"context"
	"fmt"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/mcp/catalogue/registry"
	"github.com/sentinel/sentinel/internal/pin"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// route is the result of resolving a request against one catalogue snapshot.
type route struct {
	call    engine.Call
	server  *registry.ServerSnapshot // nil if no server lists the requested name
	request mcp.Request              // uses the server-side names, without the prefix
	// localResult is set if the request needs neither a decision nor a server.
	localResult rawjson.Value
}

// findRoute resolves a request in the current catalogue. The route is never nil, and the
// error is a JSON-RPC error for the client.
func (g *Gateway) findRoute(ctx context.Context, c *call) (*route, error) {
	snapshot := g.registry.Current()
	r, err := g.findRouteIn(ctx, c, snapshot)
	if err == nil && r.server == nil && !snapshot.IsComplete() {
		// The server for the requested name may still be starting.
		r, err = g.findRouteIn(ctx, c, g.registry.WaitForInitialSync(ctx))
	}
	if r.server == nil {
		return r, err
	}
	r.call.Server = r.server.Name
	if r.server.Roots != nil {
		r.call.HasRoots = r.server.Roots(c.request.Client)
	}
	if r.server.IsRemote {
		r.call.RemoteFilesystem = r.server.Name
	} else if r.server.CountRestarts != nil {
		r.call.Process = engine.ServerProcess{Name: r.server.Name, RestartCount: r.server.CountRestarts()}
	}
	return r, err
}

func (g *Gateway) findRouteIn(ctx context.Context, c *call, snapshot *registry.Snapshot) (*route, error) {
	r := &route{request: c.request, call: engine.Call{Catalogue: snapshot}}
	switch c.request.Method {
	case mcp.ToolsCall:
		if name, _ := c.request.Params.Get("name").Text(); name == policy.IntentTool && g.Policy(c.caller.Tenant).IsIntentCall(policy.Tool, name) {
			r.call = engine.NewIntentCall(snapshot, c.request.Params.Get("arguments"))
			return r, nil
		}
		return r, g.routeTool(r, snapshot)
	case mcp.PromptsGet:
		return r, g.routePrompt(r, snapshot)
	case mcp.Complete:
		return r, g.routeCompletion(r, snapshot)
	}
	return r, g.routeResource(ctx, r, c.caller.Account(), snapshot)
}

func (g *Gateway) routeTool(r *route, snapshot *registry.Snapshot) error {
	params := r.request.Params
	r.call.Call = policy.Call{Kind: policy.Tool, Arguments: params.Get("arguments")}
	item, err := g.routeByName(r, snapshot, pin.Tool, params, "name")
	if item == nil || item.BlockReason != "" { // a header mismatch would quote the withheld schema
		return err
	}
	if item.ServerSideName != item.Name {
		r.request.Params = params.With("name", rawjson.String(item.ServerSideName))
	}
	r.request.HeaderParams = item.HeaderParams
	if mismatch := item.HeaderParams.Check(r.request.Header, r.call.Arguments); mismatch != nil {
		return mismatch
	}
	return nil
}

func (g *Gateway) routePrompt(r *route, snapshot *registry.Snapshot) error {
	params := r.request.Params
	r.call.Call = policy.Call{Kind: policy.Prompt, Arguments: params.Get("arguments")}
	item, err := g.routeByName(r, snapshot, pin.Prompt, params, "name")
	r.call.Audit.Name = mcp.PromptsGet + " " + r.call.Audit.Name
	if item != nil {
		r.request.Params = params.With("name", rawjson.String(item.ServerSideName))
	}
	return err
}

// routeByName routes to the item whose name is object[key], and returns that item, or nil.
func (g *Gateway) routeByName(r *route, snapshot *registry.Snapshot, kind pin.Kind, object rawjson.Value, key string) (*registry.Item, error) {
	name, ok := object.Get(key).Text()
	if !ok {
		return nil, mcp.Errorf(mcp.CodeInvalidParams, "%s needs the %s of a %s, as a string", r.request.Method, key, kind)
	}
	r.call.Name, r.call.Audit.Arguments = name, r.call.Arguments
	item := snapshot.Find(kind, name)
	if item == nil {
		r.call.Audit.Name = g.engine.RedactName(name)
		r.call.BlockReason = fmt.Sprintf("no tool server offers a %s of that name", kind)
		if !snapshot.IsComplete() {
			r.call.BlockReason += ", but one of them is down or still starting"
		}
		return nil, nil
	}
	r.server, r.call.DeclaredArguments, r.call.Listed = item.Server, item.DeclaredArguments, true
	r.call.Audit.Name, r.call.Audit.DeclaredArguments = name, item.DeclaredArguments
	if item.BlockReason != "" {
		r.call.BlockReason = "it is withheld, because " + item.BlockReason
		if item.Unapproved {
			r.call.BlockReason += ". Tell the user, who can review it in Sentinel"
		}
	}
	return item, nil
}

// routeCompletion routes a completion request as a call of the referenced prompt or template, with the
// partial arguments in the request.
func (g *Gateway) routeCompletion(r *route, snapshot *registry.Snapshot) error {
	params := r.request.Params
	ref, argument, completionContext := params.Get("ref"), params.Get("argument"), params.Get("context")
	_, ambiguousRef := ref.FindCaseVariant("type", "name", "uri")
	_, ambiguousArgument := argument.FindCaseVariant("name", "value")
	_, ambiguousContext := completionContext.FindCaseVariant("arguments")
	name, hasName := argument.Get("name").Text()
	if ambiguousRef || ambiguousArgument || ambiguousContext || !hasName {
		return mcp.Errorf(mcp.CodeInvalidParams, "a completion needs a ref and a named argument, with no keys that differ only in case")
	}
	r.call.Call = policy.Call{Kind: policy.Resource, Arguments: completionContext.Get("arguments").With(name, argument.Get("value"))}
	kind, key := pin.Template, "uri"
	if refType, _ := ref.Get("type").Text(); refType == "ref/prompt" {
		r.call.Kind, kind, key = policy.Prompt, pin.Prompt, "name"
	}
	item, err := g.routeByName(r, snapshot, kind, ref, key)
	r.call.Audit.Name = mcp.Complete + " " + r.call.Audit.Name
	if item == nil || item.BlockReason != "" {
		return err
	}
	if !item.Server.Listing.Has("completions") {
		r.localResult = rawjson.MustParse(`{"completion":{"values":[]}}`)
		return nil
	}
	params = params.With("ref", ref.With(key, rawjson.String(item.ServerSideName)))
	if completionContext.Get("arguments", name).Exists() { // that value was not evaluated, so it must not be sent
		params = params.With("context", completionContext.With("arguments", r.call.Arguments))
	}
	r.request.Params = params
	return nil
}

func (g *Gateway) routeResource(ctx context.Context, r *route, caller account.ID, snapshot *registry.Snapshot) error {
	uriValue := r.request.Params.Get("uri")
	uri, ok := uriValue.Text()
	if !ok {
		return mcp.Errorf(mcp.CodeInvalidParams, "%s needs the uri of a resource, as a string", r.request.Method)
	}
	r.call.Call = policy.Call{Kind: policy.Resource, Name: uri}
	r.call.Audit = engine.AuditFields{
		Name: r.request.Method, Arguments: rawjson.Object(rawjson.Member{Name: "uri", Value: uriValue}), DeclaredArguments: []string{"uri"},
	}
	r.server, r.call.Listed = g.findResource(ctx, caller, snapshot, uri)
	if r.server == nil {
		r.call.BlockReason = "no tool server offers that resource"
	}
	return nil
}
