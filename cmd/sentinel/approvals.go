package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/admin"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/escape"
	"github.com/sentinel/sentinel/internal/store"
)

func newApprovalsCommand() *cobra.Command {
	return newCommandGroup("approvals", "Approve or deny calls that require approval",
		newListApprovalsCommand(),
		newApproveCommand(),
		newDenyCommand(),
		withStore(&cobra.Command{Use: "watch", Short: "Make calls wait for approval, and prompt for each one"}, watchApprovals),
		withStore(&cobra.Command{Use: "remembered", Short: "List the grants that have scope always"}, listPermanentGrants),
		newRevokeGrantCommand("Revoke a grant, like `sentinel grants revoke`"),
	)
}

func newApproveCommand() *cobra.Command {
	response := admin.ApprovalResponse{Resolution: run.Approved}
	cmd := &cobra.Command{Use: "approve ID", Short: "Allow a pending call, and optionally similar calls", Args: cobra.ExactArgs(1), ValidArgsFunction: completeApprovalIDs}
	cmd.Flags().StringVar((*string)(&response.Choice.Scope), "scope", "", "how long the approval lasts: `SCOPE` is once, run or always (default once)")
	cmd.Flags().StringVar((*string)(&response.Choice.Width), "width", "", "what scope run or always covers: `WIDTH` is values, directory, host, domain or tool (default: the narrowest offered)")
	cmd.Flags().BoolVar(&response.Remember, "remember", false, "also trust the call's destinations in all runs of its tenant or, if it has a user, of that user")
	cmd.MarkFlagsMutuallyExclusive("remember", "scope")
	cmd.MarkFlagsMutuallyExclusive("remember", "width")
	completeFlag(cmd, "scope", completeChoices("once", "run", "always"))
	completeFlag(cmd, "width", completeChoices("values", "directory", "host", "domain", "tool"))
	return withApprovalResponse(cmd, &response)
}

func newDenyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "deny ID", Short: "Deny a pending call", Args: cobra.ExactArgs(1), ValidArgsFunction: completeApprovalIDs}
	return withApprovalResponse(cmd, &admin.ApprovalResponse{Resolution: run.Denied})
}

// withApprovalResponse makes cmd resolve the approval in its argument with response.
func withApprovalResponse(cmd *cobra.Command, response *admin.ApprovalResponse) *cobra.Command {
	cmd.Flags().StringVar(&response.Comment, "comment", "", "record `TEXT` in the audit log with the decision")
	return withStore(cmd, func(c storeInvocation) error { return resolveApproval(c, c.args[0], *response) })
}

// offeredChoice is an approval choice whose scope is not "once", with a description of the calls that
// it covers.
type offeredChoice struct {
	run.Choice
	description string
}

// listOfferedChoices returns the choices that approval offers, narrowest first.
func listOfferedChoices(approval run.Approval) (choices []offeredChoice) {
	for _, option := range approval.GrantOptions {
		for _, scope := range []run.GrantScope{run.GrantRun, run.GrantAlways} {
			choices = append(choices, offeredChoice{run.Choice{Scope: scope, Width: option.Width}, describeGrantOption(approval, scope, option)})
		}
	}
	return choices
}

func describeGrantOption(approval run.Approval, scope run.GrantScope, option run.GrantOption) string {
	if scope == run.GrantAlways && approval.User != "" {
		return escape.Line(option.Description) + ", in all of the user's runs"
	}
	if scope == run.GrantAlways {
		return escape.Line(option.Description) + ", in all of the tenant's runs"
	}
	return escape.Line(option.Description) + ", until the run ends"
}

func describeApproval(a run.Approval) string {
	text := fmt.Sprintf("Approval %s, requested at %s in run %s of %s\n%s", a.ID, formatLocalTime(a.CreatedAt), a.RunID, describeAccount(a.Account()), a.ApprovalRequest)
	if a.CheckApprover(run.Operator) != nil && a.AllowsRequester {
		return text + "Only the user whose agent made the call can approve or deny it.\n"
	} else if a.CheckApprover(run.Operator) != nil {
		return text + "Only the user of the MCP client can approve or deny it.\n"
	}
	if len(a.GrantOptions) > 0 {
		text += "Choices besides approving once:\n"
	}
	for i, choice := range listOfferedChoices(a) {
		text += fmt.Sprintf("  %d. --scope %s --width %s: %s\n", i+1, choice.Scope, choice.Width, choice.description)
	}
	return text
}

func newListApprovalsCommand() *cobra.Command {
	var filter account.ID
	cmd := withStore(&cobra.Command{Use: "list", Short: "List the pending approvals"}, func(c storeInvocation) error { return listApprovals(c, filter) })
	addAccountFlags(cmd, &filter.Tenant, &filter.User, "approvals")
	return cmd
}

func listApprovals(c storeInvocation, filter account.ID) error {
	approvals, err := c.store.ListApprovals(c.Context())
	if err != nil {
		return err
	}
	approvals = slices.DeleteFunc(approvals, func(approval run.Approval) bool { return !filter.Includes(approval.Account()) })
	var texts []string
	for _, approval := range approvals {
		texts = append(texts, describeApproval(approval))
	}
	return printResult(c.Command, map[string]any{"approvals": approvals}, cmp.Or(strings.Join(texts, "\n"), "No call is waiting."))
}

func resolveApproval(c storeInvocation, id string, response admin.ApprovalResponse) error {
	caller, err := authenticateCaller(c.Context(), c.cfg, c.store, authn.Operator|authn.Approver)
	if err != nil {
		return err
	}
	approval, err := c.newAdminService().ResolveApproval(c.Context(), caller.actor, admin.NewResolver(caller.Principal), id, response)
	if err != nil {
		return classifyInputError(err)
	}
	text := fmt.Sprintf("Denied %s.\n", id)
	if response.Resolution == run.Approved {
		text = fmt.Sprintf("Approved %s. If the call has stopped waiting, have the agent retry it.\n", id)
	}
	if c.Name() != "watch" { // `approvals watch` has already printed the request
		text = approval.String() + text
	}
	option, err := approval.FindOption(response.Choice)
	if err != nil {
		return err
	} else if option != nil {
		text += "Granted " + describeGrantOption(approval, response.Choice.Scope, *option) + ".\n"
	}
	if response.Remember {
		for _, target := range approval.Targets {
			text += fmt.Sprintf("Remembered the %s %s.\n", target.Kind, escape.Line(target.Text))
		}
		if len(approval.Targets) == 0 {
			text += "It has no targets, so there is nothing to remember.\n"
		}
	}
	return printResult(c.Command, approval, text)
}

func listPermanentGrants(c storeInvocation) error {
	grants, err := c.newAdminService().ListGrants(c.Context(), store.GrantQuery{Scope: run.GrantAlways})
	if err != nil {
		return err
	}
	var rows [][]string
	for _, grant := range grants {
		value := grant.Text
		if grant.Width != run.WidthValues {
			value = grant.Description
		}
		rows = append(rows, []string{grant.ID, grant.Tenant, grant.User, formatLocalTime(grant.CreatedAt), grant.Kind, value})
	}
	return printResult(c.Command, map[string]any{"remembered": grants}, formatTableWithUsers("Nothing is remembered.", []string{"ID", "TENANT", "USER", "SINCE", "KIND", "VALUE"}, rows))
}
