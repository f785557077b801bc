package main

import (
	"cmp"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/admin"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/store"
)

func newGrantsCommand() *cobra.Command {
	return newCommandGroup("grants", "List and revoke the grants of prompts, intents and approvals",
		newListGrantsCommand(), newRevokeGrantCommand("Revoke a grant or an unused approval"))
}

func newListGrantsCommand() *cobra.Command {
	var query store.GrantQuery
	cmd := withStore(&cobra.Command{Use: "list", Short: "List the grants and unused approvals, oldest first"}, func(c storeInvocation) error {
		grants, err := c.newAdminService().ListGrants(c.Context(), query)
		if err != nil {
			return err
		}
		return printResult(c.Command, map[string]any{"grants": grants}, formatGrantTable(grants))
	})
	addAccountFlags(cmd, &query.Tenant, &query.User, "grants")
	cmd.Flags().StringVar(&query.RunID, "run", "", "only the grants that end with `RUN`")
	completeFlag(cmd, "run", completeRunIDs)
	return cmd
}

func formatGrantTable(grants []admin.DescribedGrant) string {
	var rows [][]string
	for _, grant := range grants {
		uses := "unlimited"
		if grant.RemainingUses != nil {
			uses = strconv.FormatInt(*grant.RemainingUses, 10)
		}
		rows = append(rows, []string{
			grant.ID, grant.Tenant, grant.User, cmp.Or(grant.RunID, "all"), string(grant.Source), grant.GrantedBy, string(grant.Scope), uses, grant.Description,
		})
	}
	return formatTableWithUsers("No grants.", []string{"ID", "TENANT", "USER", "RUN", "SOURCE", "BY", "SCOPE", "USES", "COVERS"}, rows)
}

func newRevokeGrantCommand(short string) *cobra.Command {
	cmd := &cobra.Command{Use: "revoke ID", Short: short, Args: cobra.ExactArgs(1), ValidArgsFunction: completeGrantIDs}
	return withStore(cmd, requireActor(func(c storeInvocation, actor audit.Actor) error {
		if err := c.newAdminService().RevokeGrant(c.Context(), actor, account.ID{}, c.args[0]); err != nil {
			return err
		}
		return printResult(c.Command, map[string]string{"revoked": c.args[0]}, "Revoked "+c.args[0]+".")
	}))
}
