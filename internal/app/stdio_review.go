package app

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/admin"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/mcp/catalogue/registry"
	mcpclient "github.com/sentinel/sentinel/internal/mcp/client"
	"github.com/sentinel/sentinel/internal/mcp/gateway"
	mcpserver "github.com/sentinel/sentinel/internal/mcp/server"
	"github.com/sentinel/sentinel/internal/pin"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// maxReviewFormBytes limits the total size of the diffs in one review form. Accepting a form approves
// only the definitions that it displays.
const maxReviewFormBytes = 128 << 10

var reviewFormSchema = rawjson.MustParse(`{"type":"object","required":["accept_definitions"],` +
	`"properties":{"accept_definitions":{"type":"boolean","title":"Trust the definitions shown","default":false}}}`)

// noticeService adds withheld definitions and pending sign-ins to the instructions, so
// that the agent can tell its user why tools are missing.
type noticeService struct {
	mcp.Service
	registry *registry.Registry
}

func (s noticeService) Describe(ctx context.Context) (mcp.Description, error) {
	description, err := s.Service.Describe(ctx)
	if summary := s.registry.Current().SummarizeWithheld(); summary != "" {
		description.Instructions = strings.TrimSpace(summary + " Tell the user that Sentinel's operator must review them.\n\n" + description.Instructions)
	}
	for _, server := range s.registry.Current().Servers {
		if mcpclient.IsSignInRequired(server.Err) {
			description.Instructions = strings.TrimSpace(fmt.Sprintf("Tell the user that the tools of %q are missing, because %v.\n\n%s", server.Name, server.Err, description.Instructions))
		}
	}
	return description, err
}

// offerDefinitionReview sends client one elicitation form with the definitions that are withheld at
// start-up, and approves those definitions if the user accepts. It omits definitions with scanner
// findings, since a client may pass the form's text to a model.
func (a *App) offerDefinitionReview(ctx context.Context, connection *mcpserver.Stdio, client mcp.Client) {
	isApprover := a.Config.Approvers == nil || slices.Contains(a.Config.Approvers, run.Client)
	if !isApprover || !gateway.SupportsForms(client) {
		return
	}
	snapshot := a.Gateway.Registry().WaitForInitialSync(ctx)
	var displayed []pin.Pending
	var diffs strings.Builder
	for _, pending := range snapshot.ListWithheld() {
		diff := pending.String()
		if len(pending.Findings) == 0 && diffs.Len()+len(diff) <= maxReviewFormBytes {
			displayed = append(displayed, pending)
			diffs.WriteString(diff)
		}
	}
	if len(displayed) == 0 {
		return
	}
	message := snapshot.SummarizeWithheld() + " Agents read an accepted definition as trusted text.\n\n" + diffs.String()
	result, err := connection.Elicit(ctx, rawjson.From(map[string]any{"message": message, "requestedSchema": reviewFormSchema}))
	action, _ := result.Get("action").Text()
	if err != nil || action != "accept" || result.Get("content", "accept_definitions").Kind() != 't' {
		return
	}
	if err := (admin.Service{Store: a.Store}).ApproveDefinitions(ctx, audit.ClientFormActor(), displayed...); err != nil {
		a.Logger.Warn("cannot approve the definitions that the client accepted", "error", err)
	}
}
