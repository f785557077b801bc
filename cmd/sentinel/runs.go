package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/store"
)

func newRunsCommand() *cobra.Command {
	return newCommandGroup("runs", "List, show and reset runs", newListRunsCommand(), newShowRunCommand(), newResetRunCommand())
}

func newListRunsCommand() *cobra.Command {
	var query store.RunQuery
	cmd := withStore(&cobra.Command{Use: "list", Short: "List runs, newest first"}, func(c storeInvocation) error {
		query.Retained = int(c.cfg.MaxRetainedRuns)
		runs, err := c.store.ListRuns(c.Context(), query)
		if err != nil {
			return err
		}
		return printResult(c.Command, map[string]any{"runs": runs}, formatRunTable(runs...))
	})
	addAccountFlags(cmd, &query.Tenant, &query.User, "runs")
	addLimitFlag(cmd, &query.Limit, 100, "at most `N` runs")
	return cmd
}

func addLimitFlag(cmd *cobra.Command, limit *int, defaultLimit int, usage string) {
	cmd.Flags().IntVar(limit, "limit", defaultLimit, usage)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *limit < 1 {
			return config.Invalid(errors.New("--limit must be at least 1"))
		}
		return nil
	}
}

func formatRunTable(runs ...run.Run) string {
	var rows [][]string
	header := []string{"RUN", "TENANT", "USER", "KIND", "STATUS", "STARTED", "LABELS"}
	if slices.ContainsFunc(runs, func(r run.Run) bool { return r.Kind == run.KindConversation }) {
		header = append(header, "CLIENT", "WORKSPACE")
	}
	for _, r := range runs {
		row := []string{r.ID, r.Tenant, r.User, string(r.Kind), string(r.Status), formatLocalTime(r.StartedAt), r.Labels.String(), r.Client, r.Workspace}
		rows = append(rows, row[:len(header)])
	}
	return formatTableWithUsers("No runs yet.", header, rows)
}

func getRunByID(c storeInvocation, id string) (run.Run, error) {
	found, err := c.store.GetRun(c.Context(), id)
	if errors.Is(err, run.ErrNotFound) {
		err = fmt.Errorf("no run has the id %q; `sentinel runs list` shows the runs", id)
	}
	return found, err
}

// findSelectedRun returns the run whose ID is the command's argument, or the default run of owner if there is no
// argument.
func findSelectedRun(c storeInvocation, owner account.ID) (run.Run, error) {
	if len(c.args) == 1 {
		return getRunByID(c, c.args[0])
	}
	found, err := c.store.FindRun(c.Context(), owner, run.KindDefault, "")
	if errors.Is(err, run.ErrNotFound) {
		err = fmt.Errorf("%s has no default run because it has made no tool call; `sentinel runs list` shows the runs", describeAccount(owner))
	}
	return found, err
}

// withSelectedRun sets up cmd to call handle with the run that its argument, or --tenant and --user, select.
func withSelectedRun(cmd *cobra.Command, handle func(storeInvocation, run.Run) error) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = cobra.MaximumNArgs(1), completeRunIDs
	var owner account.ID
	cmd.Flags().StringVar(&owner.Tenant, "tenant", authn.DefaultTenant, "without RUN, use the default run of `TENANT`")
	cmd.Flags().StringVar(&owner.User, "user", "", "without RUN, use the default run of `USER` in that tenant")
	return withStore(cmd, func(c storeInvocation) error {
		found, err := findSelectedRun(c, owner)
		if err != nil {
			return err
		}
		return handle(c, found)
	})
}

func newShowRunCommand() *cobra.Command {
	var limit int
	cmd := withSelectedRun(&cobra.Command{Use: "show [RUN]", Short: "Show a run and its newest events"}, func(c storeInvocation, found run.Run) error {
		events, omitted, err := c.store.ListNewestEvents(c.Context(), found, limit)
		if err != nil {
			return err
		}
		var rows [][]string
		for _, event := range events {
			action, tool, detail := event.Summarize()
			if event.ID == found.TaintedBy {
				detail += "  <- tainted the run"
			}
			rows = append(rows, []string{strconv.FormatInt(event.ID, 10), formatLocalTime(event.At), action, tool, detail})
		}
		text := formatRunTable(found) + "\n" + formatTable("No events.", []string{"EVENT", "TIME", "WHAT", "TOOL", "DETAIL"}, rows)
		if omitted > 0 {
			text += fmt.Sprintf("\n%d earlier events are omitted; `sentinel audit export --run %s` writes them all.", omitted, found.ID)
		}
		return printResult(c.Command, map[string]any{"run": found, "events": events, "omitted": omitted}, text)
	})
	addLimitFlag(cmd, &limit, 1000, "at most `N` events, and the one that tainted the run")
	return cmd
}

func newResetRunCommand() *cobra.Command {
	var isConfirmed bool
	cmd := withSelectedRun(&cobra.Command{Use: "reset [RUN]", Short: "End a run and start an untainted one; the audit log records the reset"}, func(c storeInvocation, found run.Run) error {
		actor, err := authenticateActor(c.Context(), c.cfg, c.store)
		if err != nil {
			return err
		}
		if err := confirmReset(c, found, isConfirmed); err != nil {
			return err
		}
		next, err := c.newAdminService().ResetRun(c.Context(), actor, found.ID)
		if err != nil {
			return err
		}
		text := fmt.Sprintf("Ended run %s.", found.ID)
		if next.ID != found.ID {
			owner := strings.TrimPrefix(describeAccount(next.Account()), "the ")
			text += fmt.Sprintf(" The %s now has the run %s.\nStart a new chat too: the old chat still contains the untrusted content.", owner, next.ID)
		}
		return printResult(c.Command, next, text)
	})
	cmd.Flags().BoolVarP(&isConfirmed, "yes", "y", false, "reset without confirmation, even if clients are connected")
	return cmd
}

// confirmReset lists the clients that are connected to target. If there are any,
// it fails unless isConfirmed is set or the user confirms on the terminal.
func confirmReset(c storeInvocation, target run.Run, isConfirmed bool) error {
	clients, err := c.newAdminService().ListConnectedClients(c.Context(), target)
	if err != nil || len(clients) == 0 {
		return err
	}
	var rows [][]string
	for _, client := range clients {
		rows = append(rows, []string{client.Name, client.Connection, formatLocalTime(client.LastSeenAt)})
	}
	c.PrintErr("These clients are still connected. After a reset, their open chats keep what they read and run unguarded.\n",
		formatTable("", []string{"CLIENT", "CONNECTION", "LAST SEEN"}, rows))
	if isConfirmed || isTerminal(os.Stdin) && promptForConfirmation(c.Command, "Reset anyway?") {
		return nil
	}
	return errors.New("the run was not reset; close those clients, or confirm with --yes")
}
