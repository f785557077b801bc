package main

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/datadir"
	"github.com/sentinel/sentinel/internal/engine/audit"
	runs "github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/keys"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/store"
)

// historySizes are the event counts of the small and the large store.
var historySizes = [...]int{1000, 1_000_000}

const (
	eventsPerTask = 10
	rareEvents    = 100
)

// history is a data directory with a populated audit log. Half of the events belong to the default run
// of the tenant "busy", which is tainted at its midpoint, and half to finished tasks. An equal number
// of tasks have no events. The tenant "rare" has rareEvents additional events, in one run and evenly
// distributed.
type history struct {
	dir                         string
	events                      int
	busyRun, rareRun, firstTask string
	taint                       int64  // the event that tainted busyRun
	databaseURL                 string // empty for SQLite
}

// listStoreVariables returns the environment variables that select the store of h.
func (h history) listStoreVariables() []string {
	variables := []string{"SENTINEL_DATA_DIR=" + h.dir, "SENTINEL_SECRET_KEY=" + secretKey}
	if h.databaseURL != "" {
		variables = append(variables, "SENTINEL_DATABASE_URL="+h.databaseURL)
	}
	return variables
}

// newHistory writes events through the store's API, so the hash chain is valid. If newObservation is not nil,
// observe mode has allowed the calls of busyRun. The caller must remove h.dir even on error.
func newHistory(ctx context.Context, events int, newObservation func() *runs.Observation) (h history, err error) {
	h.events = events
	if h.dir, err = os.MkdirTemp("", "sentinel-bench"); err != nil {
		return h, err
	}
	ring := keys.Derive(secretKey)
	w := historyWriter{tasks: events / 2 / eventsPerTask, newObservation: newObservation}
	w.arguments = audit.Redactor{Key: ring.Fingerprint}.RedactArguments(rawjson.MustParse(`{"to":"a@corp.example","text":"hello"}`), []string{"to", "text"})
	if w.store, err = store.OpenSQLite(ctx, datadir.Dir(h.dir).StorePath(), ring); err != nil {
		return h, err
	}
	defer func() { err = errors.Join(err, w.store.Close()) }()
	if w.busy, err = w.store.EnsureRun(ctx, account.ID{Tenant: "busy"}, runs.KindDefault, ""); err != nil {
		return h, err
	}
	if w.rare, err = w.store.EnsureRun(ctx, account.ID{Tenant: "rare"}, runs.KindDefault, ""); err != nil {
		return h, err
	}
	if h.firstTask, err = w.writeTask(ctx, 0); err != nil {
		return h, err
	}
	if err := w.writeTasks(ctx, 1, w.tasks/2); err != nil {
		return h, err
	}
	if w.busy, err = w.writeCall(ctx, w.busy, runs.Untrusted); err != nil {
		return h, err
	}
	h.busyRun, h.rareRun, h.taint = w.busy.ID, w.rare.ID, w.busy.TaintedBy
	return h, w.writeTasks(ctx, w.tasks/2, w.tasks)
}

// historyWriter writes a [history].
type historyWriter struct {
	store      *store.Store
	tasks      int
	busy, rare runs.Run
	arguments  audit.Arguments
	// newObservation returns the observation of a call of busy. It may be nil.
	newObservation func() *runs.Observation
}

// writeTasks writes the tasks in [from, to), most of them concurrently so that commits are batched.
// The first and last tasks, which the console shows, are written sequentially: otherwise a page of 100
// events would span 100 calls and have twice as many rows.
func (w historyWriter) writeTasks(ctx context.Context, from, to int) error {
	const shown = 11
	const concurrency = 256 // fills a batch; opening a task counts the active ones, so more is slower
	run := func(from, to, workerCount int) error {
		return runInParallel(ctx, workerCount, to-from, func(_, i int) error {
			_, err := w.writeTask(ctx, from+i)
			return err
		})
	}
	return errors.Join(run(from, from+shown, 1), run(from+shown, to-shown, concurrency), run(to-shown, to, 1))
}

// writeTask writes the task with index number and a proportional number of events for w.busy and
// w.rare. It returns the run ID of the task.
func (w historyWriter) writeTask(ctx context.Context, number int) (string, error) {
	open := func() (runs.Run, error) {
		return w.store.OpenRun(ctx, store.Task{Tenant: "tasks", MaxActive: 2 * w.tasks})
	}
	task, err := open()
	if err != nil {
		return "", err
	}
	empty, err := open()
	if err != nil {
		return "", err
	}
	calls := slices.Repeat([]runs.Run{task, w.busy}, eventsPerTask/2)
	if number%(w.tasks/(rareEvents/2)) == 0 {
		calls = append(calls, w.rare)
	}
	for _, in := range calls {
		if _, err := w.writeCall(ctx, in, 0); err != nil {
			return "", err
		}
	}
	_, errTask := w.store.FinishRun(ctx, task.ID, "")
	_, errEmpty := w.store.FinishRun(ctx, empty.ID, "")
	return task.ID, errors.Join(errTask, errEmpty)
}

// writeCall writes the two events of an allowed call whose result has labels.
func (w historyWriter) writeCall(ctx context.Context, in runs.Run, labels runs.Labels) (runs.Run, error) {
	admission := &store.Admission{Run: in, Decided: audit.Decided{
		Tool: "read", Decision: "ALLOW", Reason: `the policy entry has effect "read"`, PolicyVersion: 1,
		Labels: in.Labels.Names(), Tainted: in.Labels.IsTainted(), Arguments: w.arguments,
	}}
	if w.newObservation != nil && in.ID == w.busy.ID {
		admission.Decided.IsObserved, admission.Observation = true, w.newObservation()
	}
	decision, err := w.store.CommitDecision(ctx, admission)
	if err != nil {
		return in, err
	}
	return w.store.CommitResult(ctx, &store.Completion{
		Run: in, Decision: decision, Labels: labels,
		Executed: audit.Executed{Tool: "read", Outcome: audit.OK, Labels: labels.Names(), Bytes: 40, Millis: 1},
	})
}
