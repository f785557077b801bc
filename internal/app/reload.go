package app

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/audit"
	"github.com/sentinel/sentinel/internal/filestate"
	"github.com/sentinel/sentinel/internal/limiter/envoy"
)

const (
	// filePollInterval is the time between checks of the files. Unlike notifications, polling also detects
	// a change behind a symbolic link or on a network filesystem.
	filePollInterval = 250 * time.Millisecond
	// debounceDelay is how long all files must stay unchanged before a change is loaded.
	debounceDelay = time.Second
	// reloadRetryDelay is the time between attempts after a failure that no file's content caused.
	reloadRetryDelay = time.Second
)

// listenerKeys lists the top-level keys that `sentinel stdio` does not use.
var listenerKeys = []string{"host", "port", "metrics_listen", "dashboard", "tls_cert", "proxy", "envoy", "shutdown_delay_seconds"}

// errFilesChanged means that the set of files, or one of them, changed while a reload read them.
var errFilesChanged = errors.New("the files changed during the reload")

// ReloadOptions are the inputs of [App.StartReloading].
type ReloadOptions struct {
	// Sources is the input from which the configuration was loaded, starting at LoadedAt.
	Sources  config.Sources
	LoadedAt time.Time
	// LogLevel is set to each configuration's level.
	LogLevel *slog.LevelVar
	// Each value from Signals starts a reload.
	Signals <-chan os.Signal
}

// reloader decides when to reload, and reports the outcome. Only its own goroutine uses it.
type reloader struct {
	ReloadOptions
	app      *App
	attempts *prometheus.CounterVec

	// lastParsed is the latest valid configuration, which may not have been applied. Its files are watched
	// too, so that correcting one of them starts a reload.
	lastParsed *config.Config
	// The states of the files at the last poll, the last attempt and the last applied attempt.
	polled, attempted, applied filestate.Set
	changedAt                  time.Time // when polled last changed

	isSignalled bool
	retryAt     time.Time // zero unless the last attempt must be repeated
	lastError   string    // the failure that is being retried
}

// StartReloading reloads after each signal and each change to a file, until a begins to shut down. It
// must be called at most once, and for `serve` with the App of an [Instance].
func (a *App) StartReloading(options ReloadOptions) {
	r := &reloader{ReloadOptions: options, app: a, lastParsed: a.Config}
	metrics := promauto.With(a.Registry)
	r.attempts = metrics.NewCounterVec(prometheus.CounterOpts{Name: "sentinel_config_reloads_total", Help: "Reloads, by outcome."}, []string{"outcome"})
	for _, outcome := range []audit.ReloadOutcome{audit.ReloadApplied, audit.RestartRequired, audit.ReloadFailed} {
		r.attempts.WithLabelValues(string(outcome))
	}
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "sentinel_config_last_reload_successful", Help: "0 if the last reload failed or needs a restart, and otherwise 1.",
	}, func() float64 {
		if a.hasReloadFailed.Load() {
			return 0
		}
		return 1
	})
	r.applied = r.readFileStates().OmitModifiedBetween(options.LoadedAt, time.Now())
	r.attempted = r.applied
	a.background.Go(r.run)
}

func (r *reloader) run() {
	ticker := time.NewTicker(filePollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-r.app.draining.Done():
			return
		case <-r.Signals:
			r.isSignalled, r.retryAt, r.lastError = true, time.Time{}, ""
		case <-ticker.C:
		}
		states := r.readFileStates()
		if len(states.ListChanged(r.polled)) > 0 {
			r.polled, r.changedAt = states, time.Now()
		}
		if r.isDue(states) {
			r.attemptReload(states)
		}
	}
}

func (r *reloader) isDue(states filestate.Set) bool {
	isStable := time.Since(r.changedAt) >= debounceDelay
	if !r.retryAt.IsZero() {
		return isStable && time.Now().After(r.retryAt)
	}
	return r.isSignalled || isStable && len(states.ListChanged(r.attempted)) > 0
}

// readFileStates returns the state of each path that the current or the last parsed configuration names.
func (r *reloader) readFileStates() filestate.Set {
	states := filestate.Set{}
	for _, cfg := range slices.Compact([]*config.Config{r.app.GetCurrentConfig(), r.lastParsed}) {
		for _, path := range cfg.ListSourcePaths() {
			files := []string{path}
			if cfg.Envoy != nil && path == cfg.Envoy.ConfigDirectory {
				files, _ = envoy.ListRuleFiles(cfg.Envoy) // loading the rules reports the error
			}
			states[path] = filestate.Read(files...)
		}
	}
	return states
}

