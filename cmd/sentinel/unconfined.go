package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/sentinel/sentinel/internal/hooks/command"
	"github.com/sentinel/sentinel/internal/hooks/shell"
	"github.com/sentinel/sentinel/internal/sandbox"
)

func newUnconfinedCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unconfined -- COMMAND...",
		Short: "Run a coding agent's command outside the sandbox, after approval",
		Long: "Run a coding agent's command outside the sandbox. `sentinel hook` asks for approval each time that an agent writes this. " +
			"At a terminal, it just runs the command.",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: completeAnyFile,
		RunE: func(_ *cobra.Command, args []string) error {
			if sandbox.IsConfined() {
				return errNested
			}
			os.Exit(command.RunUnconfined(shell.Invocation{Argv: args}, getStdio()).ExitCode)
			return nil
		},
	}
	cmd.Flags().SetInterspersed(false)
	return cmd
}
