package run

import (
	"errors"
	"fmt"
	"time"

	"github.com/sentinel/sentinel/internal/rawjson"
)

// Grant limits.
const (
	// MaxGrants limits the grants of one run, and the grants of one tenant that have scope [GrantAlways].
	MaxGrants = 20_000
	// MaxActions limits the declared actions of one run that have uses left.
	MaxActions = 1000
	// MaxActionCalls limits an action's max_calls.
	MaxActionCalls = 1000
	// MaxIntentBytes limits the JSON text of one declaration.
	MaxIntentBytes = 1 << 20
	// MaxActionBytes limits the stored arguments of a run's actions, all of which a call may have to read.
	MaxActionBytes = 4 * MaxIntentBytes
	// MaxPromptBytes limits the text of one prompt.
	MaxPromptBytes = 1 << 20
	// MaxPrompts and MaxPromptTokens limit the prompts of one run, and the sum of their distinct tokens.
	MaxPrompts      = 1000
	MaxPromptTokens = 1_000_000
)

// Errors returned by grant operations.
var (
	ErrNoGrant        = errors.New("no such grant; it may have been used or revoked, or its run may have ended")
	ErrTooManyGrants  = fmt.Errorf("the limit of %d grants for one run or tenant is reached; revoke some first", MaxGrants)
	ErrTooManyActions = fmt.Errorf("the run would exceed its limit of %d declared actions with uses left, or of %d bytes for their arguments", MaxActions, MaxActionBytes)
	ErrTooManyPrompts = fmt.Errorf("the run would exceed its limit of %d prompts or %d prompt tokens; open a new run", MaxPrompts, MaxPromptTokens)
	ErrInvalidChoice  = errors.New("invalid scope or width")
)

// GrantSource is the origin of a grant. A tool result never creates a grant.
type GrantSource string

// The grant sources.
const (
	SourcePrompt   GrantSource = "prompt"
	SourceIntent   GrantSource = "intent"
	SourceApproval GrantSource = "approval"
)

// GrantScope is the lifetime of a grant.
type GrantScope string

// The grant scopes.
const (
	GrantOnce   GrantScope = "once"   // one call
	GrantRun    GrantScope = "run"    // until the run ends
	GrantAlways GrantScope = "always" // in all of the tenant's runs, until it is revoked
)

// Width is the granularity of a grant's coverage.
type Width string

// The widths that an approver can choose.
const (
	WidthValues    Width = "values"    // one exact destination
	WidthDirectory Width = "directory" // the paths in a directory, except protected files
	WidthHost      Width = "host"      // the URLs of a host and port
	WidthDomain    Width = "domain"    // the addresses of a mail domain
	WidthTool      Width = "tool"      // a tool, with any arguments
)

// The widths of grants for a single call, a declared action or a prompt.
const (
	WidthCall   Width = "call"   // an approved call that has not been made yet
	WidthAction Width = "action" // the calls that match a declared action
	WidthPrompt Width = "prompt" // the destinations that a prompt names
)

// Coverage identifies what a grant covers. For [WidthDirectory], [WidthHost] and [WidthDomain], the
// destination's text is the directory, host or mail domain. For [WidthTool], [WidthCall] and
// [WidthAction], it is the tool's name.
type Coverage struct {
	Width Width `json:"width"`
	Destination
	// Server is the tool server that a coverage of [WidthTool] is limited to. Servers may share tool names.
	Server string `json:"server,omitzero"`
}

// NewToolCoverage returns the coverage of a grant of width that applies to tool.
func NewToolCoverage(width Width, tool string) Coverage {
	return Coverage{Width: width, Destination: Destination{Kind: "tool", Text: tool}}
}

// Grant lets calls of a tainted run proceed without approval.
type Grant struct {
	ID     string      `json:"id"`
	Tenant string      `json:"tenant"`
	User   string      `json:"user,omitzero"`
	RunID  string      `json:"run_id,omitzero"` // empty for GrantAlways
	Source GrantSource `json:"source"`
	// GrantedBy names the approver, or the party that sent the prompt or declaration.
	GrantedBy string     `json:"granted_by"`
	Scope     GrantScope `json:"scope"`
	Coverage
	// Arguments contains the patterns of a declared action.
	Arguments rawjson.Value `json:"arguments,omitzero"`
	// RemainingUses is nil if the grant has no limit on uses.
	RemainingUses *int64    `json:"remaining_uses"`
	CreatedAt     time.Time `json:"created_at"`
}

// Action is one side effect that an agent has declared.
type Action struct {
	GrantID   string // empty until the action is stored
	Tool      string
	Arguments rawjson.Value // an object of patterns
	MaxCalls  int64
}

// GrantOption is a grant width that would allow a repeated call without approval.
type GrantOption struct {
	Width Width `json:"width"`
	// Description states in one line what the option covers.
	Description string     `json:"description"`
	Covers      []Coverage `json:"covers"`
}

// Choice is the scope and width that an approver chose. Its zero value means [GrantOnce].
type Choice struct {
	Scope GrantScope
	// Width is empty for the narrowest width that the approval offers.
	Width Width
}

// FindOption returns the option that choice selects, or nil for [GrantOnce]. It fails with
// [ErrInvalidChoice] if the request does not offer choice.
func (q ApprovalRequest) FindOption(choice Choice) (*GrantOption, error) {
	switch choice.Scope {
	case "", GrantOnce:
		if choice.Width != "" {
			return nil, fmt.Errorf("%w: width requires scope run or always", ErrInvalidChoice)
		}
		return nil, nil
	case GrantRun, GrantAlways:
	default:
		return nil, fmt.Errorf("%w: scope must be once, run or always, not %.40q", ErrInvalidChoice, choice.Scope)
	}
	var widths []Width
	for i, option := range q.GrantOptions {
		if choice.Width == "" || choice.Width == option.Width {
			return &q.GrantOptions[i], nil
		}
		widths = append(widths, option.Width)
	}
	if len(widths) == 0 {
		return nil, fmt.Errorf("%w: this call can only be approved once, because no grant can exempt it from approval", ErrInvalidChoice)
	}
	return nil, fmt.Errorf("%w: width must be one of %v for this call, not %.40q", ErrInvalidChoice, widths, choice.Width)
}
