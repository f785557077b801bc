package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// gatewayRow is one gateway workload. It configures Sentinel, the echo server and the callers.
type gatewayRow struct {
	name         string
	connections  int    // on stdio, the number of calls in flight
	tool         string // empty for tools/list
	size         int    // bytes in the text argument
	resultSize   int    // bytes in the result; 0 echoes the text argument
	modern       bool
	stdio        bool    // the tool server uses stdio
	sessions     bool    // the tool server issues session IDs
	shared       bool    // all tenants share one tool server session
	tools        int     // 3 by default
	tenants      int     // 1 by default
	rotate       bool    // each call comes from the next tenant, with a JWT
	trustedCount int     // number of trusted addresses; the call uses the last address
	target       float64 // as a ratio to the tuned SDK proxy
}

const (
	mebibyte    = 1 << 20
	mcpAudience = "https://tools.example/mcp"
	textSuffix  = " The end"
)

// generateText returns size bytes of text, including characters that JSON must escape.
func generateText(size int) string {
	const line = "The quick brown fox jumps over the lazy dog, and then \"rests\" for a while.\n"
	return strings.Repeat(line, size/len(line)+1)[:size-len(textSuffix)] + textSuffix
}

func (row gatewayRow) getToolCount() int { return cmp.Or(row.tools, 3) }

func (row gatewayRow) buildEchoArguments() []string {
	return []string{fmt.Sprint(row.getToolCount()), fmt.Sprint(row.resultSize), fmt.Sprint(row.sessions)}
}

// getBackendArgs returns the URL of the echo server at address echo, or its command if row.stdio is set.
func (row gatewayRow) getBackendArgs(echo string) []string {
	if row.stdio {
		return append([]string{executablePath, "stdio-echo"}, row.buildEchoArguments()...)
	}
	return []string{"http://" + echo}
}

// gatewayPolicy applies a rule to every tool. Calls to commit are synced to disk. Calls to write also
// have their target and links checked, since the run is tainted.
const gatewayPolicy = `policy_version: 1
config: {domains: [corp.example, partner.example]}
known: {email: ["*@corp.example"]}
tools:
  "*":
    effect: read
    rules: [&rule {id: domains, deny_if: "recipient_domain not in domains"}]
  commit:
    rules: [*rule, {id: private, deny_if: "PRIVATE in effective_provenance"}]
  write: {effect: write, targets: {to: email}, rules: [*rule]}
`

func (row gatewayRow) buildPolicy() string {
	var policy strings.Builder
	policy.WriteString(gatewayPolicy)
	if row.trustedCount > 0 {
		policy.WriteString("  read: {effect: read, vouches: [{kind: email, path: '$[*]'}]}\n")
	}
	for _, name := range listToolNames(row.getToolCount()) {
		if strings.HasPrefix(name, "tool_") {
			fmt.Fprintf(&policy, "  %s: {effect: read, rules: [{id: domains, deny_if: recipient_domain not in domains}]}\n", name)
		}
	}
	return policy.String()
}

// buildConfigFiles returns Sentinel's configuration files, for an echo server at address echo.
func (row gatewayRow) buildConfigFiles(echo string) map[string]string {
	server := map[string]any{"name": "echo", "shared": row.shared}
	backend := row.getBackendArgs(echo)
	if row.stdio {
		server["command"], server["args"] = backend[0], backend[1:]
	} else {
		server["url"] = backend[0]
	}
	settings := map[string]any{"servers": []any{server}, "policy": "policy.yaml"}
	if row.rotate {
		settings["app"] = map[string]any{
			"redis_url": "memory://", "jwt_secret": jwtSecret, "jwt_algorithm_allowlist": []string{"HS256"},
			"mcp_audience": mcpAudience, "allow_any_tenant": true,
		}
	}
	return map[string]string{"sentinel.json": rawjson.From(settings).String(), "policy.yaml": row.buildPolicy()}
}

func (row gatewayRow) buildEnv() []string {
	env := []string{
		"SENTINEL_ADMIN_TOKEN=" + operatorToken, "SENTINEL_RATE_LIMIT_PER_MINUTE=10000000",
		fmt.Sprint("SENTINEL_MAX_RESULT_BYTES=", 2*mebibyte), // allows for JSON escaping of 1 MiB of text
	}
	if row.rotate {
		return env
	}
	byTenant := map[string]string{}
	for i, token := range row.generateTokens() {
		byTenant[fmt.Sprint("tenant-", i)] = token
	}
	return append(env, "SENTINEL_API_TOKENS="+rawjson.From(byTenant).String())
}

// generateTokens returns one token per tenant. All JWTs have equal length.
func (row gatewayRow) generateTokens() []string {
	tokens := make([]string, max(1, row.tenants))
	for i := range tokens {
		tokens[i] = fmt.Sprint("token-", i)
		if row.rotate {
			tokens[i] = signJWT(fmt.Sprintf("tenant-%07d", i), mcpAudience)
		}
	}
	return tokens
}

// buildRequest returns the request that the row's callers repeat.
func (row gatewayRow) buildRequest() mcpRequest {
	if row.tool == "" {
		return mcpRequest{modern: row.modern, method: mcp.ToolsList, arguments: "{}", expectedTail: []byte("Returns the text"), minResponseSize: 350 * row.getToolCount()}
	}
	to := "team@corp.example"
	if row.trustedCount > 0 {
		to = formatPartnerAddress(row.trustedCount - 1)
	}
	return mcpRequest{
		modern: row.modern, method: mcp.ToolsCall, tool: row.tool,
		arguments:    rawjson.From(map[string]string{"to": to, "text": generateText(row.size)}).String(),
		expectedTail: []byte(textSuffix), minResponseSize: cmp.Or(row.resultSize, row.size),
	}
}

// buildTrustRequest returns a call whose result makes the row's addresses trusted.
func (row gatewayRow) buildTrustRequest() mcpRequest {
	addresses := make([]string, row.trustedCount)
	for i := range addresses {
		addresses[i] = formatPartnerAddress(i)
	}
	return mcpRequest{
		method: mcp.ToolsCall, tool: "read", expectedTail: []byte(formatPartnerAddress(row.trustedCount - 1)),
		arguments: rawjson.From(map[string]string{"text": rawjson.From(addresses).String()}).String(),
	}
}

// formatPartnerAddress returns email address number i, which passes the policy rule but is not listed
// under the policy key "known".
func formatPartnerAddress(i int) string { return fmt.Sprintf("person%d@partner.example", i) }
