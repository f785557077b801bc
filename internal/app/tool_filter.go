package app

import (
	"context"
	"slices"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// filterTools applies a server's tools.include and tools.exclude to the services
// that forAccount returns. The gateway forwards calls only to listed tools, so
// filtering tools/list suffices.
func filterTools(server toolserver.Config, forAccount func(account.ID) mcp.Service) func(account.ID) mcp.Service {
	if server.Tools.Include == nil && len(server.Tools.Exclude) == 0 {
		return forAccount
	}
	return func(owner account.ID) mcp.Service {
		return toolFilter{forAccount(owner), server.Tools.Include, server.Tools.Exclude}
	}
}

// toolFilter removes tools from a server's tools/list results.
type toolFilter struct {
	mcp.Service
	include []string // nil includes every tool
	exclude []string
}

func (f toolFilter) Call(ctx context.Context, request mcp.Request) (rawjson.Value, error) {
	result, err := f.Service.Call(ctx, request)
	if err != nil || request.Method != mcp.ToolsList || result.Get("tools").Kind() != '[' {
		return result, err
	}
	return result.With("tools", rawjson.Array(slices.DeleteFunc(result.Get("tools").Items(), f.isExcluded)...)), nil
}

func (f toolFilter) isExcluded(definition rawjson.Value) bool {
	name := policy.ToolName(definition)
	matchesName := func(pattern string) bool { return policy.MatchGlob(pattern, name) }
	return slices.ContainsFunc(f.exclude, matchesName) || f.include != nil && !slices.ContainsFunc(f.include, matchesName)
}
