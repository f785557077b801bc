package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sentinel/sentinel/internal/app"
	"github.com/sentinel/sentinel/internal/cli/check"
	"github.com/sentinel/sentinel/internal/cli/replay"
	"github.com/sentinel/sentinel/internal/mcp/catalogue"
	"github.com/sentinel/sentinel/internal/pin"
)

func newCatalogueCommand() *cobra.Command {
	diff := withPendingDefinitions(&cobra.Command{Use: "diff [NAME...]", Short: "Show the definitions that await approval"},
		func(c storeInvocation, pending []pin.Pending) error {
			text := describePending(pending)
			if len(pending) > 0 && isTerminal(os.Stdout) { // redirected output may be read by an agent
				text += fmt.Sprintf("`%s catalogue approve` accepts all pending definitions.", app.FormatCommandPrefix(c.cfg))
			}
			return printResult(c.Command, map[string]any{"pending": pending}, text)
		})
	approve := withPendingDefinitions(&cobra.Command{Use: "approve [NAME...]", Short: "Show the pending definitions and approve them; no restart is needed"}, approvePending)
	approve.Flags().BoolP("yes", "y", false, "skip the confirmation prompt")
	return newCommandGroup("catalogue", "Review tools that are new, changed or flagged, or export all tools", diff, approve, newCatalogueExportCommand())
}

func newCatalogueExportCommand() *cobra.Command {
	var outputPath string
	cmd := withServerArguments(&cobra.Command{
		Use:   "export [--output FILE] [-- COMMAND...]",
		Short: "Print the servers' tools as the tools.json that replay reads",
		Long:  "List the tool servers and print their tools as JSON, including tools that await approval. The store is not opened.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := loadConfig(cmd)
			if err != nil {
				return err
			}
			servers, err := check.ListServers(cmd.Context(), cfg, newQuietLogger(cfg))
			if err != nil {
				return err
			}
			text, err := replay.FormatTools(servers)
			if err != nil {
				return err
			}
			if outputPath != "" && outputPath != "-" {
				return os.WriteFile(outputPath, text, 0o644)
			}
			_, err = cmd.OutOrStdout().Write(text)
			return err
		},
	})
	cmd.Flags().StringVarP(&outputPath, "output", "o", "", "write to `FILE` instead of standard output")
	completeFlag(cmd, "output", completeFileExtensions("json"))
	addJSONFlag(cmd) // the output is always JSON
	return cmd
}

// withPendingDefinitions sets up cmd to call handle with the pending definitions that its arguments select, by
// name, prefixed name or fingerprint. Without arguments, all are selected.
func withPendingDefinitions(cmd *cobra.Command, handle func(storeInvocation, []pin.Pending) error) *cobra.Command {
	cmd.Args = cobra.ArbitraryArgs
	server := cmd.Flags().String("server", "", "only the definitions of `SERVER`")
	return withStore(cmd, func(c storeInvocation) error {
		pending, err := c.store.ListPendingPins(cmd.Context())
		if err != nil {
			return err
		}
		prefixes := map[string]string{}
		for _, configured := range c.cfg.Servers {
			prefixes[configured.Name] = configured.Prefix
		}
		pending = slices.DeleteFunc(pending, func(p pin.Pending) bool { return *server != "" && p.Server != *server })
		if pending, err = catalogue.Select(pending, c.args, prefixes); err != nil {
			return err
		}
		return handle(c, pending)
	})
}

func describePending(pending []pin.Pending) string {
	var text strings.Builder
	for _, p := range pending {
		text.WriteString(p.String())
	}
	return cmp.Or(text.String(), "Nothing awaits approval.")
}

func approvePending(c storeInvocation, pending []pin.Pending) error {
	actor, err := authenticateActor(c.Context(), c.cfg, c.store)
	if err != nil {
		return err
	}
	if !isJSONRequested(c.Command) {
		if err := printResult(c.Command, nil, describePending(pending)); err != nil || len(pending) == 0 {
			return err
		}
		if yes, _ := c.Flags().GetBool("yes"); !yes && isTerminal(os.Stdin) && !promptForConfirmation(c.Command, "Approve?") {
			return errors.New("no definitions were approved")
		}
	}
	if err := c.newAdminService().ApproveDefinitions(c.Context(), actor, pending...); err != nil {
		return err
	}
	return printResult(c.Command, map[string]any{"approved": pending}, fmt.Sprintf("Approved %d.", len(pending)))
}

func promptForConfirmation(cmd *cobra.Command, prompt string) bool {
	cmd.PrintErr(prompt, " [y/N] ")
	select {
	case line := <-readInputLines():
		return line == "y" || line == "yes"
	case <-cmd.Context().Done():
		return false
	}
}
