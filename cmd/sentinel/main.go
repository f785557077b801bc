// Sentinel rate-limits HTTP APIs and guards AI agents' MCP tools.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sentinel/sentinel/internal/app"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/escape"
	"github.com/sentinel/sentinel/internal/gctune"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal terminates the process immediately

	root := newRootCommand()
	addCommands(root, os.Args[1:])
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "sentinel:", escape.Lines(err.Error()))
	if !started {
		fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	if _, invalid := errors.AsType[config.Error](err); invalid || !started {
		os.Exit(2)
	}
	os.Exit(1)
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "sentinel",
		Short:         "Rate-limit HTTP APIs, and guard AI agents' MCP tools",
		Version:       app.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().StringP("config", "c", "", "configuration `FILE` (default: sentinel.yaml or .json in the working directory, then in the user config directory)")
	root.PersistentFlags().String("data-dir", "", "directory `DIR` for the store and the generated tokens")
	root.SetVersionTemplate("sentinel {{.Version}}\n")
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	completeFlag(root, "config", completeYAMLOrJSON)
	completeFlag(root, "data-dir", completeDirectories)
	return root
}

// addCommands adds to root the commands that args may need.
func addCommands(root *cobra.Command, args []string) {
	// A coding agent starts these for every tool call, so they do not pay for the other commands' flags.
	for _, cmd := range []*cobra.Command{newHookCommand(), newSandboxCommand()} {
		root.AddCommand(cmd)
		if len(args) > 0 && args[0] == cmd.Name() {
			gctune.SetDefaults()
			return
		}
	}
	root.AddCommand(
		newDemoCommand(),
		newInstallCommand(),
		newUninstallCommand(),
		newInitCommand(),
		newServeCommand(),
		newStdioCommand(),
		newUnconfinedCommand(),
		newCheckCommand(),
		newScaffoldCommand(),
		newPolicyCommand(),
		newReplayCommand(),
		newLoginCommand(),
		newLogoutCommand(),
		newTokenCommand(),
		newRunsCommand(),
		newApprovalsCommand(),
		newGrantsCommand(),
		newCatalogueCommand(),
		newAuditCommand(),
		newLimitsCommand(),
		newKeysCommand(),
		newStoreCommand(),
		newVersionCommand(),
	)
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.RunE = showHelp // otherwise an unknown shell name prints the help and exits with 0
	}
}

// newCommandGroup returns a command that only contains subcommands.
func newCommandGroup(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: showHelp}
	cmd.AddCommand(commands...)
	return cmd
}

func showHelp(cmd *cobra.Command, _ []string) error { return cmd.Help() }
