package app

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sentinel/sentinel/internal/authn"
	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/datadir"
	"github.com/sentinel/sentinel/internal/engine"
	"github.com/sentinel/sentinel/internal/engine/policy"
	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/hooks"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/sandbox"
	"github.com/sentinel/sentinel/internal/store"
)

// maxHookApprovalWait keeps a hook within the timeout that `sentinel install` registers.
const maxHookApprovalWait = 5 * time.Minute

// HandleHookEvent handles one event of a coding agent, with only the components that it needs, and
// returns the hook's output. It calls extendTimeout before it waits for an approver.
func HandleHookEvent(ctx context.Context, cfg *config.Config, event *hooks.Event, extendTimeout func(time.Duration)) (_ rawjson.Value, err error) {
	if event.NeedsDecision() {
		policy.PreloadPreset(policy.CodingPreset) // overlaps with opening the store
	}
	policies, err := LoadPolicies(cfg)
	if err != nil {
		return rawjson.Value{}, err
	}
	paths, err := findHookPaths(cfg)
	if err != nil {
		return rawjson.Value{}, err
	}
	opened, ring, err := createStore(ctx, cfg)
	if err != nil {
		return rawjson.Value{}, err
	}
	defer func() { err = errors.Join(err, closeHookStore(cfg, opened)) }()
	opened.ReadOnWriteConnection()

	// A hook has no log, so an error includes what the engine logs.
	var errorLog bytes.Buffer
	options := engine.Options{
		Store: opened, Keys: ring, Logger: slog.New(slog.NewTextHandler(&errorLog, &slog.HandlerOptions{Level: slog.LevelError})),
		DefaultPolicy: policies.Default, TenantPolicies: policies.ByTenant, Limiter: hookLimits{toolLimits{cfg: cfg}, opened},
		Disk: policy.NewDisk(append([]string{paths.Program}, paths.Private...)...), PathLockFile: findPathLockFile(cfg),
		Approvers: cfg.Approvers, ApprovalTimeout: min(toDuration(cfg.ApprovalWaitSeconds), maxHookApprovalWait),
		Retention: time.Duration(cfg.RetentionDays) * 24 * time.Hour, IsShortLived: true,
	}
	if options.Approvers == nil {
		options.Approvers = []run.Approver{run.Operator, run.Client}
	}
	hookEngine, err := engine.New(ctx, options)
	if err != nil {
		return rawjson.Value{}, err
	}
	defer hookEngine.Close()
	output, err := hooks.Handle(ctx, hooks.Options{
		Engine: hookEngine, Config: cfg, Paths: paths, Disk: options.Disk, CommandPrefix: FormatCommandPrefix(cfg), CheckSandbox: sandbox.SelfTest,
		OnApprovalWait: func() { extendTimeout(options.ApprovalTimeout) }, Retention: options.Retention,
	}, event)
	if errors.Is(err, engine.ErrStoreUnavailable) {
		err = fmt.Errorf("the store in %s is failing: %s", cfg.DataDir, strings.TrimSpace(errorLog.String()))
	}
	return output, err
}

func findHookPaths(cfg *config.Config) (hooks.Paths, error) {
	program, programErr := os.Executable()
	home, homeErr := os.UserHomeDir()
	configHome, configErr := os.UserConfigDir()
	private := append(cfg.ListSourcePaths(), cfg.DataDir, filepath.Join(configHome, "sentinel"))
	slices.Sort(private)
	private = slices.DeleteFunc(slices.Compact(private), func(path string) bool { return path == "" })
	return hooks.Paths{Program: program, Home: home, DataDir: cfg.DataDir, Private: private}, errors.Join(programErr, homeErr, configErr)
}

// terminalStateName names the state directory of the commands that a user confines at a terminal.
const terminalStateName = "terminal"

// BuildTerminalSandbox returns the confinement of a command that a user starts in directory.
func BuildTerminalSandbox(cfg *config.Config, directory string) (sandbox.Spec, error) {
	policies, err := LoadPolicies(cfg)
	if err != nil {
		return sandbox.Spec{}, err
	}
	paths, err := findHookPaths(cfg)
	active := cmp.Or(policies.ByTenant[authn.DefaultTenant], policies.Default)
	spec := paths.BuildSandboxSpec(paths.ResolveWorkspace(directory), terminalStateName, active.SandboxPaths())
	spec.Directory = directory
	return spec, err
}

// maxHookLogBytes is the size of SQLite's write-ahead log above which a hook closes the store.
const maxHookLogBytes = 256 << 10

// closeHookStore closes opened, unless that is SQLite with a short write-ahead log. Closing the last
// connection checkpoints and syncs the log, which takes longer than the next process needs to read it.
// Every change is already committed.
func closeHookStore(cfg *config.Config, opened *store.Store) error {
	if log, err := os.Stat(datadir.Dir(cfg.DataDir).StorePath() + "-wal"); cfg.Postgres == nil && err == nil && log.Size() < maxHookLogBytes {
		return nil
	}
	return opened.Close()
}
