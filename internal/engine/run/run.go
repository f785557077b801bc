package run

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/sentinel/sentinel/internal/account"
)

// Kind identifies how a run was started, which determines how it can end.
type Kind string

// The run kinds.
const (
	KindDefault Kind = "standing" // the default run, for calls made with a tenant's or user's own credential
	KindTask    Kind = "task"     // created by an orchestrator; has a run token
	KindSession Kind = "session"  // has the lifetime of one MCP session
	// KindConversation is the run of a coding agent's conversation. It has no idle timeout.
	KindConversation Kind = "conversation"
)

// Status is the lifecycle state of a run. Only a [Running] run accepts calls.
type Status string

// The run statuses.
const (
	Running   Status = "running"
	Completed Status = "completed"
	Failed    Status = "failed"
)

// Scope selects the run for a call made with a tenant's own credential.
type Scope string

// The run scopes.
const (
	ScopeCredential Scope = "credential"
	ScopeTask       Scope = "task"
	ScopeSession    Scope = "session"
)

// MaxTrustedDestinations is the maximum number of trusted destinations per run.
const MaxTrustedDestinations = 20_000

// Errors returned by run operations.
var (
	ErrNotFound    = errors.New("no such run")
	ErrEnded       = errors.New("the run has ended")
	ErrNotTask     = errors.New("only a run opened by POST /runs can be finished")
	ErrTooManyRuns = errors.New("the limit of active runs is reached")
)

// Run is the taint-tracking state of one agent context.
type Run struct {
	ID     string
	Number int64 // sequence number, in start order
	Tenant string
	User   string // empty for a run of the tenant's own account
	Kind   Kind
	Key    string // a task's conversation key, a session id, or a hash of a coding agent's conversation id
	Status Status
	Error  string
	Labels Labels
	// TaintedBy is the id of the event that tainted the run. The event may belong to an earlier run.
	TaintedBy  int64
	StartedAt  time.Time
	FinishedAt time.Time
	// Client and Workspace are the coding agent and the directory of a [KindConversation] run.
	Client, Workspace string
}

// Account returns the owner of r.
func (r Run) Account() account.ID { return account.ID{Tenant: r.Tenant, User: r.User} }

// NewID returns 32 random hex digits.
func NewID() string {
	var id [16]byte
	rand.Read(id[:])
	return hex.EncodeToString(id[:])
}

// MarshalJSON encodes the run in the API's format.
func (r Run) MarshalJSON() ([]byte, error) {
	scenario, key := "live-mcp", ""
	if r.Kind == KindTask {
		scenario, key = "task", r.Key
	}
	return json.Marshal(struct {
		ID         string     `json:"run_id"`
		TraceID    string     `json:"trace_id"`
		Tenant     string     `json:"tenant"`
		User       string     `json:"user,omitzero"`
		Scenario   string     `json:"scenario"`
		Kind       Kind       `json:"kind"`
		Key        *string    `json:"key"`
		Status     Status     `json:"status"`
		Error      *string    `json:"error"`
		Labels     []string   `json:"labels"`
		TaintedBy  *int64     `json:"tainted_by"`
		StartedAt  time.Time  `json:"started_at"`
		FinishedAt *time.Time `json:"finished_at"`
		Client     string     `json:"client,omitzero"`
		Workspace  string     `json:"workspace,omitzero"`
	}{
		r.ID, r.ID, r.Tenant, r.User, scenario, r.Kind, nilIfZero(key), r.Status, nilIfZero(r.Error),
		r.Labels.Names(), nilIfZero(r.TaintedBy), r.StartedAt, nilIfZero(r.FinishedAt), r.Client, r.Workspace,
	})
}

func nilIfZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
