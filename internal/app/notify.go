package app

import (
	"cmp"

	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/server"
)

// findConsoleURL returns the base of notifications' links, or "" if the console is off.
func findConsoleURL(cfg *config.Config, listeners *server.Listeners) string {
	if !cfg.Dashboard {
		return ""
	}
	return cmp.Or(cfg.PublicURL, listeners.URL(listeners.Main))
}
