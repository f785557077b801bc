//go:build linux || darwin

package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/sentinel/sentinel/internal/sandbox/protect"
)

// pollInterval is how often the read-only and the watched paths are checked while a command runs.
const pollInterval = 100 * time.Millisecond

// launch is what a platform needs in order to start a command.
type launch struct {
	*plan
	argv    []string
	streams *streams
	proxy   *proxy
	record  *record
	// watchdog must stay open for as long as a confined process runs.
	watchdog *os.File
}

// confinedProcess is a command that has started.
type confinedProcess interface {
	// sendSignal signals the command's process group.
	sendSignal(syscall.Signal)
	// wait returns once the command and all of its children have ended.
	wait() (status syscall.WaitStatus, directory string)
}

// BuildShellCommand returns the arguments that run script in shell, such that Result.Directory is the
// shell's own. Without a trap, a shell replaces itself with the script's last program.
func BuildShellCommand(shell, script string) []string {
	return []string{shell, "-c", "trap : EXIT; " + script}
}

// Run runs argv confined, and then quarantines the protected files that it created. It relays SIGHUP,
// SIGINT, SIGQUIT and SIGTERM to the command, and kills the command when ctx ends. A command that
// fails is not an error.
//
// If [IsConfined] is true, Run ignores spec and runs argv in the enclosing sandbox.
func Run(ctx context.Context, spec Spec, argv []string, stdio Stdio) (Result, error) {
	if len(argv) == 0 {
		return Result{}, errors.New("there is no command to run in the sandbox")
	}
	if IsConfined() {
		return runNested(ctx, argv, spec.ExtraEnv, stdio)
	}
	p, err := newPlan(spec)
	if err != nil {
		return Result{}, err
	}
	r, err := lockUnpausedRegistry(ctx, spec, p.writable)
	if err != nil {
		return Result{}, err
	}
	defer r.unlock()
	// Otherwise the files of a running command would enter this command's baseline.
	earlierFiles, err := r.sweep(p.writable)
	if err != nil {
		return Result{Quarantined: earlierFiles}, err
	}
	l := &launch{plan: p, argv: argv, proxy: &proxy{rules: p.rules}}
	result, err := l.run(ctx, r, stdio)
	result.Quarantined = append(earlierFiles, result.Quarantined...)
	return result, err
}

func (l *launch) run(ctx context.Context, r *registry, stdio Stdio) (result Result, err error) {
	l.record = &record{path: filepath.Join(r.directory, rand.Text()), IndexFile: filepath.Join(l.getWorkspaceCache(), "index")}
	owner := flock.New(l.record.path + ownerSuffix)
	defer owner.Close()
	index := r.getIndex(l.record.IndexFile)
	if err := errors.Join(owner.Lock(), l.saveRecord(index)); err != nil {
		l.record.remove()
		return Result{}, err
	}
	dismissWatchdog, err := l.startWatchdog(stdio.Stderr)
	if err != nil {
		l.record.remove()
		return Result{}, err
	}
	defer dismissWatchdog()
	if l.streams, err = openStreams(stdio); err != nil {
		l.record.remove()
		return Result{}, err
	}
	defer func() {
		l.streams.close()
		l.streams.reportErrors(&result)
	}()
	defer l.record.Quarantine.Baseline.RetainInodes()()
	signals, stopSignals := notifySignals()
	defer stopSignals()
	proxyContext, stopProxy := context.WithCancel(ctx)
	defer stopProxy()
	process, err := l.start(proxyContext)
	if err != nil {
		l.record.remove()
		return Result{}, err
	}
	r.unlock()

	stopWatcher := l.startWatcher(ctx, process)
	result = supervise(ctx, process, signals, l.record.Quarantine.Baseline)
	result.RecreatedPath = stopWatcher()
	result.BlockedHosts = l.proxy.listBlocked()
	if !isUnderAny(result.Directory, slices.Concat(l.writable, l.readable)) || !isDirectory(result.Directory) {
		result.Directory = ""
	}
	result.Quarantined, err = l.finish(owner, index)
	return result, err
}

func (l *launch) saveRecord(index *protect.Index) error {
	baseline, err := protect.TakeSnapshot(l.getScope(), index)
	if err != nil {
		return err
	}
	history, err := l.loadHistory()
	if err != nil {
		return err
	}
	git, _ := findSystemProgram("git", l.Spec) // without Git, no file counts as tracked
	l.record.Quarantine = protect.Quarantine{Baseline: baseline, Directory: filepath.Join(l.StateDirectory, "quarantine"), History: history, Git: git}
	for _, rule := range l.rules {
		l.record.Quarantine.AllowedHosts = append(l.record.Quarantine.AllowedHosts, rule.String())
	}
	return l.record.save()
}

// loadHistory returns the repository's references as of the conversation's first command.
func (l *launch) loadHistory() (history protect.History, err error) {
	file := filepath.Join(l.StateDirectory, "history")
	if err := protect.ReadGob(file, &history); !errors.Is(err, fs.ErrNotExist) {
		return history, nil // with a corrupt file, no commit is trusted
	}
	history = protect.ReadHistory(l.repository)
	return history, protect.WriteGob(file, history)
}

// finish quarantines the files of the command, which has ended, and removes its record.
func (l *launch) finish(owner *flock.Flock, index *protect.Index) ([]QuarantinedFile, error) {
	r, err := lockRegistry(context.Background(), l.Spec)
	if err != nil {
		return nil, err
	}
	defer r.unlock()
	if !pathExists(l.record.path + recordSuffix) { // the cache directory was cleared
		if err := l.record.save(); err != nil {
			return nil, err
		}
	}
	r.indexes[l.record.IndexFile] = index
	_ = owner.Close() // the sweep removes only a record that has no owner
	return r.sweep(l.writable)
}

// notifySignals also catches SIGPIPE, which would otherwise end this process before the quarantine.
func notifySignals() (signals chan os.Signal, stop func()) {
	signals, brokenPipes := make(chan os.Signal, 8), make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	return signals, func() {
		signal.Stop(signals)
		signal.Stop(brokenPipes)
	}
}

func supervise(ctx context.Context, process confinedProcess, signals <-chan os.Signal, baseline *protect.Snapshot) Result {
	ended := make(chan Result, 1)
	go func() { ended <- newResult(process.wait()) }()
	defer context.AfterFunc(ctx, func() { process.sendSignal(syscall.SIGKILL) })()
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	var replacedPath string
	for {
		select {
		case result := <-ended:
			result.ReplacedPath = replacedPath
			return result
		case received := <-signals:
			process.sendSignal(received.(syscall.Signal))
		case <-ticker.C:
			if path, found := baseline.FindReplacedPath(); found {
				replacedPath = path
				process.sendSignal(syscall.SIGKILL)
			}
		}
	}
}

func newResult(status syscall.WaitStatus, directory string) Result {
	if status.Signaled() {
		return Result{ExitCode: 128 + int(status.Signal()), Signal: status.Signal(), Directory: directory}
	}
	return Result{ExitCode: status.ExitStatus(), Directory: directory}
}

func newUnavailableError(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnavailable, fmt.Sprintf(format, args...))
}
