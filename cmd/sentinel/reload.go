package main

import (
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/sentinel/sentinel/internal/app"
)

// newReloadOptions must be called before the configuration is loaded. It also keeps SIGHUP, and the
// SIGPIPE of a write to a closed standard output or error, from ending the process with calls in flight.
// SIGPIPE gets a handler because child processes would inherit the effect of [signal.Ignore].
func newReloadOptions(cmd *cobra.Command) app.ReloadOptions {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return app.ReloadOptions{Sources: buildSources(cmd), LoadedAt: time.Now(), LogLevel: new(slog.LevelVar), Signals: hangups}
}
