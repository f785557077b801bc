package hooks_test

import "testing"

func TestSearchResultReceivesNoDataWithoutApproval(t *testing.T) {
	const url = "https://blog.example/a"
	c := newConversation(t, "claude")
	c.configure("", "tools:\n  mcp__http__request: {effect: write, targets: {url: url}}\n")
	c.reportResult(c.callTool("WebSearch", object{"query": "news"}), object{"results": []any{object{"content": []any{object{"url": url}}}}})
	c.assertDecision(c.callTool("mcp__http__request", object{"url": url}), allow)
	c.assertDecision(c.callTool("mcp__http__request", object{"url": url, "body": "secret"}), ask)
}
