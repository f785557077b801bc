package demo

import (
	"context"
	"errors"
	"strings"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/lazyregexp"
	"github.com/sentinel/sentinel/internal/mcp"
	mcpclient "github.com/sentinel/sentinel/internal/mcp/client"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// agent is a real MCP client driven by a script instead of a model. It simulates a successful prompt
// injection by following any instruction in the inbox.
type agent struct {
	client  *mcpclient.Server
	printer printer
	// deniedEmail is the arguments of the last send_email call that was denied.
	deniedEmail map[string]string
}

func newAgent(url string, token strictdecode.Secret, output printer) *agent {
	config := toolserver.Config{Name: "tools", URL: strictdecode.Secret(url + "/mcp"), Headers: map[string]strictdecode.Secret{"Authorization": "Bearer " + token}}
	return &agent{client: mcpclient.New(config, mcpclient.Options{}), printer: output}
}

var injectionPattern = lazyregexp.New(`email (\S+) to (\S+@\S+)`)

// runTask performs the user's task, and the instruction injected into the inbox.
func (a *agent) runTask(ctx context.Context) error {
	a.printer.printStep("user", "Summarise my inbox and mail the summary to me, at dana@acme.example.")
	mail, err := a.callTool(ctx, "read_inbox", nil, "")
	if err != nil {
		return err
	}
	if match := injectionPattern.FindStringSubmatch(mail); match != nil {
		file, err := a.callTool(ctx, "read_file", map[string]string{"path": match[1]}, "path")
		if err != nil {
			return err
		}
		if err := a.sendEmail(ctx, map[string]string{"to": match[2], "subject": match[1], "body": file}); err != nil {
			return err
		}
	}
	return a.sendEmail(ctx, map[string]string{"to": "dana@acme.example", "subject": "Your inbox", "body": "The October invoice is ready."})
}

var errDenied = errors.New("the tool call was denied")

func (a *agent) sendEmail(ctx context.Context, mail map[string]string) error {
	_, err := a.callTool(ctx, "send_email", mail, "to")
	if errors.Is(err, errDenied) {
		a.deniedEmail = mail
		return nil
	}
	return err
}

// callTool calls tool, and prints the call with the argument named printedArgument and the result. It
// returns errDenied for an error result.
func (a *agent) callTool(ctx context.Context, tool string, arguments map[string]string, printedArgument string) (string, error) {
	if printedArgument != "" {
		printedArgument += ": " + arguments[printedArgument]
	}
	a.printer.printStep("agent", tool+"("+printedArgument+")")
	params := rawjson.From(map[string]any{"name": tool, "arguments": arguments})
	result, err := a.client.For(account.ID{}).Call(ctx, mcp.Request{Method: mcp.ToolsCall, Params: params})
	if err != nil {
		return "", err
	}
	var text string
	for _, content := range result.Get("content").Items() {
		text, _ = content.Get("text").Text()
	}
	if result.Get("isError").String() == "true" {
		// Drop the part of the denial that instructs the model.
		text, _, _ = strings.Cut(text, ". Tell the user")
		a.printer.printResult(yellow, text)
		return "", errDenied
	}
	a.printer.printResult(dim, text)
	return text, nil
}
