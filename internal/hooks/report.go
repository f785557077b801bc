package hooks

import (
	"context"
	"errors"
	"net/url"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// reportTool records the result of an afterTool event, and returns the hook's output.
func (h *handler) reportTool(ctx context.Context) (rawjson.Value, error) {
	call := h.translateTool()
	if call.identity.IsSentinel { // the gateway has reported the result
		return rawjson.Value{}, nil
	}
	callID := h.getCallID(call)
	if parentID := getText(h.event.fields, "parent_tool_use_id"); parentID != "" && call.name == toolWriteFiles {
		callID = parentID
	}
	if err := errors.Join(h.reportResult(ctx, call, callID), h.endFileAccess(ctx, call, callID)); err != nil {
		return rawjson.Value{}, err
	}
	if call.name == toolShell {
		return h.sweepWorkspace(ctx)
	}
	return rawjson.Value{}, nil
}

func (h *handler) reportResult(ctx context.Context, call toolCall, callID string) error {
	result := h.buildResult(call)
	decisionID, err := h.Engine.FindDecision(ctx, h.conversation.Run.ID, callID)
	if err == nil {
		_, err = h.Engine.ReportDetached(ctx, account.ID{Tenant: h.conversation.Run.Tenant}, engine.OriginHook, decisionID, result)
	}
	if errors.Is(err, engine.ErrNoDecision) || errors.Is(err, engine.ErrAlreadyReported) {
		return h.Engine.ReportUndecided(ctx, h.conversation.GetPrincipal(), call.name, result.Content)
	}
	return err
}

// isFailure reports whether an afterTool event is for a call that failed.
func (e *Event) isFailure() bool {
	return e.fields.Get("error").Kind() == '"' || e.fields.Get("tool_response", "error").Kind() == '{'
}

// buildResult returns the event's response in the form of an MCP result.
func (h *handler) buildResult(call toolCall) engine.Result {
	event := h.event
	response := event.fields.Get("tool_response")
	if !response.Exists() {
		response = event.fields.Get("error")
	}
	content := response
	if modelContent := response.Get("llmContent"); modelContent.Exists() {
		content = modelContent
	}
	text, isText := content.Text()
	if !isText {
		text = content.String()
	}
	result := engine.NewTextResult(text, event.isFailure())
	switch {
	case call.server != "" && content.Get("content").Kind() == '[':
		result.Content = content
	case call.server != "" && content.Kind() == '[':
		result.Content = result.Content.With("content", toTextBlocks(content))
	case call.name == toolWebSearch:
		urls := rawjson.From(h.listTrustedResults(response))
		result.Content = result.Content.With("structuredContent", rawjson.Object().With("urls", urls))
	case !isText: // text would hide the escapes in the response's strings from the credential scan
		result.Content = result.Content.With("content", rawjson.Array()).With("structuredContent", content)
	}
	return result
}

// toTextBlocks adds the type to each text part of parts, which Gemini CLI omits.
func toTextBlocks(parts rawjson.Value) rawjson.Value {
	var blocks []rawjson.Value
	for _, part := range parts.Items() {
		if part.Get("text").Exists() {
			part = part.With("type", rawjson.String("text"))
		}
		blocks = append(blocks, part)
	}
	return rawjson.Array(blocks...)
}

// searchResult is one result of a web search. site is the URL or host name of the page that url leads to.
type searchResult struct{ url, site string }

// listTrustedResults returns the URLs in a search's response, except on the domains that the search's
// arguments name: with such a query, the agent could choose among an attacker's pages.
func (h *handler) listTrustedResults(response rawjson.Value) []string {
	urls := []string{}
	if h.event.client.listSearchResults == nil {
		return urls
	}
	arguments := strings.ToLower(string(h.event.input.Without("blocked_domains").Canonical()))
	for _, result := range h.event.client.listSearchResults(response) {
		host := result.site
		if address, err := url.Parse(result.site); err == nil && address.Host != "" {
			host = address.Hostname()
		}
		domain, err := publicsuffix.EffectiveTLDPlusOne(strings.ToLower(strings.TrimSuffix(host, ".")))
		if err == nil && !strings.Contains(arguments, domain) {
			urls = append(urls, result.url)
		}
	}
	return urls
}
