package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/sentinel/sentinel/internal/app"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/gctune"
	"github.com/sentinel/sentinel/internal/telemetry"
)

const nothingToServeMessage = `there is nothing to serve yet. Either

  guard one MCP server:  sentinel serve -- npx -y @modelcontextprotocol/server-filesystem ./docs
  or write a file:       sentinel init`

func newServeCommand() *cobra.Command {
	cmd := withServerArguments(&cobra.Command{
		Use:   "serve [-- COMMAND...]",
		Short: "Serve tools, rate limits or both",
		Long:  "Serve the configured tool servers and rate limits. COMMAND is a stdio MCP server to guard, and needs no file.",
		RunE:  runServe,
	})
	cmd.Flags().String("host", "", "`ADDRESS` to listen on (default 127.0.0.1)")
	cmd.Flags().String("port", "", "`PORT` to listen on, or 0 for any (default 8765)")
	cmd.Flags().Bool("dashboard", true, "serve the web console")
	return cmd
}

func runServe(cmd *cobra.Command, _ []string) error {
	reload := newReloadOptions(cmd)
	go gctune.Run(cmd.Context())
	cfg, err := loadConfig(cmd)
	if err != nil {
		return err
	}
	if !cfg.HasServices() {
		return config.Invalid(errors.New(nothingToServeMessage))
	}
	logger := newLogger(cfg, reload.LogLevel)
	defer telemetry.Start(cmd.Context(), app.Version, logger)()
	return app.RunWithInstance(cmd.Context(), cfg, logger, func(o app.Instance) error {
		o.App.StartReloading(reload)
		// If standard output is not a terminal, it may be a log file, which must not contain a token.
		o.PrintBanner(cmd.OutOrStdout(), isTerminal(os.Stdout))
		return o.Server.Run(cmd.Context(), o.Listeners)
	})
}
