package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/adrg/xdg"
	"github.com/spf13/cobra"

	"github.com/sentinel/sentinel/internal/app"
	"github.com/sentinel/sentinel/internal/cli/install"
)

func newInstallCommand() *cobra.Command {
	return withClientArguments(&cobra.Command{
		Use:   "install",
		Short: "Guard coding agents: register Sentinel's hooks in their settings",
		Long: "Register Sentinel's hooks in your settings for the named coding agents, or for each one that is found, and test the sandbox. " +
			"All other settings are kept.\nRun it again after you move the binary. The hooks use the -c and --data-dir that you pass here.",
	}, runInstall)
}

func newUninstallCommand() *cobra.Command {
	return withClientArguments(&cobra.Command{
		Use:   "uninstall",
		Short: "Remove Sentinel's hooks from coding agents' settings",
		Long:  "Remove what `sentinel install` added, for the named coding agents or for all of them. The data directory is kept.",
	}, func(cmd *cobra.Command, options install.Options) error {
		statuses, err := install.Uninstall(options)
		report := install.Report{Agents: statuses}
		return errors.Join(err, printResult(cmd, report, report.String()))
	})
}

// withClientArguments sets up cmd to accept the names of coding agents, and to call handle.
func withClientArguments(cmd *cobra.Command, handle func(*cobra.Command, install.Options) error) *cobra.Command {
	addJSONFlag(cmd)
	cmd.ValidArgs, cmd.Args = install.ListClients(), cobra.OnlyValidArgs
	cmd.Use += " [" + strings.Join(cmd.ValidArgs, "|") + "]..."
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		home, err := os.UserHomeDir()
		if err != nil {
			return err
		}
		return handle(cmd, install.Options{Home: filepath.Clean(home), Clients: args})
	}
	return cmd
}

func runInstall(cmd *cobra.Command, options install.Options) error {
	if dataDir := os.Getenv("SENTINEL_DATA_DIR"); dataDir != "" && !cmd.Flag("data-dir").Changed {
		if err := cmd.Flags().Set("data-dir", dataDir); err != nil {
			return err
		}
	}
	cfg, err := loadUserConfig(cmd) // the hooks would block every call on an error here
	if err != nil {
		return err
	}
	if _, err := app.LoadPolicies(cfg); err != nil {
		return err
	}
	if options.Binary, err = install.FindBinary(options.Home); err != nil {
		return err
	}
	if options.HookFlags, err = buildHookFlags(cmd, options.Home); err != nil {
		return err
	}
	statuses, err := install.Install(options)
	if len(statuses) == 0 {
		return err
	}
	report := install.NewInstallReport(cmd.Context(), statuses, options, app.FormatCommandPrefix(cfg))
	return errors.Join(err, printResult(cmd, report, report.String()))
}

// buildHookFlags returns the flags that fix the hook's paths, since a project can change the hook's
// environment.
func buildHookFlags(cmd *cobra.Command, home string) (flags []string, err error) {
	configHome, err := os.UserConfigDir()
	if err != nil {
		return nil, err
	}
	for _, flag := range []struct{ name, path string }{
		{"--home", home},
		{"--config-home", configHome},
		{"--state-home", xdg.StateHome},
		{"--config", cmd.Flag("config").Value.String()},
		{"--data-dir", cmd.Flag("data-dir").Value.String()},
	} {
		if flag.path == "" {
			continue
		}
		path, err := filepath.Abs(flag.path)
		if err != nil {
			return nil, err
		}
		flags = append(flags, flag.name, path)
	}
	return flags, nil
}
