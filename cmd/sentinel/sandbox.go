package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/sentinel/sentinel/internal/app"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/hooks/command"
	"github.com/sentinel/sentinel/internal/sandbox"
)

// directoryDescriptor receives the final working directory of a job.
const directoryDescriptor = 3

var errNested = errors.New("this command runs inside the sandbox, which it cannot widen; " +
	"to ask for approval, write it as a top-level command of the shell tool, not in a script")

func newSandboxCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "sandbox [--allow-host HOST]... -- COMMAND...",
		Short:             "Run a command confined to the working directory, without network or credentials",
		ValidArgsFunction: completeAnyFile,
	}
	cmd.Flags().SetInterspersed(false)
	hosts := cmd.Flags().StringArray("allow-host", nil, "a `HOST` or HOST:PORT that the command may reach through a proxy; may be repeated")
	job := cmd.Flags().String(command.JobFlag, "", "")
	cmd.Flags().Lookup(command.JobFlag).Hidden = true
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 && *job == "" {
			return errors.New("put the command after --")
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if sandbox.IsConfined() && (*job != "" || len(*hosts) > 0) {
			return errNested
		}
		directory, err := os.Getwd()
		if err != nil {
			return err
		}
		var outcome command.Outcome
		if *job != "" {
			outcome, err = executeJob(cmd, *job, directory)
		} else {
			outcome, err = runAtTerminal(cmd, args, *hosts, directory)
		}
		if err == nil {
			os.Exit(outcome.ExitCode)
		}
		return err
	}
	return cmd
}

func getStdio() sandbox.Stdio {
	return sandbox.Stdio{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
}

// executeJob runs a command that `sentinel hook` has authorized and rewritten.
func executeJob(cmd *cobra.Command, encodedJob, directory string) (command.Outcome, error) {
	job, err := command.DecodeJob(encodedJob)
	if err != nil {
		return command.Outcome{}, err
	}
	if !job.ReportsDirectory {
		return job.Execute(cmd.Context(), directory, getStdio())
	}
	report := openInheritedFile(directoryDescriptor)
	outcome, err := job.Execute(cmd.Context(), directory, getStdio())
	if err == nil {
		_, err = io.WriteString(report, outcome.Directory)
	}
	return outcome, err
}

// runAtTerminal runs a user's own command, so hosts need no approval.
func runAtTerminal(cmd *cobra.Command, args, hosts []string, directory string) (command.Outcome, error) {
	if sandbox.IsConfined() {
		return command.RunConfined(cmd.Context(), sandbox.Spec{}, args, getStdio())
	}
	cfg, err := loadUserConfig(cmd)
	if err != nil {
		return command.Outcome{}, err
	}
	spec, err := app.BuildTerminalSandbox(cfg, directory)
	if err != nil {
		return command.Outcome{}, err
	}
	for _, host := range hosts {
		if _, err := sandbox.NormalizeHost(host); err != nil {
			return command.Outcome{}, config.Invalid(fmt.Errorf("--allow-host: %w", err))
		}
	}
	spec.AllowedHosts = hosts
	return command.RunConfined(cmd.Context(), spec, args, getStdio())
}
