package gateway

import (
	"bytes"
	"context"
	"strings"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/lazyregexp"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/mcp/catalogue/registry"
	"github.com/sentinel/sentinel/internal/pin"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// listResources returns the readable resources of every server. It taints the run unless the list is
// empty, because resource names and descriptions are untrusted text.
func (s service) listResources(ctx context.Context, request mcp.Request, view *view) (rawjson.Value, error) {
	var visible []rawjson.Value
	caller := s.engine.DescribeCaller(s.caller)
	seen := map[string]bool{}
	for _, list := range s.getResourceLists(ctx, s.caller.Account(), view.snapshot, 0) {
		if err := request.Memory.Grow(list.estimateResponseBytes()); err != nil {
			return rawjson.Value{}, mcp.Errorf(mcp.CodeDenied, "SENTINEL blocked '%s': %v", request.Method, err)
		}
		for _, entry := range list.entries {
			if !seen[entry.ID] && view.isReadable(entry.ID, caller) {
				seen[entry.ID] = true
				visible = append(visible, entry.Raw)
			}
		}
	}
	if len(visible) > 0 {
		activeRun, err := s.engine.FindRun(ctx, s.caller, request.Client.Session)
		if err == nil {
			err = s.engine.Taint(ctx, activeRun, request.Method)
		}
		if err != nil {
			return rawjson.Value{}, mcp.Errorf(mcp.CodeDenied, "SENTINEL blocked '%s': %v", request.Method, err)
		}
	}
	return rawjson.Object().With("resources", rawjson.Array(visible...)), nil
}

// isReadable reports whether the policy's decision for a read of uri by caller in an untainted run is
// Allow or Ask.
func (v *view) isReadable(uri string, caller policy.Caller) bool {
	return v.policy.Evaluate(policy.Call{Kind: policy.Resource, Name: uri}, policy.State{Labels: run.User, Caller: caller}).Decision != policy.Deny
}

// findResource returns the server that listed uri, or else the result of
// [Gateway.inferResourceServer].
func (g *Gateway) findResource(ctx context.Context, caller account.ID, snapshot *registry.Snapshot, uri string) (_ *registry.ServerSnapshot, listed bool) {
	var lists []resourceList
	for _, maxAge := range resourceListAges {
		lists = g.getResourceLists(ctx, caller, snapshot, maxAge)
		for _, list := range lists {
			if list.uris[uri] {
				return list.server, true
			}
		}
	}
	for _, item := range snapshot.Items { // the page of an MCP App need not be in resources/list
		if item.BlockReason == "" && uri != "" && item.AppResourceURI == uri {
			return item.Server, true
		}
	}
	return g.inferResourceServer(caller, snapshot, lists, uri), false
}

// inferResourceServer selects the server for an unlisted uri: by matching template, then by the server
// whose result linked to uri, then by longest common prefix. It selects at most one server, because
// uri may contain data that the others must not receive.
func (g *Gateway) inferResourceServer(caller account.ID, snapshot *registry.Snapshot, lists []resourceList, uri string) *registry.ServerSnapshot {
	var matching, similar *registry.ServerSnapshot
	maxLiteralLength, maxPrefixLength := -1, len(getScheme(uri))-1
	comparePrefix := func(server *registry.ServerSnapshot, other string) {
		if shared := getCommonPrefixLength(uri, other); shared > max(maxPrefixLength, 0) {
			similar, maxPrefixLength = server, shared
		}
	}
	for _, item := range snapshot.Items {
		if item.BlockReason != "" || item.Kind != pin.Template {
			continue
		}
		if literalLength, matches := matchTemplate(item.Name, uri); matches && literalLength > maxLiteralLength {
			matching, maxLiteralLength = item.Server, literalLength
		}
		comparePrefix(item.Server, item.Name)
	}
	for _, list := range lists {
		for _, entry := range list.entries {
			comparePrefix(list.server, entry.ID)
		}
	}
	linkingServer, _ := g.resources.links.GetIfPresent(resourceLink{caller, uri})
	for _, server := range []*registry.ServerSnapshot{matching, snapshot.FindServer(linkingServer), similar} {
		if server != nil {
			return server
		}
	}
	if resourceServers := snapshot.ServersWithCapability("resources"); len(resourceServers) == 1 {
		return resourceServers[0]
	}
	return nil
}

func getScheme(uri string) string { return uri[:strings.IndexByte(uri, ':')+1] }

func getCommonPrefixLength(a, b string) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

var templateExpression = lazyregexp.New(`\{[^}]*\}`)

// matchTemplate reports whether uri matches template, and returns the number of literal bytes in
// template, which ranks several matches. An expression matches any text, because servers differ in the
// values that they accept.
func matchTemplate(template, uri string) (literalLength int, matches bool) {
	parts := templateExpression.Split(template, -1)
	rest, matches := strings.CutPrefix(uri, parts[0])
	literalLength = len(parts[0])
	if len(parts) == 1 {
		return literalLength, matches && rest == ""
	}
	last := parts[len(parts)-1]
	for _, part := range parts[1 : len(parts)-1] {
		if matches {
			_, rest, matches = strings.Cut(rest, part)
			literalLength += len(part)
		}
	}
	return literalLength + len(last), matches && strings.HasSuffix(rest, last)
}

// recordResourceLinks records server as the owner of each resource URI in result. A linked resource
// need not appear in resources/list.
func (g *Gateway) recordResourceLinks(c *call, server *registry.ServerSnapshot, result rawjson.Value) {
	if len(g.registry.Current().Servers) == 1 || !server.Listing.Has("resources") {
		return
	}
	blocks := result.Get("content")
	if c.request.Method == mcp.PromptsGet {
		blocks = result.Get("messages")
	}
	if !bytes.Contains(blocks.Bytes(), []byte(`"uri"`)) {
		return
	}
	for _, block := range blocks.Items() {
		for _, path := range [][]string{{"uri"}, {"resource", "uri"}, {"content", "uri"}, {"content", "resource", "uri"}} {
			if uri, ok := block.Get(path...).Text(); ok {
				g.resources.links.SetIfAbsent(resourceLink{c.caller.Account(), strings.Clone(uri)}, server.Server)
			}
		}
	}
}
