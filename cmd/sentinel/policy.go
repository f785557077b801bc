package main

import (
	"github.com/spf13/cobra"

	"github.com/sentinel/sentinel/internal/engine/audit"
)

func newPolicyCommand() *cobra.Command {
	deleteCommand := &cobra.Command{Use: "delete TENANT", Short: "Delete a tenant's posted policy, so that its policy file applies", Args: cobra.ExactArgs(1)}
	return newCommandGroup("policy", "Delete a policy that was posted to the API",
		withStore(deleteCommand, requireActor(func(c storeInvocation, actor audit.Actor) error {
			if err := c.newAdminService().DeletePolicy(c.Context(), actor, c.args[0]); err != nil {
				return err
			}
			return printResult(c.Command, map[string]string{"deleted": c.args[0]}, "Deleted the posted policy of "+c.args[0]+".")
		})))
}
