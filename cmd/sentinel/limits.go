package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/sentinel/sentinel/internal/admin"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/escape"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/store"
)

var errCountersInServer = errors.New("counters are in the memory of the serving process (app.redis_url is memory:// or unset), " +
	"where this command cannot reach them; use the console's Limits page")

func newLimitsCommand() *cobra.Command {
	return newCommandGroup("limits", "Show or reset a caller's rate-limit usage, or override a tenant's limit",
		newBucketCommand("show", "Show the remaining quota without consuming any", false),
		newBucketCommand("reset", "Refill the bucket; every process applies the reset within a second", true),
		newSetOverrideCommand(), newUnsetOverrideCommand(), newListOverridesCommand())
}

func newBucketCommand(name, short string, reset bool) *cobra.Command {
	var subject limiter.Subject
	cmd := &cobra.Command{
		Use:   name + " ENDPOINT_ID (--tenant TENANT | --address IP | --cookie VALUE)",
		Short: short,
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := loadConfig(cmd)
			if err != nil {
				return err
			}
			limits, err := openSharedLimiter(cmd, cfg)
			if err != nil {
				return err
			}
			defer limits.Close()
			if err := loadOverrides(cmd.Context(), cfg, limits); err != nil {
				fmt.Fprintln(cmd.ErrOrStderr(), "warning: overrides are ignored, because the store cannot be read:", escape.Lines(err.Error()))
			}
			endpoint, err := limits.Endpoint(args[0])
			if err != nil {
				return config.Invalid(err)
			}
			state, err := admin.Service{Limiter: limits}.GetLimit(cmd.Context(), endpoint.ID, subject)
			if err == nil && reset {
				state, err = resetLimit(cmd.Context(), cfg, limits, endpoint.ID, subject)
			}
			if err != nil {
				return classifyInputError(err)
			}
			return printBucket(cmd, endpoint, subject, state, reset)
		},
	}
	cmd.Flags().StringVar(&subject.Tenant, "tenant", "", "the bucket of `TENANT`, or of that key text under a policy with another key")
	cmd.Flags().StringVar(&subject.Plan, "plan", "", "apply the limits of `PLAN`, which requests take from the tenant's token")
	cmd.Flags().StringVar(&subject.Address, "address", "", "the bucket of the address `IP`, under a policy that is anonymous or has the key address")
	cmd.Flags().StringVar(&subject.Cookie, "cookie", "", "the bucket of the anonymous cookie with this `VALUE`")
	cmd.MarkFlagsOneRequired("tenant", "address", "cookie")
	cmd.MarkFlagsMutuallyExclusive("tenant", "address", "cookie")
	cmd.ValidArgsFunction = completeEndpointIDs
	addJSONFlag(cmd)
	return cmd
}

func resetLimit(ctx context.Context, cfg *config.Config, limits *limiter.Limiter, endpointID string, subject limiter.Subject) (state limiter.Decision, err error) {
	err = withAuditStore(ctx, cfg, func(opened *store.Store, actor audit.Actor) error {
		state, err = admin.Service{Store: opened, Limiter: limits}.ResetLimit(ctx, actor, endpointID, subject)
		return err
	})
	return state, err
}

func openSharedLimiter(cmd *cobra.Command, cfg *config.Config) (*limiter.Limiter, error) {
	if cfg.App.RedisURL == ratelimits.MemoryURL {
		return nil, config.Invalid(errCountersInServer)
	}
	return newCommandLimiter(cmd.Context(), cfg, cfg.Config)
}

func newCommandLimiter(ctx context.Context, cfg *config.Config, limits ratelimits.Config) (*limiter.Limiter, error) {
	limits.App.JWKSURL, limits.App.JWTSecret = "", "" // a command verifies no token, so it needs no warning about JWTs
	return limiter.New(ctx, limits, limiter.Options{Log: newQuietLogger(cfg), Registerer: prometheus.NewRegistry()})
}

func printBucket(cmd *cobra.Command, endpoint *limiter.Endpoint, subject limiter.Subject, state limiter.Decision, reset bool) error {
	formatDelay := func(delay time.Duration, isElapsed bool) (text string, seconds any) {
		switch {
		case isElapsed:
			return "now", 0
		case delay == 0:
			return "never", nil
		}
		delay = (delay + time.Second - 1).Truncate(time.Second)
		return "in " + delay.String(), int64(delay / time.Second)
	}
	next, retryAfter := formatDelay(state.RetryAfter, state.Allowed)
	full, fullAfter := formatDelay(state.Reset, state.Reset == 0 && state.Remaining == state.Limit)
	description := endpoint.Describe(subject.GetKeyText(), subject.Plan)
	remaining := strconv.FormatInt(state.Remaining, 10)
	if state.Limit == 0 { // an unlimited or blocked tenant has no bucket
		remaining, full = "-", "-"
	}
	text := formatTable("", []string{"ENDPOINT", "LIMIT", "REMAINING", "NEXT REQUEST", "FULL"},
		[][]string{{endpoint.ID, description, remaining, next, full}})
	hasOverride := endpoint.HasOverride(subject.GetKeyText())
	if hasOverride {
		text += "The limit is an override; `sentinel limits unset` deletes it.\n"
	}
	if endpoint.Shadow {
		text += fmt.Sprintf("%s is in shadow mode, and rejects no request.\n", endpoint.ID)
	}
	if reset {
		text += "Reset. Every process sees it within a second.\n"
	}
	if reset && subject.Address != "" && endpoint.Identity == ratelimits.Anonymous {
		text += "A browser is also limited by its cookie's bucket: reset that bucket with --cookie, or clear the cookie.\n"
	}
	return printResult(cmd, map[string]any{
		"endpoint_id": endpoint.ID, "policy": description, "shadow": endpoint.Shadow, "override": hasOverride, "limit": state.Limit, "remaining": state.Remaining,
		"retry_after_seconds": retryAfter, "reset_seconds": fullAfter,
	}, text)
}
