package main

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sentinel/sentinel/internal/admin"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/store"
)

func newKeysCommand() *cobra.Command {
	return newCommandGroup("keys", "Create, list and revoke the API keys of rate-limited clients",
		newCreateKeyCommand(), newListKeysCommand(), newRevokeKeyCommand())
}

func newCreateKeyCommand() *cobra.Command {
	var request admin.APIKeyRequest
	var lifetime time.Duration
	cmd := &cobra.Command{Use: "create --tenant TENANT", Short: "Create a key, and print it once", Args: cobra.NoArgs}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := loadConfig(cmd)
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("ttl") {
			if lifetime <= 0 {
				return config.Invalid(fmt.Errorf("--ttl must be positive, not %s", lifetime))
			}
			request.ExpiresAt = time.Now().Add(lifetime)
		}
		return withAuditStore(cmd.Context(), cfg, func(opened *store.Store, actor audit.Actor) error {
			created, err := admin.Service{Store: opened}.CreateAPIKey(cmd.Context(), actor, request)
			if err != nil {
				return classifyInputError(err)
			}
			if request.Plan != "" && !cfg.CollectPlans()[request.Plan] {
				fmt.Fprintf(cmd.ErrOrStderr(), "warning: no policy defines the plan %q, so the base limits apply\n", request.Plan)
			}
			if !isJSONRequested(cmd) {
				fmt.Fprintf(cmd.ErrOrStderr(), "Created the key with id %s. It cannot be shown again.\n", created.ID)
			}
			return printResult(cmd, created, created.Key)
		})
	}
	cmd.Flags().StringVar(&request.Tenant, "tenant", "", "the `TENANT` that the key identifies")
	cmd.Flags().StringVar(&request.Plan, "plan", "", "the `PLAN` whose limits apply")
	cmd.Flags().StringVar(&request.Name, "name", "", "a `NAME` for listings")
	cmd.Flags().DurationVar(&lifetime, "ttl", 0, "expire the key after `DURATION`, such as 720h (default: never)")
	cobra.CheckErr(cmd.MarkFlagRequired("tenant"))
	addJSONFlag(cmd)
	return cmd
}

// classifyInputError marks an error that the arguments caused as a usage error, and returns other errors
// unchanged.
func classifyInputError(err error) error {
	_, isInvalid := errors.AsType[admin.InvalidInputError](err)
	_, isUnknown := errors.AsType[admin.UnknownBucketError](err)
	if isInvalid || isUnknown {
		return config.Invalid(err)
	}
	return err
}

func newListKeysCommand() *cobra.Command {
	var query store.APIKeyQuery
	cmd := withStore(&cobra.Command{Use: "list", Short: "List the keys, newest first"}, func(c storeInvocation) error {
		keys, err := c.newAdminService().ListAPIKeys(c.Context(), query)
		if err != nil {
			return classifyInputError(err)
		}
		var rows [][]string
		for _, key := range keys {
			rows = append(rows, []string{key.ID, key.Tenant, cmp.Or(key.Plan, "-"), cmp.Or(key.Name, "-"), formatLocalTime(key.CreatedAt), formatKeyStatus(key)})
		}
		return printResult(c.Command, map[string]any{"keys": keys}, formatTable("No keys.", []string{"ID", "TENANT", "PLAN", "NAME", "CREATED", "STATUS"}, rows))
	})
	cmd.Flags().StringVar(&query.Tenant, "tenant", "", "only the keys of `TENANT`")
	cmd.Flags().StringVar(&query.Search, "search", "", "only the keys whose id, tenant, plan or name contains `TEXT`")
	cmd.Flags().BoolVar(&query.IncludeRevoked, "include-revoked", false, "list revoked keys too")
	return cmd
}

func formatKeyStatus(key store.APIKey) string {
	switch {
	case !key.RevokedAt.IsZero():
		return "revoked " + formatLocalTime(key.RevokedAt)
	case key.ExpiresAt.IsZero():
		return "active"
	case key.ExpiresAt.After(time.Now()):
		return "active until " + formatLocalTime(key.ExpiresAt)
	}
	return "expired " + formatLocalTime(key.ExpiresAt)
}

func newRevokeKeyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "revoke ID", Short: "Revoke a key; every process rejects it within a second", Args: cobra.ExactArgs(1)}
	return withStore(cmd, requireActor(func(c storeInvocation, actor audit.Actor) error {
		if err := c.newAdminService().RevokeAPIKey(c.Context(), actor, c.args[0]); err != nil {
			return classifyInputError(err)
		}
		return printResult(c.Command, map[string]string{"revoked": c.args[0]}, "Revoked "+c.args[0]+".")
	}))
}