// attemptReload loads and applies the files, whose states before loading are states.
func (r *reloader) attemptReload(states filestate.Set) {
	event := &audit.ConfigReloaded{Trigger: audit.TriggerFile, Outcome: audit.ReloadApplied}
	if r.isSignalled {
		event.Trigger = audit.TriggerSignal
	}
	next, err := r.loadFiles(states, event)
	if len(r.readFileStates().ListChanged(states)) > 0 {
		return // a file changed while it was read, or the configuration names a new one; the reload is still due
	}
	if err == nil {
		err = r.app.applyCandidate(r.app.draining, next, event)
	}
	if r.app.draining.Err() != nil {
		return
	}
	r.attempted = states
	if isTransient(err) {
		r.retryAt = time.Now().Add(reloadRetryDelay)
	} else {
		r.isSignalled, r.retryAt, r.lastError = false, time.Time{}, ""
	}
	if err != nil {
		r.reportFailure(event.Trigger, err)
		return
	}
	r.applied = states
	r.reportApplied(event)
}

// isTransient reports whether err is a failure that may end without a change to a file.
func isTransient(err error) bool {
	_, isInvalidConfig := errors.AsType[config.Error](err)
	_, isInvalidPolicy := errors.AsType[engine.InvalidPolicyError](err)
	return err != nil && !isInvalidConfig && !isInvalidPolicy
}

// loadFiles reads the configuration and the files that it names. If a key needs a restart, it records
// that in event, and keeps the key's running value.
func (r *reloader) loadFiles(states filestate.Set, event *audit.ConfigReloaded) (candidate, error) {
	current := r.app.GetCurrentConfig()
	if err := r.checkPath(states, current.File); err != nil {
		return candidate{}, err
	}
	cfg, err := current.Reload(r.Sources)
	if err != nil {
		return candidate{}, err
	}
	r.lastParsed = cfg
	event.RestartKeys = slices.DeleteFunc(current.ListRestartKeys(cfg), func(key string) bool {
		section, _, _ := strings.Cut(key, ".")
		return r.Sources.Desktop && slices.Contains(listenerKeys, section)
	})
	if len(event.RestartKeys) > 0 {
		cfg, event.Outcome = current.MergeReloadable(cfg, r.Sources), audit.RestartRequired
	}
	for _, path := range cfg.ListSourcePaths() {
		if _, isWatched := states[path]; !isWatched {
			return candidate{}, errFilesChanged
		}
		if err := r.checkPath(states, path); err != nil {
			return candidate{}, err
		}
	}
	return r.app.loadCandidate(cfg)
}

// checkPath returns an error if path, or a file below it, must not be read.
func (r *reloader) checkPath(states filestate.Set, path string) error {
	if !r.isSignalled && slices.Contains(states.ListChanged(r.applied), path) {
		agent, err := r.app.findAgentWithAccess(r.app.draining, slices.Concat(states[path], r.applied[path]))
		if err != nil {
			return err
		} else if agent != "" {
			return config.Invalid(fmt.Errorf("%s: has changed, but %s can write it, so an agent may have changed it; "+
				"review the file and send SIGHUP, or move it to a directory that no agent can write", path, agent))
		}
	}
	for _, file := range states[path] {
		if file.IsSpecial() {
			return config.Invalid(fmt.Errorf("%s: is not a regular file, so it cannot be read again", file.Path))
		} else if filestate.IsOpenForWriting(file.Path) {
			return fmt.Errorf("%s: is open for writing in another process, so it may be incomplete", file.Path)
		}
	}
	return nil
}

func (r *reloader) reportFailure(trigger audit.ReloadTrigger, err error) {
	if err.Error() == r.lastError {
		return
	}
	if !r.retryAt.IsZero() {
		r.lastError = err.Error()
	}
	if err := r.app.Store.RecordAdminEvent(r.app.draining, &audit.ConfigReloaded{Trigger: trigger, Outcome: audit.ReloadFailed}); err != nil {
		_ = r.app.Engine.ReportStoreFailure(err)
	}
	r.recordOutcome(audit.ReloadFailed)
	r.app.Logger.Error("the reload failed, so the previous configuration stays in use", "trigger", trigger, "error", err)
}

func (r *reloader) reportApplied(event *audit.ConfigReloaded) {
	cfg, logger := r.app.GetCurrentConfig(), r.app.Logger
	r.LogLevel.Set(cfg.Level())
	if len(event.ChangedKeys) > 0 {
		for _, warning := range cfg.Warnings {
			logger.Warn(warning)
		}
	}
	if r.app.frontend != nil && (slices.Contains(event.ChangedKeys, "policies") || slices.Contains(event.ChangedKeys, "proxy.routes")) {
		logForwardAuthGaps(logger, cfg)
	}
	r.app.logPostedPolicies()
	r.app.logObserveMode()
	r.recordOutcome(event.Outcome)
	if event.Outcome == audit.RestartRequired {
		logger.Error("the configuration file changes keys that need a restart, so only its other changes were reloaded",
			"trigger", event.Trigger, "keys", event.RestartKeys, "applied_keys", event.ChangedKeys)
		return
	}
	logger.Info("reloaded the configuration", "trigger", event.Trigger, "changed_keys", event.ChangedKeys, "changed_policy_files", len(event.PolicyFiles))
}

func (r *reloader) recordOutcome(outcome audit.ReloadOutcome) {
	r.app.hasReloadFailed.Store(outcome != audit.ReloadApplied)
	r.attempts.WithLabelValues(string(outcome)).Inc()
}
