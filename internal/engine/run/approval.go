package run

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/escape"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// Approval limits. The count and size limits are per account.
const (
	ApprovalLifetime = time.Hour
	MaxApprovals     = 100
	MaxApprovalBytes = 32 << 20
	// MaxTenantApprovalBytes limits the approvals of all of a tenant's users. It does not apply to a user
	// whose approvals total at most ReservedApprovalBytes, so that no group of users can block the rest.
	MaxTenantApprovalBytes = 256 << 20
	ReservedApprovalBytes  = 128 << 10
)

// Errors returned by approval operations.
var (
	ErrNoApproval       = errors.New("no such approval; it may have expired or been used")
	ErrAlreadyResolved  = errors.New("the approval has already been resolved")
	ErrNotApprover      = errors.New("not authorized to resolve this approval")
	ErrTooManyApprovals = errors.New("the limit of pending approvals is reached")
)

// Resolution is the resolution status of an approval.
type Resolution string

// The resolution statuses.
const (
	Pending  Resolution = "open"
	Approved Resolution = "approved"
	Denied   Resolution = "denied"
)

// Approver is a role that may resolve approvals.
type Approver string

// The approver roles.
const (
	Operator Approver = "operator"
	Client   Approver = "client"
	// Requester is the user whose agent made the call, signed in to the console.
	Requester Approver = "requester"
)

// Approval is a request to approve one exact call in one run, with its status.
type Approval struct {
	ID         string     `json:"id"`
	Tenant     string     `json:"tenant"`
	User       string     `json:"user,omitzero"`
	RunID      string     `json:"run_id"`
	Resolution Resolution `json:"status"`
	CreatedAt  time.Time  `json:"created_at"`
	ExpiresAt  time.Time  `json:"expires_at"`
	// ResolvedBy, Comment and HasWaitingCall are set only in the result of resolving the approval.
	ResolvedBy string `json:"resolved_by,omitzero"`
	Comment    string `json:"comment,omitzero"`
	// HasWaitingCall means that a call was blocked on the approval. Otherwise the agent must retry.
	HasWaitingCall bool `json:"agent_waiting,omitzero"`
	ApprovalRequest
}

// Account returns the owner of the run that requested a.
func (a Approval) Account() account.ID { return account.ID{Tenant: a.Tenant, User: a.User} }

// ApprovalRequest contains the details that the approver needs to resolve an approval. It is stored
// encrypted.
type ApprovalRequest struct {
	Tool                  string                 `json:"tool_name"`
	Arguments             rawjson.Value          `json:"arguments"`
	Reason                string                 `json:"reason"`
	UntrustedDestinations []UntrustedDestination `json:"unvouched"`
	// Targets lists the destinations that "approve and remember" grants with scope always.
	Targets []Destination `json:"targets"`
	// UnmatchedTrustPaths lists the `vouches` JSONPaths that have selected nothing in this run.
	UnmatchedTrustPaths []string `json:"empty_vouches"`
	TaintedBy           *Taint   `json:"tainted_by"`
	// Hint explains how to allow a similar write without approval, or why that is not possible.
	Hint string `json:"remedy,omitzero"`
	// GrantOptions lists the widths that are available with [GrantRun] or [GrantAlways], narrowest first.
	GrantOptions []GrantOption `json:"grant_options"`
	// OnlyApprover is [Operator] or [Client] if only one of them may resolve the approval, [Requester] if
	// neither may, or "" if both may. It is stored with the request, like AllowsRequester, because the
	// resolving process may have different settings.
	OnlyApprover Approver `json:"only_approver,omitzero"`
	// AllowsRequester means that the approval's user may resolve it.
	AllowsRequester bool `json:"allows_requester,omitzero"`
}

// CheckApprover returns [ErrNotApprover] unless approver, which is [Operator] or [Client], may resolve the request.
func (q ApprovalRequest) CheckApprover(approver Approver) error {
	if q.OnlyApprover != "" && q.OnlyApprover != approver {
		return fmt.Errorf("%w: the approvers setting lists only the %s", ErrNotApprover, q.OnlyApprover)
	}
	return nil
}

// String formats the request for the approver, including all of the call's arguments.
func (q ApprovalRequest) String() string {
	var text strings.Builder
	writeLine := func(format, value string) { fmt.Fprintf(&text, format+"\n", escape.Line(value)) }
	writeLine("Tool: %s", q.Tool)
	for _, argument := range q.Arguments.Members() {
		writeLine("  %s", argument.Name+": "+string(argument.Value.Canonical()))
	}
	writeLine("Reason: %s", q.Reason)
	for _, destination := range q.UntrustedDestinations {
		writeLine("Untrusted destination: %s", destination.String())
	}
	for _, path := range q.UnmatchedTrustPaths {
		writeLine("`vouches` path that selected nothing: %s", path)
	}
	if taint := q.TaintedBy; taint != nil {
		writeLine("Tainted by: %s", fmt.Sprintf("%s at %s (event %d)", taint.Tool, taint.At.Format(time.RFC3339), taint.EventID))
	}
	if q.Hint != "" {
		writeLine("%s.", q.Hint)
	}
	return text.String()
}

// UntrustedDestination is an untrusted destination and the argument that contains it.
type UntrustedDestination struct {
	Argument string `json:"argument"`
	Destination
}

func (u UntrustedDestination) String() string {
	return fmt.Sprintf("%s (%s, in %s)", u.Text, u.Kind, u.Argument)
}

// Taint identifies the result or message that tainted a run.
type Taint struct {
	EventID int64     `json:"event_id"`
	Tool    string    `json:"tool_name"`
	At      time.Time `json:"timestamp"`
}
