package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/sentinel/sentinel/internal/app"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/telemetry"
)

func newStdioCommand() *cobra.Command {
	return withServerArguments(&cobra.Command{
		Use:   "stdio [-- COMMAND...]",
		Short: "Run the gateway on standard input and output, for a desktop client",
		Long:  "Run the gateway for one desktop client, as the tenant default. Several may share a data directory, beside a `serve`.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			reload := newReloadOptions(cmd) // EOF on standard input, not SIGHUP, signals that the client has disconnected
			cfg, err := loadConfig(cmd)
			if err != nil {
				return err
			}
			if !cfg.HasServerEntries() {
				return config.ErrNoServer
			}
			logger := newLogger(cfg, reload.LogLevel)
			defer telemetry.Start(cmd.Context(), app.Version, logger)()
			return app.ServeStdio(cmd.Context(), cfg, logger, reload, os.Stdin, os.Stdout)
		},
	})
}
