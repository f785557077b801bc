package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/app"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/cli/login"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/oauth/signin"
	"github.com/sentinel/sentinel/internal/store"
)

func newLoginCommand() *cobra.Command {
	var owner account.ID
	var printsOnly bool
	cmd := &cobra.Command{
		Use: "login SERVER", Short: "Sign in to a remote tool server with OAuth, in a browser", Args: cobra.ExactArgs(1),
		Long: "Sign in to a remote tool server with OAuth. The command prints the URL, and opens it with $BROWSER or the default browser.\n" +
			"A running `serve` or `stdio` uses the token without a restart.",
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return withSignInService(cmd, args[0], owner, func(service *signin.Service, actor audit.Actor) error {
			if err := login.Run(cmd.Context(), service, login.Options{Owner: owner, Actor: actor, OpensBrowser: !printsOnly, Output: cmd.ErrOrStderr()}); err != nil {
				return fmt.Errorf("cannot sign in to %q: %w", args[0], err)
			}
			return printResult(cmd, map[string]string{"signed_in": args[0]}, "Signed in to "+args[0]+".")
		})
	}
	cmd.Flags().StringVar(&owner.Tenant, "tenant", authn.DefaultTenant, "the `TENANT` whose calls use the token, except those of its users")
	cmd.Flags().BoolVar(&printsOnly, "no-browser", false, "only print the URL")
	addJSONFlag(cmd)
	return cmd
}

func newLogoutCommand() *cobra.Command {
	var owner account.ID
	cmd := &cobra.Command{Use: "logout SERVER", Short: "Delete and revoke the OAuth tokens for a tool server", Args: cobra.ExactArgs(1)}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return withSignInService(cmd, args[0], owner, func(service *signin.Service, actor audit.Actor) error {
			revocationErr, err := service.SignOut(cmd.Context(), owner, actor)
			if err != nil {
				return fmt.Errorf("cannot sign out of %q: %w", args[0], err)
			}
			if revocationErr != nil {
				fmt.Fprintf(cmd.ErrOrStderr(), "warning: the tokens were deleted but not revoked: %v\n", revocationErr)
			}
			return printResult(cmd, map[string]any{"signed_out": args[0], "revoked": revocationErr == nil}, "Signed out of "+args[0]+".")
		})
	}
	cmd.Flags().StringVar(&owner.Tenant, "tenant", authn.DefaultTenant, "the `TENANT` to sign out")
	cmd.Flags().StringVar(&owner.User, "user", "", "sign out the tenant's `USER` instead of the tenant")
	addJSONFlag(cmd)
	return cmd
}

// withSignInService authenticates the command's actor, and calls use with the service of the server name.
func withSignInService(cmd *cobra.Command, name string, owner account.ID, use func(*signin.Service, audit.Actor) error) error {
	cfg, err := loadConfig(cmd)
	if err != nil {
		return err
	}
	index := slices.IndexFunc(cfg.Servers, func(server toolserver.Config) bool { return server.Name == name })
	switch {
	case index < 0:
		return config.Invalid(fmt.Errorf("the configuration has no enabled server named %q; use the same -c FILE as the gateway", name))
	case !cfg.Servers[index].SupportsSignIn():
		return config.Invalid(fmt.Errorf("the server %q does not use sign-in, which requires a url, and excludes shared, an Authorization header, "+
			"a user in the url and the client credentials grant", name))
	case owner.Tenant == "":
		return config.Invalid(errors.New("--tenant must not be empty"))
	}
	return withAuditStore(cmd.Context(), cfg, func(opened *store.Store, actor audit.Actor) error {
		logger := newQuietLogger(cfg)
		servers := app.NewServers(cfg, logger, nil)
		defer servers.Close()
		servers.EnableSignIn(cfg, opened, logger)
		return use(servers[index].SignIn, actor)
	})
}
