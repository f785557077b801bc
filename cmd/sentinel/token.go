package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/admin"
	"github.com/sentinel/sentinel/internal/app"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/store"
)

func newTokenCommand() *cobra.Command {
	var isAdmin, forMCP bool
	var tenant, user string
	var groups []string
	cmd := &cobra.Command{
		Use:   "token [--admin | --jwt TENANT]",
		Short: "Print the agent token, the admin token, or a JWT for testing a rate limit",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := loadConfig(cmd)
			if err != nil {
				return err
			}
			kind, subject := audit.AgentToken, authn.DefaultTenant
			switch {
			case cmd.Flags().Changed("jwt"):
				kind, subject = audit.SignedJWT, tenant
			case forMCP:
				return config.Invalid(errors.New("--mcp requires --jwt TENANT"))
			case user != "" || groups != nil:
				return config.Invalid(errors.New("--user and --group require --jwt TENANT"))
			case isAdmin:
				kind, subject = audit.AdminToken, ""
			}
			return app.WithOptionalStore(cmd.Context(), cfg, func(opened *store.Store) error {
				actor, err := authenticateActor(cmd.Context(), cfg, opened)
				if err != nil {
					return err
				}
				var token string
				if kind == audit.SignedJWT {
					token, err = app.SignTestJWT(cfg, account.ID{Tenant: tenant, User: user}, groups, forMCP)
				} else {
					token, err = app.GetToken(cfg, isAdmin)
				}
				if err == nil && opened != nil {
					err = admin.Service{Store: opened}.RecordTokenIssued(cmd.Context(), actor, kind, subject)
				}
				if err != nil {
					return err
				}
				return printResult(cmd, map[string]string{"token": token}, token)
			})
		},
	}
	cmd.Flags().BoolVar(&isAdmin, "admin", false, "print the admin token")
	cmd.Flags().StringVar(&tenant, "jwt", "", "sign a one-hour JWT for `TENANT` with app.jwt_secret")
	cmd.Flags().BoolVar(&forMCP, "mcp", false, "with --jwt, sign it for app.mcp_audience")
	cmd.Flags().StringVar(&user, "user", "", "with --jwt, set app.user_claim to `USER`; implies --mcp")
	cmd.Flags().StringArrayVar(&groups, "group", nil, "with --jwt, add `GROUP` to app.groups_claim; repeatable; implies --mcp")
	cmd.MarkFlagsMutuallyExclusive("admin", "jwt")
	addJSONFlag(cmd)
	return cmd
}
