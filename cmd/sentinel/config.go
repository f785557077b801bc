package main

import (
	"errors"
	"log/slog"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sentinel/sentinel/internal/app"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/store"
)

// withServerArguments makes cmd accept a stdio server's command after --, and adds the related flags.
func withServerArguments(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().String("name", "", "`NAME` of the server after --, under which its tools are pinned")
	cmd.Flags().StringSlice("use", nil, "policy `PRESETS` to apply in addition to the policy's own")
	cmd.Flags().StringArray("known", nil, "a directory `DIR` in which a tainted run may write without approval; may be repeated")
	cmd.Flags().String("log-level", "", "`LEVEL`: DEBUG, INFO, WARN or ERROR (default INFO)")
	cmd.Flags().String("log-format", "", "`FORMAT`: text or json (default text)")
	completeFlag(cmd, "use", completeChoices(policy.ListPresets()...))
	completeFlag(cmd, "known", completeDirectories)
	completeFlag(cmd, "log-level", completeChoices("DEBUG", "INFO", "WARN", "ERROR"))
	completeFlag(cmd, "log-format", completeChoices("text", "json"))
	cmd.ValidArgsFunction = completeAnyFile
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
			return errors.New("put -- before the tool server's command")
		}
		return nil
	}
	return cmd
}

// loadConfig loads the configuration, with cmd's flags and arguments as overrides.
func loadConfig(cmd *cobra.Command) (*config.Config, error) { return config.Load(buildSources(cmd)) }

func buildSources(cmd *cobra.Command) config.Sources {
	flags := cmd.Flags()
	sources := config.Sources{Flags: map[string]string{}, Environ: os.Environ(), Desktop: cmd.Name() == "stdio"}
	flags.Visit(func(flag *pflag.Flag) { sources.Flags[flag.Name] = flag.Value.String() })
	sources.File = sources.Flags["config"]
	if use, err := flags.GetStringSlice("use"); err == nil { // only commands that accept a server have --use
		sources.Starter.Use, sources.Command = use, flags.Args()
		sources.Starter.Known = flags.Lookup("known").Value.(pflag.SliceValue).GetSlice()
	} else {
		delete(sources.Flags, "name") // it does not name a server
	}
	return sources
}

// newLogger returns the logger that cfg describes, and logs cfg.Warnings. It sets level, which controls
// the logger afterwards.
func newLogger(cfg *config.Config, level *slog.LevelVar) *slog.Logger {
	level.Set(cfg.Level())
	logger := newStderrLogger(cfg.LogFormat, level)
	for _, warning := range cfg.Warnings {
		logger.Warn(warning)
	}
	return logger
}

// newQuietLogger returns the logger for a command that prints a result. It raises the INFO level to WARN,
// and keeps any other level.
func newQuietLogger(cfg *config.Config) *slog.Logger {
	if cfg.Level() == slog.LevelInfo {
		return newStderrLogger(cfg.LogFormat, slog.LevelWarn)
	}
	return newStderrLogger(cfg.LogFormat, cfg.Level())
}

func newStderrLogger(format string, level slog.Leveler) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if format == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

// storeInvocation is the input of a handler that operates on the store.
type storeInvocation struct {
	*cobra.Command
	args  []string
	cfg   *config.Config
	store *store.Store
}

// withStore sets up cmd to open the store and call handle. No server needs to be running.
func withStore(cmd *cobra.Command, handle func(storeInvocation) error) *cobra.Command {
	addJSONFlag(cmd)
	if cmd.Args == nil {
		cmd.Args = cobra.NoArgs
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, err := loadConfig(cmd)
		if err != nil {
			return err
		}
		opened, err := app.OpenStore(cmd.Context(), cfg)
		if err != nil {
			return err
		}
		return errors.Join(handle(storeInvocation{cmd, args, cfg, opened}), opened.Close())
	}
	return cmd
}
