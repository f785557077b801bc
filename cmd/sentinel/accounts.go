package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/escape"
)

// addAccountFlags adds --tenant and --user, which filter the items that cmd lists.
func addAccountFlags(cmd *cobra.Command, tenant, user *string, items string) {
	cmd.Flags().StringVar(tenant, "tenant", "", "only the "+items+" of `TENANT`")
	cmd.Flags().StringVar(user, "user", "", "only the "+items+" of `USER`")
}

// describeAccount returns a phrase that names owner.
func describeAccount(owner account.ID) string {
	if owner.User == "" {
		return "the tenant " + escape.Line(owner.Tenant)
	}
	return "the user " + escape.Line(owner.User) + " of the tenant " + escape.Line(owner.Tenant)
}

// formatTableWithUsers is formatTable for a table with a USER column, which it omits if every row's is empty.
func formatTableWithUsers(emptyText string, header []string, rows [][]string) string {
	column := slices.Index(header, "USER")
	if !slices.ContainsFunc(rows, func(row []string) bool { return row[column] != "" }) {
		header = slices.Delete(header, column, column+1)
		for i, row := range rows {
			rows[i] = slices.Delete(row, column, column+1)
		}
	}
	return formatTable(emptyText, header, rows)
}
