package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/adrg/xdg"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sentinel/sentinel/internal/app"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/escape"
	"github.com/sentinel/sentinel/internal/hooks"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// exitBlocked is the only exit code on which every client blocks the event.
const exitBlocked = 2

// directoryFlags maps each flag that fixes a directory at install to the variable that it overrides.
// A project's client settings can set a hook's environment.
var directoryFlags = map[string]string{"home": "HOME", "config-home": "XDG_CONFIG_HOME", "state-home": "XDG_STATE_HOME"}

func newHookCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:       "hook CLIENT",
		Short:     "Handle one hook event of a coding agent, from standard input",
		Long:      "Handle one hook event of claude, codex or gemini, from standard input. Any failure exits with 2, which blocks the event.",
		Args:      cobra.ExactArgs(1),
		ValidArgs: hooks.ListClients(),
	}
	for flag, variable := range directoryFlags {
		cmd.Flags().String(flag, "", "absolute `DIR` that replaces $"+variable)
		completeFlag(cmd, flag, completeDirectories)
	}
	timeout := cmd.Flags().Duration("timeout", 20*time.Second, "`DURATION` after which the event is blocked, not counting a wait for an approver")
	cmd.Run = func(cmd *cobra.Command, args []string) {
		defer func() {
			if value := recover(); value != nil {
				blockEvent(fmt.Errorf("panic: %v", value))
			}
		}()
		timer := time.AfterFunc(*timeout, func() {
			blockEvent(fmt.Errorf("it timed out after %s; another process may hold the store's lock", *timeout))
		})
		stopWatching := context.AfterFunc(cmd.Context(), func() { blockEvent(context.Cause(cmd.Context())) })
		output, err := handleHookEvent(cmd, args[0], func(extension time.Duration) { timer.Reset(*timeout + extension) })
		if err == nil {
			_, err = os.Stdout.Write(output.Bytes())
		}
		if err != nil {
			blockEvent(err)
		}
		timer.Stop()
		stopWatching()
	}
	return cmd
}

// blockEvent ends the process in the way that makes the client block the event and show cause.
func blockEvent(cause error) {
	fmt.Fprintln(os.Stderr, "SENTINEL blocked this event, because its hook failed:", escape.Lines(cause.Error()))
	os.Exit(exitBlocked)
}

func handleHookEvent(cmd *cobra.Command, client string, extendTimeout func(time.Duration)) (rawjson.Value, error) {
	event, err := hooks.ReadEvent(client, os.Stdin)
	if err != nil {
		return rawjson.Value{}, err
	}
	if err := applyDirectoryFlags(cmd.Flags()); err != nil {
		return rawjson.Value{}, err
	}
	cfg, err := loadUserConfig(cmd)
	if err != nil {
		return rawjson.Value{}, err
	}
	return app.HandleHookEvent(cmd.Context(), cfg, event, extendTimeout)
}

func applyDirectoryFlags(flags *pflag.FlagSet) error {
	for name, variable := range directoryFlags {
		flag := flags.Lookup(name)
		if !flag.Changed {
			continue
		}
		if !filepath.IsAbs(flag.Value.String()) {
			return fmt.Errorf("--%s: must be an absolute path", name)
		}
		if err := os.Setenv(variable, flag.Value.String()); err != nil {
			return err
		}
	}
	xdg.Reload()
	return nil
}

// loadUserConfig loads the configuration from cmd's flags and the user config directory. It ignores the
// working directory and SENTINEL_ variables, which an agent may control.
func loadUserConfig(cmd *cobra.Command) (*config.Config, error) {
	sources := config.Sources{Flags: map[string]string{}, Desktop: true, ForHooks: true}
	cmd.Flags().Visit(func(flag *pflag.Flag) { sources.Flags[flag.Name] = flag.Value.String() })
	sources.File = sources.Flags["config"]
	return config.Load(sources)
}
