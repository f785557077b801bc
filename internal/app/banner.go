package app

import (
	"fmt"
	"io"
	"strings"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/pin"
)

const observeModeNotice = "observe mode is on: calls that need approval because of taint run without it; see `sentinel audit report`"

// PrintBanner writes the served endpoints and client connection instructions to out. If isTerminal is
// false, a log or an agent may read out, so the banner omits tokens and the command that prints the
// admin token.
func (o Instance) PrintBanner(out io.Writer, isTerminal bool) {
	a, l := o.App, o.Listeners
	var text strings.Builder
	writeLine := func(label, value string) { fmt.Fprintf(&text, "  %-8s %s\n", label, value) }
	base := l.URL(l.Main)
	fmt.Fprintf(&text, "Sentinel %s is listening on %s\n\n", Version, base)
	if l.Proxy != nil {
		writeLine("Proxy", l.URL(l.Proxy))
	}
	if l.Envoy != nil {
		writeLine("Envoy", l.Envoy.Addr().String())
	}
	if l.Metrics != nil {
		writeLine("Metrics", l.URL(l.Metrics)+"/metrics")
	}
	if a.Config.Dashboard {
		hint := ""
		if isTerminal {
			hint = fmt.Sprintf("  (sign in with the token that `%s token --admin` prints)", FormatCommandPrefix(a.Config))
		}
		writeLine("Console", base+"/"+hint)
	}
	writeLine("Data", a.Config.StoreLocation())
	if a.Engine.IsObserving("") {
		writeLine("Mode", observeModeNotice)
	}
	if len(a.GetServers()) > 0 {
		writeLine("MCP", base+"/mcp")
		writeLine("Tools", a.describeTools())
		fmt.Fprintf(&text, "\nPaste this into your MCP client:\n\n%s\n", a.formatClientConfig(base+"/mcp", o.Credentials, isTerminal))
	}
	fmt.Fprintln(out, text.String())
}

func (a *App) describeTools() string {
	snapshot, activePolicy := a.Gateway.Registry().Current(), a.Gateway.Policy(authn.DefaultTenant)
	var served, approvalCount, denied, withheld int
	for _, item := range snapshot.Items {
		switch {
		case item.Kind != pin.Tool:
		case item.BlockReason != "":
			withheld++
		case activePolicy.AlwaysDenies(item.Name):
			denied++
		case activePolicy.RequiresApprovalWhenTainted(item.Name) || activePolicy.Tool(item.Name).Effect == policy.Write:
			served, approvalCount = served+1, approvalCount+1
		default:
			served++
		}
	}
	text := fmt.Sprintf("%d served, of which %d can ask for approval once a run is tainted", served, approvalCount)
	if denied > 0 {
		text += fmt.Sprintf("; %d denied by the policy", denied)
	}
	if withheld > 0 {
		text += fmt.Sprintf("; %d withheld (see `%s catalogue diff`)", withheld, FormatCommandPrefix(a.Config))
	}
	for _, toolServer := range snapshot.Servers {
		if toolServer.Listing == nil {
			text += fmt.Sprintf("; %s has not responded yet", toolServer.Name)
		}
	}
	return text
}

func (a *App) formatClientConfig(url string, credentials authn.Credentials, withToken bool) string {
	token, note := string(credentials.Tokens[authn.DefaultTenant]), ""
	switch {
	case credentials.Anonymous:
		return fmt.Sprintf(`  {"mcpServers": {"sentinel": {"type": "http", "url": %q}}}`, url)
	case token == "":
		token, note = "TOKEN", "\n\nTOKEN is the tenant's token or JWT."
	case !withToken:
		token, note = "TOKEN", fmt.Sprintf("\n\n`%s token` prints TOKEN.", FormatCommandPrefix(a.Config))
	}
	return fmt.Sprintf("  {\"mcpServers\": {\"sentinel\": {\"type\": \"http\", \"url\": %q,\n    \"headers\": {\"Authorization\": %q}}}}%s", url, "Bearer "+token, note)
}
