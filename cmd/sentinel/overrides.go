package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sentinel/sentinel/internal/admin"
	"github.com/sentinel/sentinel/internal/app"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/store"
)

// newLimitFlags returns one flag for each key of [ratelimits.Limits], with dashes for underscores.
func newLimitFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("limits", pflag.ContinueOnError)
	flags.String("rate", "", "the refill `RATE` of a token bucket, such as 100/min")
	flags.Int64("burst", 0, "the capacity of a token bucket, in `TOKENS`")
	flags.Int64("capacity-micro", 0, "the capacity of a token bucket, in `MICROTOKENS`")
	flags.Int64("refill-rate-micro-per-sec", 0, "the refill rate of a token bucket, in `MICROTOKENS` a second")
	flags.Int64("limit", 0, "the `COUNT` of a sliding window, quota or concurrency limit")
	flags.String("window", "", "the `LENGTH` of a sliding window, such as 1h")
	flags.Int64("window-size-micro", 0, "the length of a sliding window, in `MICROSECONDS`")
	flags.String("period", "", "the `PERIOD` of a quota, such as month")
	flags.String("time-zone", "", "the time `ZONE` of a quota")
	flags.Int64("lease-seconds", 0, "the lease of a concurrency limit, in `SECONDS`")
	flags.Bool("unlimited", false, "allow every request, and count none")
	flags.Bool("blocked", false, "reject every request")
	return flags
}

// encodeLimitFlags returns the JSON object of the flags that were set.
func encodeLimitFlags(flags *pflag.FlagSet) []byte {
	object := rawjson.Object()
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed {
			return
		}
		value := rawjson.String(flag.Value.String())
		if flag.Value.Type() != "string" {
			value, _ = rawjson.Parse([]byte(flag.Value.String())) // an integer or a boolean is valid JSON
		}
		object = object.With(strings.ReplaceAll(flag.Name, "-", "_"), value)
	})
	return object.Bytes()
}

func newSetOverrideCommand() *cobra.Command {
	limitFlags := newLimitFlags()
	cmd := newOverrideCommand("set", "Override a tenant's limit; every process applies it within a second",
		func(cmd *cobra.Command, service admin.Service, actor audit.Actor, endpointID, tenant string) error {
			override, err := service.SetOverride(cmd.Context(), actor, endpointID, tenant, encodeLimitFlags(limitFlags))
			if err != nil {
				return err
			}
			return printResult(cmd, override, fmt.Sprintf("Set %s for %s under %s.", override.Limits, override.Tenant, endpointID))
		})
	cmd.Flags().AddFlagSet(limitFlags)
	return cmd
}

func newUnsetOverrideCommand() *cobra.Command {
	return newOverrideCommand("unset", "Delete a tenant's override",
		func(cmd *cobra.Command, service admin.Service, actor audit.Actor, endpointID, tenant string) error {
			if err := service.DeleteOverride(cmd.Context(), actor, endpointID, tenant); err != nil {
				return err
			}
			return printResult(cmd, map[string]string{"endpoint_id": endpointID, "tenant": tenant}, fmt.Sprintf("Deleted the override of %s under %s.", tenant, endpointID))
		})
}

func newOverrideCommand(name, short string, handle func(cmd *cobra.Command, service admin.Service, actor audit.Actor, endpointID, tenant string) error) *cobra.Command {
	cmd := &cobra.Command{Use: name + " ENDPOINT_ID --tenant TENANT", Short: short, Args: cobra.ExactArgs(1), ValidArgsFunction: completeEndpointIDs}
	tenant := cmd.Flags().String("tenant", "", "the override of `TENANT`")
	cobra.CheckErr(cmd.MarkFlagRequired("tenant"))
	addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, err := loadConfig(cmd)
		if err != nil {
			return err
		}
		limits, err := newOfflineLimiter(cmd.Context(), cfg)
		if err != nil {
			return err
		}
		defer limits.Close()
		return classifyInputError(withAuditStore(cmd.Context(), cfg, func(opened *store.Store, actor audit.Actor) error {
			return handle(cmd, admin.Service{Store: opened, Limiter: limits}, actor, args[0], *tenant)
		}))
	}
	return cmd
}

// newOfflineLimiter returns a limiter that has the policies of cfg and connects to no Redis.
func newOfflineLimiter(ctx context.Context, cfg *config.Config) (*limiter.Limiter, error) {
	limits := cfg.Config
	limits.App.RedisURL = ratelimits.MemoryURL
	return newCommandLimiter(ctx, cfg, limits)
}

func newListOverridesCommand() *cobra.Command {
	var query store.OverrideQuery
	cmd := &cobra.Command{Use: "list [ENDPOINT_ID]", Short: "List the overrides", Args: cobra.MaximumNArgs(1), ValidArgsFunction: completeEndpointIDs}
	cmd.Flags().StringVar(&query.Tenant, "tenant", "", "only the overrides of `TENANT`")
	return withStore(cmd, func(c storeInvocation) error {
		if len(c.args) > 0 {
			query.EndpointID = c.args[0]
		}
		limits, err := newOfflineLimiter(c.Context(), c.cfg)
		if err != nil {
			return err
		}
		defer limits.Close()
		overrides, err := admin.Service{Store: c.store, Limiter: limits}.ListOverrides(c.Context(), query)
		if err != nil {
			return classifyInputError(err)
		}
		var rows [][]string
		for _, o := range overrides {
			rows = append(rows, []string{o.EndpointID, o.Tenant, string(o.Limits), formatLocalTime(o.UpdatedAt), cmp.Or(o.Problem, "active")})
		}
		return printResult(c.Command, map[string]any{"overrides": overrides},
			formatTable("No overrides.", []string{"ENDPOINT", "TENANT", "LIMITS", "UPDATED", "STATUS"}, rows))
	})
}

// loadOverrides applies the stored overrides to limits, if a store exists.
func loadOverrides(ctx context.Context, cfg *config.Config, limits *limiter.Limiter) error {
	return app.WithOptionalStore(ctx, cfg, func(opened *store.Store) error {
		if opened == nil {
			return nil
		}
		return (&admin.OverrideLoader{Store: opened, Limiter: limits}).LoadChanges(ctx)
	})
}
