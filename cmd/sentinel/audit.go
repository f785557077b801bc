package main

import (
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sentinel/sentinel/internal/cli/export"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/keys"
	"github.com/sentinel/sentinel/internal/store"
)

func newAuditCommand() *cobra.Command {
	return newCommandGroup("audit", "Verify, export and summarise the audit log", newVerifyCommand(), newExportCommand(), newReportCommand())
}

func newVerifyCommand() *cobra.Command {
	var expectedHead string
	cmd := withStore(&cobra.Command{Use: "verify", Short: "Check the hash chain, and print its head"}, func(c storeInvocation) error {
		var head *keys.Sum
		if c.Flags().Changed("head") {
			decoded, err := hex.DecodeString(expectedHead)
			if err != nil || len(decoded) != len(keys.Sum{}) {
				return config.Invalid(errors.New("--head must be 64 hex digits, as `sentinel audit verify` printed them"))
			}
			head = (*keys.Sum)(decoded)
		}
		bar := newProgressBar("Verifying events")
		bounds, err := c.store.VerifyAuditLog(c.Context(), head, bar.setProgress)
		bar.clear()
		if err != nil {
			result := map[string]any{"ok": false, "problem": err.Error()}
			if verifyErr, ok := errors.AsType[*audit.VerifyError](err); ok {
				result["event_id"] = verifyErr.EventID
			}
			if isJSONRequested(c.Command) {
				_ = printResult(c.Command, result, "") // the verification error takes precedence over a write error
			}
			return fmt.Errorf("audit log verification failed: %w", err)
		}
		count, hash := store.CountEvents(bounds), hex.EncodeToString(bounds.Head.Hash[:])
		return printResult(c.Command, map[string]any{"ok": true, "events": count, "last_event_id": bounds.Head.EventID, "head": hash},
			fmt.Sprintf("OK: %d events verify, through event %d.\nhead %s", count, bounds.Head.EventID, hash))
	})
	cmd.Flags().StringVar(&expectedHead, "head", "", "also require the chain to pass through `HASH`, the head that an earlier verify printed")
	return cmd
}

func newExportCommand() *cobra.Command {
	var query store.EventQuery
	var shouldFollow bool
	cmd := withStore(&cobra.Command{Use: "export", Short: "Write events as JSON Lines"}, func(c storeInvocation) error {
		if query.Since < 0 {
			return config.Invalid(errors.New("--since must be an event ID, or 0 to start at the oldest event"))
		}
		if c.Flags().Changed("run") {
			if _, err := getRunByID(c, query.RunID); err != nil {
				return err
			}
		}
		if shouldFollow {
			signal.Ignore(syscall.SIGPIPE) // a write then returns EPIPE
			return export.FollowEvents(c.Context(), c.store, query, os.Stdout, newQuietLogger(c.cfg))
		}
		bar := newProgressBar("Exporting events")
		bar.isVisible = bar.isVisible && !isTerminal(os.Stdout) // the bar would overwrite the events
		defer bar.clear()
		return export.WriteEvents(c.Context(), c.store, query, c.OutOrStdout(), bar.setProgress)
	})
	cmd.Flags().BoolVarP(&shouldFollow, "follow", "f", false, "keep writing new events, until a signal or a closed pipe")
	cmd.Flags().Int64Var(&query.Since, "since", 0, "only events after event `ID`")
	addAccountFlags(cmd, &query.Tenant, &query.User, "events")
	cmd.Flags().StringVar(&query.RunID, "run", "", "only the events of `RUN`")
	return cmd
}
